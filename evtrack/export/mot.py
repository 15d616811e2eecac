"""The MOTChallenge result format: `frame,id,left,top,width,height,confidence,-1,-1,-1`, all counted from 1."""

from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from evtrack.results import Table

LINE = "%d,%d,%.3f,%.3f,%.3f,%.3f,%.4f,-1,-1,-1"
# Seams and gaps may break the stride of a few rows.
MIN_REGULAR_SHARE = 0.7


def write_mot(file: TextIO, tables: Mapping[str, Table], origin_us: int) -> None:
    """In the order of the frames. A lost target has no line."""
    period_us, lines = _frame_period_us(tables), []
    ends_us = np.unique(np.concatenate([table["t_us"] for table in tables.values()]))
    for number, table in enumerate(tables.values(), 1):
        rows = table[~np.isnan(table["box"][:, 0])]
        frames = _frames_by_time(rows, origin_us, period_us) if period_us else ends_us.searchsorted(rows["t_us"]) + 1
        # An identity may appear only once in a frame.
        frames, firsts = np.unique(frames, return_index=True)
        boxes, scores = rows["box"][firsts] + [1, 1, 0, 0], np.nan_to_num(rows["score"][firsts])
        lines.append(np.column_stack([frames, np.full(len(frames), number), boxes, scores]))
    joined = np.concatenate(lines)
    np.savetxt(file, joined[joined[:, 0].argsort(kind="stable")], LINE)


def details(tables: Mapping[str, Table]) -> dict[str, Any]:
    """What the format itself cannot say."""
    return {"frame_period_us": _frame_period_us(tables), "ids": dict(enumerate(tables, 1))}


def _frame_period_us(tables: Mapping[str, Table]) -> int | None:
    """The longest of the targets' strides. None if rows come irregularly; each window is then a frame."""
    strides_us = []
    for spacings_us in (np.diff(table["t_us"]) for table in tables.values() if len(table) > 1):
        usual_us = int(np.median(spacings_us))
        if not usual_us or np.mean(spacings_us == usual_us) < MIN_REGULAR_SHARE:
            return None
        strides_us.append(usual_us)
    return max(strides_us, default=None)


def _frames_by_time(rows: Table, origin_us: int, period_us: int) -> NDArray[np.int64]:
    """Frame 1 begins at the first event, and a row belongs to the frame in which its window's middle lies."""
    return 1 + np.maximum(0, (rows["t_start_us"] - origin_us) + (rows["t_us"] - origin_us)) // (2 * period_us)
