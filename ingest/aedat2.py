"""jAER's AEDAT 2.0: comment lines, then big-endian pairs of a 32-bit address and a 32-bit time."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import FALLING_EDGE, PULSE, RISING_EDGE, make_events, make_triggers
from evtrack.ingest.scanned import Decoded, ScannedRecording, State
from evtrack.ingest.text_header import read_header

# Read as unsigned, the time that jAER shows as turning negative after 35.8 minutes simply goes on.
RECORD_DTYPE = np.dtype([("address", ">u4"), ("t_us", ">u4")])
BLOCK_RECORDS = 2**17
CHIPS = {"dvs128": (128, 128), "davis240": (240, 180), "davis346": (346, 260), "davis640": (640, 480)}
CHIP_ALIASES = {"tmpdiff128": "dvs128", "sbret10": "davis240"}
# A DAVIS record's kind is bit 31, followed by bits 11 and 10.
OFF, EXTERNAL, ON, RESET_READ, SIGNAL_READ = 0, 1, 2, 4, 5
EXTERNAL_KINDS = np.array([PULSE, PULSE, FALLING_EDGE, RISING_EDGE, PULSE, PULSE, PULSE, PULSE])
ADC_BITS = 10
FRAME_START, SIGNALS_MISSING, LAST_RESET = 1, 2, 3
"""In the state: where the frame being read out began, how many signal reads it lacks, and the last pixel reset."""


def chip_named(text: str) -> str | None:
    match = re.search("|".join([*CHIPS, *CHIP_ALIASES]), text.lower())
    return CHIP_ALIASES.get(match[0], match[0]) if match else None


class Aedat2Recording(ScannedRecording):
    format = "AEDAT 2.0"
    own_options = ("chip",)

    def _open(self) -> None:
        with self.path.open("rb") as file:
            header = read_header(file, b"#", b"#End Of ASCII Header")
            data_start = file.tell()
        name = next((line.split(":", 1)[1].strip() for line in header if re.match(r"#\s*AEChip:", line)), "")
        chip = self.options.chip or chip_named(name)
        if chip is None:
            raise RecordingError(
                f"{self.path} {f'comes from the chip {name[:80]!r}' if name else 'names no AEChip'}, so its address "
                f"layout is unknown; name it with --read chip={'|'.join(CHIPS)}."
            )
        self._is_davis, self._size = chip != "dvs128", CHIPS[chip]
        self._note("Both axes are mirrored, as jAER's addresses count from the bottom right.")
        self._scan(np.array([data_start, -1, 0, -1], np.int64), self._size)

    def _decode(self, state: State) -> Decoded:
        width, height = self._size
        start = int(state[0])
        stored = self._records(state, RECORD_DTYPE, BLOCK_RECORDS)
        records = self._without_zeroed(stored, state)
        address, t_us = records["address"].astype(np.uint32), records["t_us"]
        if not self._is_davis:
            is_event, is_sync = address >> 15 == 0, address == 0x8000
            address = address[is_event].astype(np.int32)
            events = make_events(t_us[is_event], 127 - (address >> 1 & 127), 127 - (address >> 8), address & 1 == 0)
            return Decoded(events, make_triggers(t_us[is_sync], PULSE))
        kinds = _kinds(address)
        is_event, is_external = (kinds == OFF) | (kinds == ON), kinds == EXTERNAL
        x, y = _coordinates(address[is_event])
        events = make_events(t_us[is_event], width - 1 - x, height - 1 - y, kinds[is_event] == ON)
        triggers = make_triggers(t_us[is_external], EXTERNAL_KINDS[address[is_external] & 7])
        has_samples = ((kinds == RESET_READ) | (kinds == SIGNAL_READ)).any()
        return Decoded(events, triggers, self._find_frames(stored, start, state) if has_samples else ())

    def _find_frames(self, records: NDArray[Any], start: int, state: State) -> list[tuple[int, int, int]]:
        """A frame is a reset read and a signal read of every pixel. Reset reads run from corner to opposite corner."""
        width, height = self._size
        address = records["address"].astype(np.uint32)
        kinds = _kinds(address)
        resets, signals = np.flatnonzero(kinds == RESET_READ), np.flatnonzero(kinds == SIGNAL_READ)
        x, y = _coordinates(address[resets])
        pixels = np.append(state[LAST_RESET], y * width + x)
        follows_opposite = (pixels[1:] + pixels[:-1] == width * height - 1) | (pixels[:-1] < 0)
        openings = resets[follows_opposite & np.isin(x, (0, width - 1)) & np.isin(y, (0, height - 1))].tolist()
        state[LAST_RESET], frames = pixels[-1], []
        for opening, reads in zip([None, *openings], np.split(signals, signals.searchsorted(openings)), strict=True):
            if opening is not None:
                state[FRAME_START], state[SIGNALS_MISSING] = start + 8 * opening, width * height
            if 0 < state[SIGNALS_MISSING] <= len(reads):
                last = int(reads[state[SIGNALS_MISSING] - 1])
                frames.append((int(records["t_us"][last]), int(state[FRAME_START]), start + 8 * (last + 1)))
            state[SIGNALS_MISSING] -= len(reads)
        return frames

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        width, height = self._size
        _, start, end, _ = self._index["frames"][number].tolist()
        address = np.frombuffer(self._file.read_at(start, end - start), RECORD_DTYPE)["address"].astype(np.uint32)
        kinds, (x, y) = _kinds(address), _coordinates(address)
        levels = np.zeros((2, height, width), np.int32)
        for plane, kind in zip(levels, (RESET_READ, SIGNAL_READ), strict=True):
            # The earliest read wins, in case the next frame's have begun. Unlike events, samples are not mirrored in x.
            chosen = np.flatnonzero((kinds == kind) & (x < width) & (y < height))[::-1]
            plane[height - 1 - y[chosen], x[chosen]] = address[chosen] & 2**ADC_BITS - 1
        return (np.maximum(levels[0] - levels[1], 0) << 16 - ADC_BITS).astype(np.uint16)


def _kinds(address: NDArray[np.uint32]) -> NDArray[Any]:
    return address >> 31 << 2 | address >> 10 & 3


def _coordinates(address: NDArray[np.uint32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    return (address >> 12 & 0x3FF).astype(np.int32), (address >> 22 & 0x1FF).astype(np.int32)
