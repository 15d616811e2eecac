"""How an object moves within its box, to a fraction of a pixel, from matching each window's events with earlier ones.

The earlier events, drawn where they lay on the object, make a template. The shift that makes the new events likeliest
under it is how far the object has moved in the box. Errors add up, so only quick changes of the offset can be trusted.
"""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit
from evtrack.representations.windows import Window

Points = NDArray[np.complex128]
"""(n,) of x + iy."""
Floats = NDArray[np.float64]

# Up to so many of a window's events are matched with so many earlier ones.
MAX_EVENTS, MEMORY_EVENTS = 256, 1536
# An earlier event counts 1/e as much after each such way, in box extents, because objects turn and bend as they go.
MEMORY_WAY = 0.2
# Events this far outside the box still count.
MARGIN_PX = 3
# The template's cells are a pixel wide, or as much wider as fits the box into so many.
MAX_CELLS = 48
# The shifts that are tried, as x, y and a step in cells: a disc of whole cells, and then ever smaller crosses.
SEARCH = np.array(
    [(x, y, 1) for x in range(-2, 3) for y in range(-2, 3) if abs(x * y) < 4]
    + [(x, y, 0.5**halving) for halving in range(1, 5) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))]
)
# Round the box, so that no shifted event falls outside the template.
BORDER_CELLS = 5
# The share of events that the template is not expected to explain.
OUTLIER_SHARE = 0.2
UNEXPLAINED = math.log(OUTLIER_SHARE)
# The expected shift in cells, for as many events as the box's extent has pixels, or more. What fires less moves less.
USUAL_SHIFT_CELLS = 2
# Even spots within a pixel. If all events lay at their pixels' centres, the match would lock on to whole cells.
DITHER_PX = (np.arange(MAX_EVENTS)[:, None] * [0.7549, 0.5698] % 1) @ [1, 1j]


class Registration:
    """Takes one object's windows in time order."""

    def __init__(self) -> None:
        self.offset_px = 0j
        """How far the object has moved within its box since the first window."""
        self.moments: tuple[float, float] = 0, 0
        """The offset is a mean over the latest events. This is their times' mean and mean square, in window lengths
        from the window's middle."""
        self._memory, self._weights = np.zeros(0, complex), np.zeros(0)
        """The earlier events, oldest first, in pixels from the latest box's centre."""
        self._stride = 1

    def add(self, window: Window, box: Box, velocity_px_us: complex, way: float) -> None:
        """The box is that of the window's middle. `way` is how far it has come since the last, in box extents."""
        half_px = complex(box.w / 2 + MARGIN_PX, box.h / 2 + MARGIN_PX)
        motion = box.position, half_px, velocity_px_us, (window.t_start_us + window.t_end_us) / 2
        # The stride runs on from piece to piece, so that a recording's format changes no row.
        found = [
            _events_within(piece[-before % self._stride :], self._stride, *motion)
            for piece, before in zip(window.pieces, accumulate(map(len, window.pieces), initial=0), strict=False)
        ]
        count, length_us = sum(len(one[0]) for one in found), max(window.duration_us, 1)
        total_us, squares = sum(one[1] for one in found), sum(one[2] for one in found)
        self.moments = total_us / length_us / max(count, 1), squares / length_us**2 / max(count, 1)
        usual_cells = USUAL_SHIFT_CELLS * min(1.0, count * self._stride / box.extent_px)
        # Looking at every event of a busy sensor would cost more than all the rest.
        self._stride = max(1, count * self._stride // MAX_EVENTS)
        if count:
            points = found[0][0] if len(found) == 1 else np.concatenate([one[0] for one in found])
            if count > MAX_EVENTS:
                points = points[np.arange(MAX_EVENTS) * count // MAX_EVENTS]
            self._match(points + DITHER_PX[: len(points)], half_px, usual_cells, math.exp(-way / MEMORY_WAY))

    def _match(self, points: Points, half_px: complex, usual_cells: float, kept_share: float) -> None:
        """Finds the shift from the memory to the points. It then moves the memory by that, and adds the points."""
        cells_per_px = min(1.0, MAX_CELLS / 2 / max(half_px.real, half_px.imag))
        middle = half_px * cells_per_px + complex(BORDER_CELLS, BORDER_CELLS)
        template = _template(self._memory, self._weights, cells_per_px, middle)
        shift_px = _likeliest_shift(template, points * cells_per_px + middle, usual_cells) / cells_per_px
        self.offset_px += shift_px
        self._memory = np.concatenate([self._memory + shift_px, points])[-MEMORY_EVENTS:]
        self._weights = np.concatenate([self._weights * kept_share, np.ones(len(points))])[-MEMORY_EVENTS:]


def _events_within(events: Events, stride: int, *motion: complex) -> tuple[Points, float, float]:
    """Of every `stride`th event, those in a moving box: from its centre, with the sums of their delays and squares.

    `motion` is the rest of `_write_points`' arguments.
    """
    points = np.empty(len(events) // stride + 1, complex)
    count, total_us, squares = _write_points(points, events, stride, *motion)
    return points[:count], total_us, squares


@cached_njit(nogil=True, _nrt=False)
def _write_points(
    points: Points, events: Events, stride: int, centre: complex, half_px: complex, velocity_px_us: complex, t_us: float
) -> tuple[int, float, float]:
    count, total_us, squares = 0, 0.0, 0.0
    for index in range(0, len(events), stride):
        delay_us = events[index]["t_us"] - t_us
        x = events[index]["x"] - centre.real - velocity_px_us.real * delay_us
        y = events[index]["y"] - centre.imag - velocity_px_us.imag * delay_us
        if abs(x + 0.5) < half_px.real and abs(y + 0.5) < half_px.imag:
            points[count] = complex(x, y)
            count += 1
            total_us += delay_us
            squares += delay_us * delay_us
    return count, total_us, squares


def _template(
    memory: Points, weights: NDArray[np.float64], cells_per_px: float, middle: complex
) -> NDArray[np.float64]:
    """(rows, columns): the log of how much likelier an event is in each cell than if all were spread evenly."""
    counts, template = np.zeros((2, int(2 * middle.imag) + 1, int(2 * middle.real) + 1))
    _write_template(template, counts, np.empty(counts.shape[1]), memory * cells_per_px + middle, weights)
    return template


@cached_njit(nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def _write_template(template: Floats, counts: Floats, line: Floats, cells: Points, weights: Floats) -> None:
    """`counts` is zeroed room of the template's shape, and `line` room for one row."""
    (rows, columns), total = counts.shape, 1e-30
    for index in range(len(cells)):
        cell, weight = cells[index], weights[index]
        total += weight
        if 0 <= cell.real < columns - 1 and 0 <= cell.imag < rows - 1:
            column, row = np.uint32(cell.real), np.uint32(cell.imag)
            right, down = cell.real - column, cell.imag - row
            counts[row, column] += weight * (1 - right) * (1 - down)
            counts[row, column + 1] += weight * right * (1 - down)
            counts[row + 1, column] += weight * (1 - right) * down
            counts[row + 1, column + 1] += weight * right * down
    gain = (1 - OUTLIER_SHARE) * (rows - 2 * BORDER_CELLS) * (columns - 2 * BORDER_CELLS) / total
    # A blur by (1, 2, 1) down the columns, and then along the rows.
    for y in range(1, rows - 1):
        for x in range(columns):
            line[x] = counts[y - 1, x] + 2 * counts[y, x] + counts[y + 1, x]
        for x in range(1, columns - 1):
            blurred = (line[x - 1] + 2 * line[x] + line[x + 1]) / 16
            template[y, x] = math.log(np.float32(OUTLIER_SHARE + gain * blurred)) if blurred else UNEXPLAINED


@cached_njit(nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def _likeliest_shift(template: NDArray[np.float64], cells: Points, usual_cells: float) -> complex:
    """In cells. It is zero unless the template then explains the events better than an even spread does."""
    best, best_fit = 0j, -1e30
    for trial in range(len(SEARCH)):
        x, y, step = SEARCH[trial, 0], SEARCH[trial, 1], SEARCH[trial, 2]
        # The grid of whole cells lies round zero, and each finer trial round the best so far.
        shift = complex(step * x, step * y) + (best if step < 1 else 0)
        # Without powers and complex products, each of which Numba takes a tenth of a second or more to compile.
        fit = -(shift.real * shift.real + shift.imag * shift.imag) / (2 * usual_cells * usual_cells)
        for cell in cells:
            place = cell - shift
            column, row = np.uint32(place.real), np.uint32(place.imag)
            right, down = place.real - column, place.imag - row
            above = template[row, column] + right * (template[row, column + 1] - template[row, column])
            below = template[row + 1, column] + right * (template[row + 1, column + 1] - template[row + 1, column])
            fit += above + down * (below - above)
        if fit > best_fit:
            best, best_fit = shift, fit
    return best if best_fit > 0 else 0j
