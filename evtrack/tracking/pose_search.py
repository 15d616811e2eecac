"""Finds the place and angle at which a template best explains a picture, of which others explain a part."""

import math

import numpy as np
from numpy.typing import NDArray

from evtrack.jit import cached_njit, inner_njit

Floats = NDArray[np.float32]

# In cells: the first and the last stride of the search. For each cell of a stride, it turns by so many radians.
FIRST_STRIDE, LAST_STRIDE, TURN_PER_CELL = 1.0, 0.2, 0.18
# How far a pose usually lies from the prediction, in cells and radians. The tails are heavy, as animals dart and spin.
USUAL_SHIFT, USUAL_TURN = 0.6, 0.1


@cached_njit(nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def best_pose(
    levels: Floats,
    others: Floats,
    points: Floats,
    starts: NDArray[np.float64],
    predicted: NDArray[np.float64],
    inertia: float,
    max_shift: float,
) -> tuple[float, float, float]:
    """x and y in cells, and the angle, by a compass search from each of the `starts`: (starts, 3).

    levels: (side, side); others: (side, side, 2), their level and opacity; points: (points, 4), the template's x, y,
    level and opacity. `inertia` weighs the surprise at a pose against its misfit. It ends no further than
    `max_shift` from the predicted pose, or else at that.
    """
    best, least = (predicted[0], predicted[1], predicted[2]), 1e30
    for start in range(len(starts)):
        pose, cost = (starts[start, 0], starts[start, 1], starts[start, 2]), 1e30
        tried, stride, move, failures = pose, FIRST_STRIDE, 0, 0
        while stride >= LAST_STRIDE:
            shift = ((tried[0] - predicted[0]) ** 2 + (tried[1] - predicted[1]) ** 2) / USUAL_SHIFT**2
            surprise = math.log((1 + shift) * (1 + ((tried[2] - predicted[2]) / USUAL_TURN) ** 2))
            total = misfit(levels, others, points, tried[0], tried[1], tried[2]) + inertia * surprise
            if total < cost:
                pose, cost, failures = tried, total, 0
            else:
                move, failures = (move + 1) % 6, (failures + 1) % 6
                stride = stride if failures else stride / 2
            axis, change = move // 2, -stride if move % 2 else stride
            tried = (
                pose[0] + (change if axis == 0 else 0),
                pose[1] + (change if axis == 1 else 0),
                pose[2] + (change * TURN_PER_CELL if axis == 2 else 0),
            )
        if cost < least and math.hypot(pose[0] - predicted[0], pose[1] - predicted[1]) <= max_shift:
            best, least = pose, cost
    return best


@inner_njit
def misfit(levels: Floats, others: Floats, points: Floats, x: float, y: float, angle: float) -> float:
    """By how much the template in this pose raises the sum of squared differences between model and `levels`."""
    cos, sin, last = np.float32(math.cos(angle)), np.float32(math.sin(angle)), len(levels) - 1
    total, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for index in range(len(points)):
        u = np.float32(x) + cos * points[index, 0] - sin * points[index, 1]
        v = np.float32(y) + sin * points[index, 0] + cos * points[index, 1]
        if (u >= 0) & (u < last) & (v >= 0) & (v < last):
            seen = under = cover = np.float32(0)
            right, down = u - np.float32(np.uint32(u)), v - np.float32(np.uint32(v))
            for corner in range(4):
                row, column = np.uint32(np.uint32(v) + corner // 2), np.uint32(np.uint32(u) + corner % 2)
                share = (down if corner // 2 else one - down) * (right if corner % 2 else one - right)
                seen += share * levels[row, column]
                under += share * others[row, column, 0]
                cover += share * others[row, column, 1]
            change = (one - half * cover) * points[index, 2] - half * points[index, 3] * under
            total += change * (change - np.float32(2) * (seen - under))
    return float(total)
