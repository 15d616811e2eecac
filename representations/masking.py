"""A window without the events of some pixels."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events
from evtrack.jit import cached_njit
from evtrack.representations.windows import Window


class MaskedWindow(Window):
    """Its events are copied only if they are asked for. It is far quicker to draw `whole`, and then to `erase`."""

    def __init__(self, whole: Window, left: int, top: int, is_shown: NDArray[np.bool_]) -> None:
        """is_shown: (height, width), for the pixels from (left, top) on. All others are shown."""
        vars(self).update(t_start_us=whole.t_start_us, t_end_us=whole.t_end_us)
        self.whole, self._left, self._top, self._is_shown = whole, left, top, is_shown

    @cached_property
    def pieces(self) -> tuple[Events, ...]:
        return self._shown(self.whole.pieces)

    @cached_property
    def history(self) -> tuple[Events, ...]:
        return self._shown(self.whole.history)

    def erase(self, planes: NDArray[np.uint8], left: int, top: int, bin_px: int) -> None:
        """Zeroes the bins whose middle pixel is not shown. planes: (..., rows, columns), from (left, top) on."""
        (rows, down), (columns, across) = (
            _middles(first_px + bin_px // 2, bin_px, bins, length_px)
            for first_px, bins, length_px in zip(
                (top - self._top, left - self._left), planes.shape[-2:], self._is_shown.shape, strict=True
            )
        )
        planes[..., rows, columns] *= self._is_shown[down, across].view(np.uint8)

    def _shown(self, pieces: tuple[Events, ...]) -> tuple[Events, ...]:
        copies = ((np.empty_like(piece), piece) for piece in pieces)
        kept = (out[: _copy_shown(out, piece, self._left, self._top, self._is_shown)] for out, piece in copies)
        return tuple(filter(len, kept))


def _middles(first_px: int, bin_px: int, bins: int, length_px: int) -> tuple[slice, slice]:
    """Of bins whose middles begin at `first_px`: those with a middle in [0, length_px), and those middles."""
    first = max(0, -(first_px // bin_px))
    stop = max(first, min(bins, -((first_px - length_px) // bin_px)))
    return slice(first, stop), slice(first_px + first * bin_px, first_px + stop * bin_px, bin_px)


@cached_njit(nogil=True, _nrt=False)
def _copy_shown(out: Events, events: Events, left: int, top: int, is_shown: NDArray[np.bool_]) -> int:
    """Returns how many it copied."""
    count, height, width = 0, np.uint64(is_shown.shape[0]), np.uint64(is_shown.shape[1])
    for event in events:
        # Unsigned, so that one comparison checks both ends.
        x, y = np.uint64(event["x"] - left), np.uint64(event["y"] - top)
        out[count] = event
        count += is_shown[y, x] if (x < width) & (y < height) else True
    return count
