"""Cut and re-time the packets of streams that evtrack copies without reading them: IMU samples, poses and the like."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evtrack.ingest.formats.aedat4.payloads import FRAME, TRIGGERS, Packet
from evtrack.ingest.formats.aedat4.tables import Table
from evtrack.ingest.repairs import Times

# For each type of packet that is a list of samples: the slot of a sample's time.
SAMPLE_TIME_SLOTS = {b"IMUS": 0, TRIGGERS: 0, b"BBOX": 0, b"TKPS": 6}
# For each type that is one sample: the slots of its times. A frame's and its exposure's ends follow its own.
PACKET_TIME_SLOTS = {b"POSE": (0,), FRAME: (0, 1, 2, 3, 4)}


class CopiedPacket(NamedTuple):
    content: bytes
    elements: int
    t_first_us: int
    t_last_us: int


def has_known_times(kind: bytes) -> bool:
    return kind in SAMPLE_TIME_SLOTS or kind in PACKET_TIME_SLOTS


def copy_packet(
    content: bytes, kind: bytes, entry: Packet, span_us: tuple[int, int], place: Callable[[Times], Times]
) -> CopiedPacket | None:
    """The part of a packet that lies in [start, end), or None. Raises one of DAMAGE.

    `place` puts stored times on the recording's clock. A packet of an unknown type is kept whole if its index
    `entry` overlaps the span.
    """
    start_us, end_us = span_us
    if not has_known_times(kind):
        overlaps = entry.t_last_us >= start_us and entry.t_first_us < end_us
        return CopiedPacket(content, entry.elements, entry.t_first_us, entry.t_last_us) if overlaps else None
    root = Table.root(content, kind)
    is_list = kind in SAMPLE_TIME_SLOTS
    samples, slots = (root.tables(0), (SAMPLE_TIME_SLOTS[kind],)) if is_list else ([root], PACKET_TIME_SLOTS[kind])
    stored_us = np.array([sample.scalar(slots[0], "q") for sample in samples], np.int64)
    times_us = place(stored_us)
    kept = np.flatnonzero((times_us >= start_us) & (times_us < end_us))
    if not len(kept):
        return None
    copy = root.with_tables(0, [samples[index] for index in kept]) if is_list else bytearray(content)
    for index in kept[times_us[kept] != stored_us[kept]]:
        for slot in slots:
            shift_us = int(times_us[index] - stored_us[index])
            samples[index].patch(copy, slot, "q", samples[index].scalar(slot, "q") + shift_us)
    return CopiedPacket(bytes(copy), len(kept), int(times_us[kept[0]]), int(times_us[kept[-1]]))
