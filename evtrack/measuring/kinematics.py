"""A track's times, centres and velocities, from its rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.measuring import smoother
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.smoother import Series, at_rows, denoised, mean_of_known
from evtrack.results import STATES, Table

# Rows whose windows do not touch have a gap between them if they lie this many times as far apart as their neighbours.
GAP_RATIO = 2.5
# Gaps and seams are found and filled from nine more rows.
REACH_ROWS = smoother.REACH_ROWS + 9
"""A velocity depends on no row that is further away."""
# So many rows are smoothed at a time, which bounds the memory and keeps the work in the processor's cache.
BLOCK_ROWS = 4096


class Kinematics(NamedTuple):
    """Arrays with one value for each row. Lengths are in sensor pixels until they are `calibrated`."""

    table: Table
    time_s: NDArray[np.float64]
    """The windows' middles, from the first event."""
    position: Series
    """NaN when lost."""
    velocity: Series
    """Per second. NaN when lost, and for a row that stands alone."""
    is_linked: NDArray[np.bool_]
    """(rows - 1,): whether the track is unbroken from each row to the next."""
    way: NDArray[np.float64]
    """(rows - 1,): the length of each step without its jitter, or 0 at a break."""

    @property
    def speed(self) -> NDArray[np.float64]:
        return np.abs(self.velocity)

    def calibrated(self, calibration: Calibration) -> "Kinematics":
        position, velocity = calibration.positions(self.position), calibration.vectors(self.velocity)
        return self._replace(position=position, velocity=velocity, way=calibration.units_per_px * self.way)


def kinematics(table: Table, origin_us: int) -> Kinematics:
    """`table` is one target's, in time order, and `origin_us` the time of the source's first event."""
    boxes, times_s = table["box"], time_s(table["t_start_us"], table["t_us"], origin_us)
    position = boxes[:, 0] + boxes[:, 2] / 2 + 1j * (boxes[:, 1] + boxes[:, 3] / 2)
    is_linked = ~(_are_gaps(table) | np.isnan(np.diff(position)))
    velocity, intervals = np.zeros(len(table), complex), np.zeros(len(is_linked), complex)
    for first in range(0, len(table), BLOCK_ROWS):
        start, stop = max(0, first - REACH_ROWS), first + BLOCK_ROWS + REACH_ROWS
        near = _interval_velocities(table[start:stop], position[start:stop], is_linked[start : stop - 1])
        intervals[first : first + BLOCK_ROWS] = near[first - start :][:BLOCK_ROWS]
        velocity[first : first + BLOCK_ROWS] = at_rows(near)[first - start :][:BLOCK_ROWS]
    velocity[table["state"] == STATES.index("resting")] = 0
    way = np.nan_to_num(np.abs(intervals)) * np.diff(times_s)
    return Kinematics(table, times_s, position, velocity, is_linked, way)


def time_s(t_start_us: Any, t_us: Any, origin_us: int) -> Any:
    """A window's middle, from the first event; for numbers or arrays."""
    return ((t_start_us - origin_us) + (t_us - origin_us)) / 2e6


def _are_gaps(table: Table) -> NDArray[np.bool_]:
    """(rows - 1,): whether rows are missing between each and the next."""
    spacings_us = np.diff(table["t_us"]).astype(float)
    beside_us = np.fmin(np.append(np.nan, spacings_us)[:-1], np.append(spacings_us, np.nan)[1:])
    return (table["t_start_us"][1:] > table["t_us"][:-1]) & (spacings_us > GAP_RATIO * beside_us)


def _interval_velocities(table: Table, position: Series, is_linked: NDArray[np.bool_]) -> Series:
    """(rows - 1,): smoothed, from each row to the next; NaN at a break. A seam takes that of its neighbours."""
    spacings_s = (np.diff(table["t_start_us"]) + np.diff(table["t_us"])) / 2e6
    # The steps to and from an operator's box are not motion, nor are those at a leap, which is one uncertain row.
    stands_out = _is_alone(table["score"] == 1) | _is_alone(table["state"] == STATES.index("uncertain"))
    is_seam = is_linked & (table["follows_seam"][1:] | stands_out[1:] | stands_out[:-1] | (spacings_s <= 0))
    plain = np.where(is_linked, np.diff(position) / np.where(spacings_s > 0, spacings_s, np.inf), np.nan)
    velocities = np.where(is_seam, np.nan, plain)
    for _ in range(2):
        # A box has a seam on each side, so the outer one is filled first.
        if len(seams := np.flatnonzero(is_seam & np.isnan(velocities))):
            velocities[seams] = mean_of_known(*(_beside(velocities, seams, side) for side in (-1, 1)))
    return denoised(np.where(np.isnan(velocities), plain, velocities))


def _beside(velocities: Series, seams: NDArray[np.intp], side: int) -> Series:
    """The median of the three on one side of each seam, since a box still settles there; or else the nearest."""
    near = np.pad(velocities, 3, constant_values=np.nan)[seams[:, None] + 3 + side * np.arange(1, 4)]
    return np.where(np.isnan(near).any(axis=1), near[:, 0], np.median(near.real, 1) + 1j * np.median(near.imag, 1))


def _is_alone(is_marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return is_marked & ~np.append(False, is_marked[:-1]) & ~np.append(is_marked[1:], False)
