"""The capture process. Standard input is the ring's file; standard output carries pickled messages to the parent.

It cannot outlive the parent: its next message, at most a tenth of a second away, breaks the pipe. If a driver hangs
it while holding the GIL, faulthandler's watchdog, which needs no GIL, ends it.
"""

import faulthandler
import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from evtrack.errors import EvtrackError
from evtrack.ingest.live.cameras import list_cameras, open_device
from evtrack.ingest.live.device import Batch, CameraSettings, Device
from evtrack.ingest.live.ring import RING_EVENTS, Ring

LIST = "--list"
TICK_S = 0.1
MAX_OPENING_S = 20
MAX_HANG_S = 5
# What waits here while the parent is too busy to empty the ring. Beyond that, the oldest is dropped and counted.
MAX_WAIT_S = 3
MAX_WAITING_EVENTS = 2**25

Send = Callable[..., None]


class Forwarder:
    """Moves batches into the ring as room appears, and never makes the device wait."""

    def __init__(self, ring: Ring, send: Send) -> None:
        self._ring, self._send = ring, send
        self._waiting: deque[tuple[float, Batch]] = deque()
        self._waiting_events = self._dropped = 0

    def add(self, batch: Batch) -> None:
        arrival_s, events, most = time.monotonic(), batch.events, RING_EVENTS // 4
        batch.events = events[:most]
        self._waiting.append((arrival_s, batch))
        self._waiting.extend(
            (arrival_s, Batch(events[first : first + most])) for first in range(most, len(events), most)
        )
        self._waiting_events += len(events)

    def forward(self) -> None:
        while self._waiting:
            arrival_s, batch = self._waiting[0]
            count = len(batch.events)
            if count <= self._ring.room:
                self._ring.write(batch.events)
                extras = batch.frames, batch.triggers if len(batch.triggers) else None, batch.overflowed
                self._send("batch", count, arrival_s, self._dropped, *extras)
                self._dropped = 0
            elif self._waiting_events > MAX_WAITING_EVENTS or time.monotonic() - arrival_s > MAX_WAIT_S:
                self._dropped += count
            else:
                return
            self._waiting.popleft()
            self._waiting_events -= count

    def finish(self) -> None:
        while self._waiting:
            time.sleep(0.001)
            self.forward()
        if self._dropped:
            self._send("batch", 0, time.monotonic(), self._dropped, [], None, False)


def capture(device: Device, ring: Ring, send: Send) -> None:
    forwarder, settings, tick_s = Forwarder(ring, send), CameraSettings(), 0.0
    send("opened", device.info)
    try:
        while not ring.stopping:
            if time.monotonic() > tick_s:
                tick_s = time.monotonic() + TICK_S
                faulthandler.dump_traceback_later(MAX_HANG_S, exit=True)
                send("alive")
                if ring.settings != settings:
                    settings = ring.settings
                    _configure(device, settings, send)
            if (batch := device.poll()) is not None:
                forwarder.add(batch)
            forwarder.forward()
    finally:
        forwarder.finish()


def _configure(device: Device, settings: CameraSettings, send: Send) -> None:
    try:
        device.configure(settings)
    except (EvtrackError, RuntimeError, ValueError, IndexError) as error:
        send("notice", f"The camera refused a setting: {str(error).splitlines()[0]}")


def main(address: str, opener: Callable[[str], Device] = open_device) -> None:
    # Drivers print to standard output, which would corrupt the messages.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(*message: Any) -> None:
        pickle.dump(message, pipe)
        pipe.flush()

    faulthandler.dump_traceback_later(MAX_OPENING_S, exit=True)
    try:
        if address == LIST:
            send("cameras", list_cameras())
        else:
            capture(opener(address), Ring(0), send)
    except EOFError:
        send("ended")
    except EvtrackError as error:
        send("fault", str(error))


if __name__ == "__main__":
    main(sys.argv[1])
