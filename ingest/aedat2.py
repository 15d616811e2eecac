"""jAER's AEDAT 2.0: comment lines, then big-endian pairs of a 32-bit address and a 32-bit time."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtrack.errors import RecordingError
from evtrack.events import Events, make_events
from evtrack.ingest.recording import Recording
from evtrack.ingest.text_header import read_header

RECORD_DTYPE = np.dtype([("address", ">u4"), ("t_us", ">i4")])
BLOCK_RECORDS = 2**17


class Chip(NamedTuple):
    width: int
    height: int
    x_bits: tuple[int, int]
    """Lowest bit and count."""
    y_bits: tuple[int, int]
    polarity_bit: int
    on_value: int
    not_an_event: int
    """Address bits that mark frame samples, IMU samples and sync pulses."""


def _davis(width: int, height: int) -> Chip:
    return Chip(width, height, (12, 10), (22, 9), 11, 1, 1 << 31 | 1 << 10)


CHIPS = {
    "dvs128|tmpdiff128": Chip(128, 128, (1, 7), (8, 7), 0, 0, 0xFFFF8000),
    "davis240|sbret10": _davis(240, 180),
    "davis346": _davis(346, 260),
    "davis640": _davis(640, 480),
}


class Aedat2Recording(Recording):
    format = "AEDAT 2.0"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            self._chip = self._find_chip(read_header(file, b"#", b"#End Of ASCII Header"))
            data_start = file.tell()
        self._set_sensor(self._chip.width, self._chip.height)
        self._note("Both axes are mirrored, as jAER's addresses count from the bottom right.")
        size = path.stat().st_size
        if (size - data_start) % RECORD_DTYPE.itemsize:
            self._report_loss("The file is cut inside its last event.")
        # Each block is kept as its offset and the time before it, from which its 32-bit times are unwrapped.
        self._blocks: list[tuple[int, int | None]] = []
        spans_us: list[tuple[int, int]] = []
        for offset in range(data_start, size, BLOCK_RECORDS * RECORD_DTYPE.itemsize):
            block = (offset, spans_us[-1][1] if spans_us else None)
            if len(times_us := self._decode(*block)["t_us"]):
                self._blocks.append(block)
                spans_us.append((int(times_us[0]), int(times_us[-1])))
        self._set_blocks(spans_us)

    def _find_chip(self, header: list[str]) -> Chip:
        name = next((line.split(":", 1)[1].strip() for line in header if re.match(r"#\s*AEChip:", line)), "")
        for pattern, chip in CHIPS.items():
            if re.search(pattern, name, re.IGNORECASE):
                return chip
        raise RecordingError(
            f"{self.path} {f'comes from the chip {name!r}' if name else 'names no AEChip'}, so its address layout is "
            "unknown; evtrack reads DVS128 and DAVIS 240, 346 and 640. Convert it to AEDAT4 with iniVation's DV."
        )

    def _read_block(self, block: int) -> Events:
        return self._decode(*self._blocks[block])

    def _decode(self, offset: int, previous_us: int | None) -> Events:
        chip = self._chip
        records = np.fromfile(self.path, RECORD_DTYPE, BLOCK_RECORDS, offset=offset)
        is_event = records["address"] & chip.not_an_event == 0
        if not is_event.all():
            self._note("Records that are not events (frame samples, IMU, sync pulses) are skipped.")
        address, wrapped_us = records["address"][is_event].astype(np.int32), records["t_us"][is_event].astype(np.int64)
        if previous_us is None:
            previous_us = int(wrapped_us[0]) if len(wrapped_us) else 0
        # Differences taken modulo 2³² are right across a wrap, and keep a small step back small.
        steps_us = np.diff(wrapped_us, prepend=previous_us).astype(np.int32)
        x, y = (address >> low & (1 << count) - 1 for low, count in (chip.x_bits, chip.y_bits))
        on = address >> chip.polarity_bit & 1 == chip.on_value
        return make_events(previous_us + steps_us.cumsum(dtype=np.int64), chip.width - 1 - x, chip.height - 1 - y, on)
