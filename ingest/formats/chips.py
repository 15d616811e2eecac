"""The chips of AEDAT 2.0 and 3.1 files, and which of them a file's AEDAT 2.0 addresses can come from."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError


class Chip(NamedTuple):
    size: tuple[int, int]
    layout: Literal["dvs128", "plain", "davis"]
    """Of the bits in an address. A plain one has the polarity, x and y from bit 0 up, in as many bits as x needs."""
    is_mirrored: bool = True
    """Whether the addresses count from the bottom right, as jAER's extractor for the chip has it."""

    @property
    def y_shift(self) -> int:
        return 1 + (self.size[0] - 1).bit_length()


CHIPS = {
    "dvs128": Chip((128, 128), "dvs128"),
    "dvs640": Chip((640, 480), "plain"),
    "dvs1280": Chip((1280, 720), "plain"),
    "davis128": Chip((128, 128), "davis"),
    "davis208": Chip((208, 192), "davis"),
    "davis240": Chip((240, 180), "davis"),
    "davis346": Chip((346, 260), "davis"),
    "davis640": Chip((640, 480), "davis"),
    "dvxplorer": Chip((640, 480), "davis", is_mirrored=False),
}
CHIP_ALIASES = {"tmpdiff128": "dvs128", "pixelparade": "davis208"} | dict.fromkeys(
    ("sbret10", "sbret20", "sbret21", "dvs240"), "davis240"
)
# The others are read only where they are named: they are rare, and would leave more files in doubt.
USUAL_CHIPS = ("dvs128", "dvs640", "davis240", "davis346", "davis640", "dvxplorer")
V2E_CHIPS = ("dvs640", "davis240", "davis346")
# A DAVIS record's kind is bit 31, followed by bits 11 and 10.
OFF, EXTERNAL, ON, RESET_READ, SIGNAL_READ, IMU_SAMPLE = 0, 1, 2, 4, 5, 7
DVS128_SYNC = 0x8000
# The share of events that may lie off a chip: damage under the header's word, and next to none under a guess.
MAX_STRAY_SHARE_AS_STATED, MAX_STRAY_SHARE_AS_GUESSED = 0.05, 0.001
MAX_FEW_STRAYS = 16
# So many events that come this close to both far edges of a chip, and never pass them, come from no larger one.
MIN_FILLING_EVENTS, FILLING_REACH = 1000, 0.97


def chip_named(text: str) -> str | None:
    match = re.search(rf"({'|'.join([*CHIPS, *CHIP_ALIASES])})(?!\d)", text.lower())
    return CHIP_ALIASES.get(match[0], match[0]) if match else None


def camera_bits(name: str) -> tuple[int, int] | None:
    """For an AEChip of several cameras: the shift and the mask of the camera's number in an event's address."""
    name, chip = name.lower().rpartition(".")[2], chip_named(name)
    if chip == "dvs128":
        return (15, 1) if "stereo" in name else (24, 0xF) if "multi" in name else None
    return (0, 0xF) if chip and "multi" in name else None


def davis_kinds(address: NDArray[np.uint32]) -> NDArray[Any]:
    return address >> 31 << 2 | address >> 10 & 3


def davis_coordinates(address: NDArray[np.uint32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    return (address >> 12 & 0x3FF).astype(np.int32), (address >> 22 & 0x1FF).astype(np.int32)


def is_event(address: NDArray[np.uint32], chip: Chip) -> NDArray[np.bool_]:
    if chip.layout == "davis":
        return address & (1 << 31 | 1 << 10) == 0
    return address < (DVS128_SYNC if chip.layout == "dvs128" else 1 << chip.y_shift + 10)


def split_addresses(address: NDArray[np.uint32], chip: Chip) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The events' x, y and polarity, before any mirroring."""
    if chip.layout == "davis":
        return *davis_coordinates(address), address >> 11 & 1
    signed = address.astype(np.int32)
    if chip.layout == "dvs128":
        return signed >> 1 & 0x7F, signed >> 8, ~signed & 1
    return (signed & (1 << chip.y_shift) - 1) >> 1, signed >> chip.y_shift, signed & 1


def choose_chip(address: NDArray[np.uint32], name: str, asked: str | None, is_v2e: bool, subject: str) -> str:
    """The chip of a file, from a sample of its addresses, the AEChip in its header, the `chip` option and its writer.

    Raises RecordingError if the addresses contradict that chip, or leave it open.
    """
    stated = chip_named(name)
    chip = asked or stated
    if chip and chip == stated and _fits(address, CHIPS[chip], MAX_STRAY_SHARE_AS_STATED):
        return chip
    likely = V2E_CHIPS if is_v2e else USUAL_CHIPS
    fitting = _fitting_chips(address, [other for other in CHIPS if other in likely or other == chip])
    if chip in fitting:
        return chip
    if not chip and not name and len(fitting) == 1 and len(address) >= MIN_FILLING_EVENTS:
        return fitting[0]
    if chip:
        cause = f"The addresses in {subject} contradict the chip {chip}"
    else:
        cause = f"{subject} comes from the unknown chip {name[:80]!r}" if name else f"{subject} names no AEChip"
    if not fitting:
        raise RecordingError(f"{cause}, and evtrack does not know its address layout; convert it to AEDAT4.")
    raise RecordingError(f"{cause}; the addresses fit --read chip={'|'.join(fitting)}.")


def _fitting_chips(address: NDArray[np.uint32], candidates: list[str]) -> list[str]:
    fitting = [name for name in candidates if _fits(address, CHIPS[name], MAX_STRAY_SHARE_AS_GUESSED)]
    return [name for name in fitting if _fills(address, CHIPS[name])] or fitting


def _fits(address: NDArray[np.uint32], chip: Chip, max_stray_share: float) -> bool:
    x, y, _ = split_addresses(address[is_event(address, chip)], chip)
    strays, count = np.count_nonzero((x >= chip.size[0]) | (y >= chip.size[1])), len(x)
    if chip.layout != "davis":
        # Bit 31 alone marks a special event in later versions of jAER.
        strays += np.count_nonzero((address & 0x7FFFFFFF) >> (16 if chip.layout == "dvs128" else chip.y_shift + 10))
        count = len(address)
    # A narrower layout leaves a DAVIS's row bits empty, and uses those that a DAVIS keeps for frame samples.
    elif np.count_nonzero((address >> 22 == 0) & (address & 0x3F0 != 0)) > len(address) / 2:
        return False
    return bool(strays <= max(min(MAX_FEW_STRAYS, count // 2), max_stray_share * count))


def _fills(address: NDArray[np.uint32], chip: Chip) -> bool:
    x, y, _ = split_addresses(address[is_event(address, chip)], chip)
    reaches = (values[values < side].max(initial=0) / side for values, side in zip((x, y), chip.size, strict=True))
    return len(x) >= MIN_FILLING_EVENTS and min(reaches) >= FILLING_REACH
