"""Fill in rows' `time_s` and `velocity_px_s`."""

import cmath
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from evtrack.boxes import Box
from evtrack.errors import EvtrackError
from evtrack.measuring.kinematics import BLOCK_ROWS, REACH_ROWS, kinematics, time_s
from evtrack.measuring.revision import Revision
from evtrack.results import STATES, Result, Table, as_table

# A stream's rows are smoothed so many at a time.
BATCH_ROWS = 16


def measured(batches: Iterable[list[Result]], origin_us: int, is_live: bool) -> Iterator[list[Result]]:
    """A live row keeps its motion filter's velocity and is never held back. A replay's waits for the smoother."""
    revision = Revision(lambda: LiveRows(origin_us) if is_live else SmoothedRows(origin_us))
    try:
        yield from map(revision.add, batches)
    except EvtrackError:
        # The rows before a damaged part of a file are good.
        yield revision.finish()
        raise
    yield revision.finish()


def measured_rows(table: Table, origin_us: int, name: str = "") -> Iterator[Result]:
    """One target's stored rows, with the values that `measured` gives a replay."""
    track = kinematics(table, origin_us)
    for first in range(0, len(table), BLOCK_ROWS):
        block = slice(first, first + BLOCK_ROWS)
        columns = [table[field][block].tolist() for field in ("t_start_us", "t_us", "box", "score", "state")]
        for start_us, end_us, box, score, state, t_s, velocity in zip(
            *columns, track.time_s[block].tolist(), map(_pair, track.velocity[block].tolist()), strict=True
        ):
            row = start_us, end_us, None if math.isnan(box[0]) else Box(*box), score, STATES[state]
            yield Result(*row, target=name, time_s=t_s, velocity_px_s=velocity)


class SmoothedRows:
    def __init__(self, origin_us: int) -> None:
        self._origin_us, self._pending, self._earlier = origin_us, list[Result](), as_table([])

    def add(self, row: Result) -> list[Result]:
        self._pending.append(row)
        return self._release(BATCH_ROWS) if len(self._pending) == REACH_ROWS + BATCH_ROWS else []

    def finish(self) -> list[Result]:
        return self._release(len(self._pending))

    def _release(self, count: int) -> list[Result]:
        first, table = len(self._earlier), np.concatenate([self._earlier, as_table(self._pending)])
        track = kinematics(table, self._origin_us)
        times_s, velocities = track.time_s[first:].tolist(), track.velocity[first:].tolist()
        rows, self._pending = self._pending[:count], self._pending[count:]
        self._earlier = table[: first + count][-REACH_ROWS:]
        return [
            replace(row, time_s=t_s, velocity_px_s=_pair(velocity))
            for row, t_s, velocity in zip(rows, times_s, velocities, strict=False)
        ]


class LiveRows:
    def __init__(self, origin_us: int) -> None:
        self._origin_us = origin_us
        self._previous: Result | None = None

    def add(self, row: Result) -> list[Result]:
        before, self._previous, velocity = self._previous, row, row.velocity_px_s
        # With --raw there is no motion filter. A score of 1 marks the operator's box, to which nothing moved.
        if velocity is None and row.box and row.score < 1 and before and before.box and row.t_us > before.t_us:
            velocity = _pair((row.box.position - before.box.position) * 1e6 / (row.t_us - before.t_us))
        return [replace(row, time_s=time_s(row.t_start_us, row.t_us, self._origin_us), velocity_px_s=velocity)]

    def finish(self) -> list[Result]:
        return []


def _pair(velocity: complex) -> tuple[float, float] | None:
    return None if cmath.isnan(velocity) else (velocity.real, velocity.imag)
