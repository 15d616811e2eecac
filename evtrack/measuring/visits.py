"""When targets enter and leave zones: for a whole track, or row by row.

A target enters as soon as its centre is inside. It has left only once the centre is well outside, so that jitter on an
edge makes one visit; the exit is then dated back to the edge. Times are interpolated between rows.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.jit import cached_njit
from evtrack.measuring.kinematics import Kinematics, time_s
from evtrack.measuring.smoother import Series
from evtrack.measuring.zones import Zone
from evtrack.results import Result

Reals = NDArray[np.float64]

# Well outside is this share of the box's extent, and at least so many pixels.
EXIT_MARGIN, MIN_EXIT_MARGIN_PX = 0.15, 3
ENTRY, EXIT, BREAK = range(3)
"""The kinds of change. A break ends a visit whose target was last seen inside."""
IS_VISITING, LAST_S, LAST_DEPTH_PX, LEFT_S = range(4)
"""What is remembered of one target and zone. The depth is NaN after a break."""


class Visit(NamedTuple):
    entry_s: float
    """For a target that starts or is found again inside, the time of that row."""
    exit_s: float
    ended_by: Literal["exit", "lost", "end"]
    """`lost` also stands for rows that are missing, and `end` for the track's end."""

    @property
    def dwell_s(self) -> float:
        return self.exit_s - self.entry_s


class Crossing(NamedTuple):
    target: str
    zone: str
    kind: Literal["entry", "exit"]
    t_us: int
    """On the source's own clock."""


def visits(track: Kinematics, zone: Zone) -> list[Visit]:
    """`track` is in sensor pixels."""
    if not len(track.table):
        return []
    # One more row, without a box, closes the last visit.
    rows = np.append(track.time_s, np.nan), np.append(track.position, np.nan), np.r_[False, track.is_linked, False]
    extents_px = np.append(np.sqrt(track.table["box"][:, 2:].prod(axis=1)), np.nan)
    changes, found = _changes(*rows, extents_px, _corners(zone), _new_memory()), []
    for (_, entry_s), (kind, exit_s) in zip(changes[::2], changes[1::2], strict=True):
        found.append(Visit(entry_s, exit_s, "exit" if kind == EXIT else "lost" if exit_s < track.time_s[-1] else "end"))
    return found


class ZoneWatcher:
    """Takes the rows of any number of targets. A target that is lost, or ends, inside a zone leaves it."""

    def __init__(self, zones: Iterable[Zone]) -> None:
        self._zones = [(zone.name, _corners(zone)) for zone in zones]
        self._memories: dict[str, list[Reals]] = {}
        # So that no live row waits for the compiler.
        self.crossings(Result(0, 0, None, 0, "lost"))

    def crossings(self, row: Result) -> list[Crossing]:
        memories = self._memories.pop(row.target, None) or [_new_memory() for _ in self._zones]
        if box := row.box:
            self._memories[row.target] = memories
        position, extent_px = (box.position, box.extent_px) if box else (complex(math.nan), math.nan)
        columns = [np.array([value]) for value in (time_s(row.t_start_us, row.t_us, 0), position, True, extent_px)]
        return [
            Crossing(row.target, name, "entry" if kind == ENTRY else "exit", round(1e6 * t_s))
            for (name, corners), memory in zip(self._zones, memories, strict=True)
            for kind, t_s in _changes(*columns, corners, memory)
        ]

    def finish(self) -> list[Crossing]:
        ends = [Result(0, 0, None, 0, "lost", target=name) for name in self._memories]
        return [crossing for row in ends for crossing in self.crossings(row)]


def _corners(zone: Zone) -> Series:
    return np.array([complex(x, y) for x, y in zone.corners_px])


def _new_memory() -> Reals:
    return np.array([0, math.nan, math.nan, math.nan])


@cached_njit(nogil=True)
def _changes(
    times_s: Reals, positions: Series, is_linked: NDArray[np.bool_], extents_px: Reals, corners: Series, memory: Reals
) -> list[tuple[int, float]]:
    """Each change's kind and time. `is_linked` says for each row whether it follows on from the one before."""
    changes = []
    for row in range(len(times_s)):
        t_s, has_box = times_s[row], not math.isnan(positions[row].real)
        if not (has_box and is_linked[row]):
            if memory[IS_VISITING]:
                changes.append((BREAK, memory[LAST_S]) if memory[LAST_DEPTH_PX] >= 0 else (EXIT, memory[LEFT_S]))
            memory[IS_VISITING], memory[LAST_DEPTH_PX] = 0, math.nan
        if not has_box:
            continue
        depth_px, last_px, edge_s = depth_in(corners, positions[row]), memory[LAST_DEPTH_PX], t_s
        if last_px < 0 <= depth_px or depth_px < 0 <= last_px:
            edge_s -= (t_s - memory[LAST_S]) * depth_px / (depth_px - last_px)
            memory[LEFT_S] = edge_s
        if depth_px >= 0 and not memory[IS_VISITING]:
            changes.append((ENTRY, edge_s))
            memory[IS_VISITING] = 1
        elif memory[IS_VISITING] and depth_px < -max(MIN_EXIT_MARGIN_PX, EXIT_MARGIN * extents_px[row]):
            changes.append((EXIT, memory[LEFT_S]))
            memory[IS_VISITING] = 0
        memory[LAST_S], memory[LAST_DEPTH_PX] = t_s, depth_px
    return changes


@cached_njit(nogil=True)
def depth_in(corners: Series, point: complex) -> float:
    """The distance from a polygon's outline; negative outside, by the even-odd rule."""
    squared, is_inside = math.inf, False
    for index in range(len(corners)):
        start, end = corners[index - 1] - point, corners[index] - point
        side = end - start
        along = -(start.real * side.real + start.imag * side.imag) / max(side.real**2 + side.imag**2, 1e-30)
        nearest = start + side * min(max(along, 0), 1)
        squared = min(squared, nearest.real**2 + nearest.imag**2)
        if (start.imag > 0) != (end.imag > 0) and start.real > start.imag * side.real / side.imag:
            is_inside = not is_inside
    return math.sqrt(squared) if is_inside else -math.sqrt(squared)
