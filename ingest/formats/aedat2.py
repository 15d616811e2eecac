"""jAER's AEDAT 2.0: comment lines, then big-endian pairs of a 32-bit address and a 32-bit time."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.events import FALLING_EDGE, PULSE, RISING_EDGE, make_events, make_triggers
from evtrack.ingest.checks import Survey
from evtrack.ingest.formats.chips import (
    CHIPS,
    DVS128_SYNC,
    EXTERNAL,
    IMU_SAMPLE,
    RESET_READ,
    SIGNAL_READ,
    camera_bits,
    choose_chip,
    davis_coordinates,
    davis_kinds,
    is_event,
    split_addresses,
)
from evtrack.ingest.formats.text_header import read_header
from evtrack.ingest.scanned import Decoded, ScannedRecording, State

# Read as unsigned, the time that jAER shows as turning negative after 35.8 minutes simply goes on.
RECORD_DTYPE = np.dtype([("address", ">u4"), ("t_us", ">u4")])
BLOCK_RECORDS = 2**17
# The chip is checked on pieces from all over the file.
SAMPLE_PIECES, PIECE_RECORDS = 32, 4096
EXTERNAL_KINDS = np.array([PULSE, PULSE, FALLING_EDGE, RISING_EDGE, PULSE, PULSE, PULSE, PULSE])
ADC_BITS = 10
FRAME_START, SIGNALS_MISSING, LAST_RESET = 1, 2, 3
"""In the state: where the frame being read out began, how many signal reads it lacks, and the last pixel reset."""


class Aedat2Recording(ScannedRecording):
    format = "AEDAT 2.0"
    own_options = ("chip", "camera")

    def _open(self) -> None:
        with self.path.open("rb") as file:
            header = read_header(file, b"#", b"#End Of ASCII Header")
            data_start = file.tell()
        name = next((line.split(":", 1)[1].strip() for line in header if re.match(r"#\s*AEChip:", line)), "")
        sample, self._camera_bits = self._sample_addresses(data_start), camera_bits(name)
        is_v2e = any("AEDat2Output in v2e" in line for line in header)
        chip = choose_chip(self._without_camera(sample), name, self.options.chip, is_v2e, str(self.path))
        if not name and not self.options.chip:
            self._note(f"The file names no chip; {chip} is assumed, which alone fits its addresses.")
        self._chip = CHIPS[chip]
        count = 1 + int(self._cameras(sample[is_event(self._without_camera(sample), self._chip)]).max(initial=0))
        names = [f"camera {number + 1}" for number in range(count)]
        self._camera = self._choose_camera(names, "cameras")
        self._unread += [other for other in names if other != names[self._camera]]
        if self._chip.is_mirrored:
            self._note("Both axes are mirrored, as jAER's addresses count from the bottom right.")
        self._scan(np.array([data_start, -1, 0, -1], np.int64), self._chip.size)

    def _cameras(self, address: NDArray[np.uint32]) -> NDArray[Any]:
        shift, mask = self._camera_bits or (0, 0)
        return address >> shift & mask

    def _without_camera(self, address: NDArray[np.uint32]) -> NDArray[np.uint32]:
        shift, mask = self._camera_bits or (0, 0)
        return address & ~np.uint32(mask << shift)

    def _sample_addresses(self, data_start: int) -> NDArray[np.uint32]:
        count = (self._file.size - data_start) // RECORD_DTYPE.itemsize
        pieces = [
            self._file.read_at(
                data_start + first * RECORD_DTYPE.itemsize, min(PIECE_RECORDS, count - first) * RECORD_DTYPE.itemsize
            )
            for first in range(0, count, max(PIECE_RECORDS, count // SAMPLE_PIECES))
        ]
        return np.frombuffer(b"".join(pieces), RECORD_DTYPE)["address"].astype(np.uint32)

    def _remedy_for_strays(self, found: Survey) -> str:
        # The axes are mirrored within the chip, so no other sensor size would help.
        if self.options.sensor:
            return "; leave out the reading option sensor"
        return ", and some beyond its chip; it is damaged, or comes from another chip"

    def _decode(self, state: State) -> Decoded:
        chip, start = self._chip, int(state[0])
        stored = self._records(state, RECORD_DTYPE, BLOCK_RECORDS)
        records = self._without_zeroed(stored, state)
        address, t_us = records["address"].astype(np.uint32), records["t_us"]
        plain = self._without_camera(address)
        are_events = is_event(plain, chip)
        own = are_events & (self._cameras(address) == self._camera)
        x, y, on = split_addresses(plain[own], chip)
        if chip.is_mirrored:
            x, y = chip.size[0] - 1 - x, chip.size[1] - 1 - y
        events = make_events(t_us[own], x, y, on)
        if chip.layout != "davis":
            is_sync = ~are_events & (plain == DVS128_SYNC)
            if not (are_events | is_sync).all():
                self._note("Records that are neither events nor sync pulses were skipped.")
            return Decoded(events, make_triggers(t_us[is_sync], PULSE))
        kinds = davis_kinds(address)
        is_external = kinds == EXTERNAL
        triggers = make_triggers(t_us[is_external], EXTERNAL_KINDS[address[is_external] & 7])
        if (kinds == IMU_SAMPLE).any():
            self._leave_unread("the IMU samples")
        has_samples = ((kinds == RESET_READ) | (kinds == SIGNAL_READ)).any()
        if has_samples and self._camera_bits:
            # jAER ORs the camera's number into each sample's level, after which neither can be told.
            self._leave_unread("the frames")
            has_samples = False
        return Decoded(events, triggers, self._find_frames(stored, start, state) if has_samples else ())

    def _find_frames(self, records: NDArray[Any], start: int, state: State) -> list[tuple[int, int, int]]:
        """A frame is a reset read and a signal read of every pixel. Reset reads run from corner to opposite corner."""
        width, height = self._chip.size
        address = records["address"].astype(np.uint32)
        kinds = davis_kinds(address)
        resets, signals = np.flatnonzero(kinds == RESET_READ), np.flatnonzero(kinds == SIGNAL_READ)
        x, y = davis_coordinates(address[resets])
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
        width, height = self._chip.size
        _, start, end, _ = self._index["frames"][number].tolist()
        address = np.frombuffer(self._file.read_at(start, end - start), RECORD_DTYPE)["address"].astype(np.uint32)
        kinds, (x, y) = davis_kinds(address), davis_coordinates(address)
        levels = np.zeros((2, height, width), np.int32)
        for plane, kind in zip(levels, (RESET_READ, SIGNAL_READ), strict=True):
            # The earliest read wins, in case the next frame's have begun. Unlike events, samples are not mirrored in x.
            chosen = np.flatnonzero((kinds == kind) & (x < width) & (y < height))[::-1]
            plane[height - 1 - y[chosen], x[chosen]] = address[chosen] & 2**ADC_BITS - 1
        return (np.maximum(levels[0] - levels[1], 0) << 16 - ADC_BITS).astype(np.uint16)
