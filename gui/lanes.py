"""A target's lane on the timeline: its rows reduced to one for each column of pixels, and how that is drawn."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor, QImage

from evtrack.gui.painting import to_qimage
from evtrack.gui.themes import theme
from evtrack.results import STATES, State, Table
from evtrack.session.targets import Target

NO_ROW = -1
EARLIER_OPACITY = 0.35


class Lane(NamedTuple):
    """Each is (columns,). A column stands for its worst row, so that one lost window in an hour is still seen."""

    states: NDArray[np.int8]
    """Indices into STATES, or NO_ROW."""
    scores: NDArray[np.float64]
    """NaN where there is none."""
    is_earlier: NDArray[np.bool_]
    """The row awaits being tracked anew."""


def plain_lane(state: int, columns: int) -> Lane:
    return Lane(np.full(columns, state, np.int8), np.full(columns, np.nan), np.zeros(columns, bool))


def lane_of(target: Target, edges_us: NDArray[np.int64]) -> Lane:
    """`edges_us` is (columns + 1,)."""
    if not (pieces := target.pieces()):
        return plain_lane(NO_ROW, len(edges_us) - 1)

    def column(name: str) -> NDArray[Any]:
        return np.concatenate([piece.table[name] for piece in pieces])

    starts_us, lengths = column("t_start_us"), [len(piece.table) for piece in pieces]
    firsts = (starts_us.searchsorted(edges_us, "right") - 1).clip(0)
    piece_of = np.cumsum(lengths).searchsorted(firsts[:-1], "right")
    # Absent rows are stored as lost, but are no cause for doubt.
    is_present = np.repeat([not piece.is_absent for piece in pieces], lengths)
    states = np.maximum.reduceat(np.where(is_present, column("state").view(np.int8), np.int8(NO_ROW)), firsts)[:-1]
    scores = np.minimum.reduceat(column("score"), firsts)[:-1]
    # Within a piece, a row lasts until the next, also where a live tracker has skipped windows.
    is_in_piece = edges_us[:-1] < np.array([_end_us(piece.table) for piece in pieces])[piece_of]
    is_covered = (edges_us[1:] > starts_us[0]) & (is_in_piece | (np.diff(firsts) > 0)) & (states != NO_ROW)
    return Lane(
        np.where(is_covered, states, np.int8(NO_ROW)),
        np.where(is_covered & (scores > 0), scores, np.nan),
        np.array([piece.is_earlier for piece in pieces])[piece_of],
    )


def _end_us(table: Table) -> int:
    """That of the last window, or of its stride if that is longer."""
    starts_us = table["t_start_us"][-2:]
    return max(table["t_us"][-1], 2 * starts_us[-1] - starts_us[0])


def lane_image(lane: Lane, colour: QColor, height_px: int) -> QImage:
    """Colour tells the target, so form tells the state: full, thin, striped, or a red line."""
    y, x = np.ogrid[:height_px, : len(lane.states)]
    from_middle = abs(y - (height_px - 1) / 2)

    def is_(state: State) -> NDArray[np.bool_]:
        return lane.states == STATES.index(state)

    filled = is_("tracking") | (is_("resting") & (from_middle < max(1, height_px / 6)))
    filled = filled | (is_("uncertain") & ((x + y) % 6 < 2))
    pixels = np.zeros((*filled.shape, 4), np.uint8)
    pixels[..., :3] = colour.red(), colour.green(), colour.blue()
    pixels[..., 3] = np.where(filled, 255, 70 * is_("uncertain"))
    for state, mark in (("uncertain", theme().warning), ("lost", theme().danger)):
        pixels[-2:, is_(state)] = QColor(mark).getRgb()  # type: ignore[arg-type]
    pixels[:, lane.is_earlier, 3] = EARLIER_OPACITY * pixels[:, lane.is_earlier, 3]
    return to_qimage(pixels)


def stack(lanes: list[Lane], max_levels: int) -> list[int]:
    """Each lane's level from the top. If they are too many, those that do not overlap in time share one."""
    if len(lanes) <= max_levels:
        return list(range(len(lanes)))
    levels, ends = [], list[int]()
    for lane in lanes:
        first, last = np.flatnonzero(lane.states != NO_ROW)[[0, -1]] if lane.states.max() > NO_ROW else (np.inf, -1)
        level = next((level for level, end in enumerate(ends) if end + 2 < first), len(ends))
        ends[level : level + 1] = [max([last, *ends[level : level + 1]])]
        levels.append(level)
    return levels
