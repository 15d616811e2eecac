"""The capture process, with a camera whose serial number says how it misbehaves after a third of a second.

With `-on-cue`, it also waits until the working folder has a file named after the misbehaviour.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np

from evtrack.errors import DeviceError
from evtrack.events import make_events
from evtrack.ingest.live import capture
from evtrack.ingest.live.device import Batch, DeviceInfo


class ScriptedCamera:
    def __init__(self, address):
        self.info, self.script = DeviceInfo("scripted", 64, 48, address), address.partition(":")[2]
        self.began_s, self.row = time.monotonic(), 10
        print("a driver's chatter")

    def configure(self, settings):
        self.row = 10 + settings.sensitivity

    def poll(self):
        time.sleep(0.002)
        age_s = time.monotonic() - self.began_s
        script, waits, _ = self.script.partition("-on-cue")
        if age_s <= 0.3 or (waits and not Path(script).exists()):
            script = "steady"
        if script == "unplug":
            raise DeviceError("The camera was unplugged; plug it in again.")
        if script == "abort":
            os.abort()
        if script == "bug":
            raise ValueError("a fault in evtrack itself")
        if script == "driver-error":
            raise RuntimeError(
                "/project/usb.hpp(7): void dv::Usb::read()()\nUsbError: transfer failed.\nStacktrace:\n 0#"
            )
        if script == "hang":
            ctypes.PyDLL(None).sleep(600)  # With the GIL held, as dv-processing does.
        if script == "freeze":
            return None
        if script == "quiet":
            return Batch(reached_us=round(age_s * 1e6))
        count = 500_000 if script == "flood" and age_s < 1.5 else 20
        return Batch(make_events(np.full(count, round(age_s * 1e6)), np.arange(count) % 64, self.row, True))


if "flood" in sys.argv[1]:
    capture.MAX_WAITING_EVENTS = 10**6
capture.main(sys.argv[1], ScriptedCamera)
