"""The chips of AEDAT 2.0 and 3.1 files, and which of them a file's AEDAT 2.0 addresses can come from."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError

CHIPS = {"dvs128": (128, 128), "davis240": (240, 180), "davis346": (346, 260), "davis640": (640, 480)}
CHIP_ALIASES = {"tmpdiff128": "dvs128", "sbret10": "davis240"}
# A DAVIS record's kind is bit 31, followed by bits 11 and 10.
OFF, EXTERNAL, ON, RESET_READ, SIGNAL_READ, IMU_SAMPLE = 0, 1, 2, 4, 5, 7
DVS128_SYNC = 0x8000
# The share of events that may lie off a chip: damage under the header's word, and next to none under a guess.
MAX_STRAY_SHARE_AS_STATED, MAX_STRAY_SHARE_AS_GUESSED = 0.05, 0.001
MAX_FEW_STRAYS = 16
# So many events that come this close to both far edges of a chip, and never pass them, come from no larger one.
MIN_FILLING_EVENTS, FILLING_REACH = 1000, 0.97


def chip_named(text: str) -> str | None:
    match = re.search("|".join([*CHIPS, *CHIP_ALIASES]), text.lower())
    return CHIP_ALIASES.get(match[0], match[0]) if match else None


def davis_kinds(address: NDArray[np.uint32]) -> NDArray[Any]:
    return address >> 31 << 2 | address >> 10 & 3


def davis_coordinates(address: NDArray[np.uint32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """x and y, from the bottom right."""
    return (address >> 12 & 0x3FF).astype(np.int32), (address >> 22 & 0x1FF).astype(np.int32)


def choose_chip(address: NDArray[np.uint32], name: str, asked: str | None, subject: str) -> str:
    """The chip of a file, from a sample of its addresses, the AEChip in its header, and the `chip` option.

    Raises RecordingError if the addresses contradict that chip, or leave it open.
    """
    stated = chip_named(name)
    chip = asked or stated
    if chip and chip == stated and _fits(address, chip, MAX_STRAY_SHARE_AS_STATED):
        return chip
    fitting = _fitting_chips(address)
    if chip in fitting:
        return chip
    # The DAVIS layout is shared by cameras that count from other corners, so only a DVS128 is known by its addresses.
    if not chip and not name and fitting == ["dvs128"] and _fills(address, "dvs128"):
        return "dvs128"
    if chip:
        cause = f"The addresses in {subject} contradict the chip {chip}"
    else:
        cause = f"{subject} comes from the unknown chip {name[:80]!r}" if name else f"{subject} names no AEChip"
    if not fitting or "dvxplorer" in name.lower():
        raise RecordingError(f"{cause}, and evtrack does not know its address layout; convert it to AEDAT4.")
    raise RecordingError(f"{cause}; the addresses fit --read chip={'|'.join(fitting)}.")


def _fitting_chips(address: NDArray[np.uint32]) -> list[str]:
    fitting = [chip for chip in CHIPS if _fits(address, chip, MAX_STRAY_SHARE_AS_GUESSED)]
    return [chip for chip in fitting if _fills(address, chip)][:1] or fitting


def _fits(address: NDArray[np.uint32], chip: str, max_stray_share: float) -> bool:
    if chip == "dvs128":
        # Bit 31 alone marks a special event in later versions of jAER.
        strays, count = np.count_nonzero(address & 0x7FFF0000), len(address)
    else:
        x, y = _coordinates(address, chip)
        strays, count = np.count_nonzero((x >= CHIPS[chip][0]) | (y >= CHIPS[chip][1])), len(x)
        # A narrower layout leaves a DAVIS's row bits empty, and uses those that a DAVIS keeps for frame samples.
        if np.count_nonzero((address >> 22 == 0) & (address & 0x3F0 != 0)) > len(address) / 2:
            return False
    return bool(strays <= max(min(MAX_FEW_STRAYS, count // 2), max_stray_share * count))


def _fills(address: NDArray[np.uint32], chip: str) -> bool:
    reached = [
        values[values < side].max(initial=0) >= FILLING_REACH * side and len(values) >= MIN_FILLING_EVENTS
        for values, side in zip(_coordinates(address, chip), CHIPS[chip], strict=True)
    ]
    return all(reached)


def _coordinates(address: NDArray[np.uint32], chip: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Of the events among the records."""
    if chip == "dvs128":
        address = address[address < DVS128_SYNC]
        return address >> 1 & 127, address >> 8
    return davis_coordinates(address[np.isin(davis_kinds(address), (OFF, ON))])
