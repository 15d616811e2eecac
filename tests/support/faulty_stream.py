"""A DV stream on loopback, as another program would send it, that misbehaves at given times of its scene."""

import socket
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

from evtrack.events import count_before, join_events
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import MAGIC, NO_INDEX, Stream, encode_header
from evtrack.ingest.formats.aedat4.packets import PACKET_HEADER
from evtrack.ingest.live.network import END_OF_STREAM

PACKET_US = 5000


class Fault(NamedTuple):
    """`stall`: the data is late, and comes in a burst. `pause`: the scene and its clock stand still too.
    `drop`: the data is lost without a word. `break`: likewise, with a new connection.
    `restart`: likewise, and the clock begins again. `resize`: likewise, with another sensor.
    """

    at_us: int
    kind: str
    length_us: int
    cue: threading.Event | None = None
    """A stall or a pause also lasts until this is set."""


@contextmanager
def faulty_stream(events, sensor, faults):
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.05)
        thread = threading.Thread(target=_play, args=(listener, events, sensor, list(faults), stop))
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stop.set()
            thread.join()


def _play(listener, events, sensor, faults, stop):
    t_us, clock_us = 0, 0
    while not stop.is_set():
        with suppress(OSError), listener.accept()[0] as client:
            header = encode_header([Stream(0, payloads.EVENTS, "test", *sensor)], NO_INDEX, payloads.UNCOMPRESSED)
            client.sendall(header[len(MAGIC) :])
            zero_s, kind = time.monotonic() - t_us / 1e6, None
            while t_us <= events["t_us"][-1] and kind not in ("break", "restart", "resize"):
                if faults and faults[0].at_us <= t_us:
                    _, kind, length_us, cue = faults.pop(0)
                    while cue and not (cue.is_set() or stop.wait(0.01)):
                        zero_s = time.monotonic() - t_us / 1e6 if kind == "pause" else zero_s
                    stop.wait(length_us / 1e6 if kind == "stall" else 0)
                    zero_s += length_us / 1e6 if kind == "pause" else 0
                    t_us += 0 if kind in ("stall", "pause") else length_us
                    continue
                packet = join_events([events[count_before(events, t_us) : count_before(events, t_us + PACKET_US)]])
                packet["t_us"] -= clock_us
                t_us += PACKET_US
                if stop.wait(max(0, zero_s + t_us / 1e6 - time.monotonic())):
                    return
                content = payloads.encode_events(packet)
                client.sendall(PACKET_HEADER.pack(0, len(content)) + content)
            if t_us > events["t_us"][-1]:
                client.sendall(END_OF_STREAM)
                return
            clock_us = t_us if kind == "restart" else clock_us
            sensor = (2 * sensor[0], sensor[1]) if kind == "resize" else sensor
