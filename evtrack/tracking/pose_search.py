"""Finds the place and angle at which a template best explains a picture, of which others explain a part."""

import math

import numpy as np
from numpy.typing import NDArray

from evtrack.jit import cached_njit, inner_njit

Floats = NDArray[np.float32]

# For each cell of a stride, the search turns by so many radians.
TURN_PER_CELL = 0.18
# How far a pose usually lies from the prediction, in cells. The tails are heavy, as animals dart and spin.
USUAL_STRIDE = 0.6


@cached_njit(nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def best_pose(
    levels: Floats, others: Floats, points: Floats, poses: NDArray[np.float64], inertia: float, max_shift: float
) -> tuple[float, float, float, float]:
    """x and y in cells, the angle, and by how much that pose is better than the predicted one.

    It is a compass search: in whole cells from each start, and then finer from the best.
    levels: (side, side); others: (side, side, 2), their level and opacity, or empty; points: (4, points), the
    template's x, y, level and opacity; poses: (1 + starts, 3), the predicted one first. `inertia` weighs the surprise
    at a pose against its misfit. It ends no further than `max_shift` from the predicted pose.
    """
    predicted = poses[0, 0], poses[0, 1], poses[0, 2]
    best, least = predicted, 1e30
    for start in range(1, len(poses) + 2):
        pose = (poses[start, 0], poses[start, 1], poses[start, 2]) if start < len(poses) else best
        stride = 0.5 ** max(0, start + 1 - len(poses))
        tried, cost, move, failures = pose, 1e30, 0, 0
        while failures < 6:
            shift = math.hypot(tried[0] - predicted[0], tried[1] - predicted[1])
            turn = (tried[2] - predicted[2]) / TURN_PER_CELL
            surprise = math.log((1 + (shift / USUAL_STRIDE) ** 2) * (1 + (turn / USUAL_STRIDE) ** 2))
            total = misfit(levels, others, points, tried[0], tried[1], tried[2]) + inertia * surprise
            if total < cost and shift <= max_shift:
                pose, cost, failures = tried, total, 0
            else:
                move, failures = (move + 1) % 6, failures + 1
            axis, change = move // 2, -stride if move % 2 else stride
            tried = (
                pose[0] + (change if axis == 0 else 0),
                pose[1] + (change if axis == 1 else 0),
                pose[2] + (change * TURN_PER_CELL if axis == 2 else 0),
            )
        if cost < least:
            best, least = pose, cost
    return best[0], best[1], best[2], misfit(levels, others, points, predicted[0], predicted[1], predicted[2]) - least


@inner_njit
def misfit(levels: Floats, others: Floats, points: Floats, x: float, y: float, angle: float) -> float:
    """By how much the template in this pose raises the sum of squared differences between model and `levels`."""
    cos, sin, last = np.float32(math.cos(angle)), np.float32(math.sin(angle)), np.float32(len(levels) - 1.001)
    total, zero, half, one = np.float32(0), np.float32(0), np.float32(0.5), np.float32(1)
    for index in range(points.shape[1]):
        u = min(max(np.float32(x) + cos * points[0, index] - sin * points[1, index], zero), last)
        v = min(max(np.float32(y) + sin * points[0, index] + cos * points[1, index], zero), last)
        seen = under = cover = zero
        left, top = np.int32(u), np.int32(v)
        right, down = u - np.float32(left), v - np.float32(top)
        for corner in range(4):
            row, column = np.uint32(top + corner // 2), np.uint32(left + corner % 2)
            share = (down if corner // 2 else one - down) * (right if corner % 2 else one - right)
            seen += share * levels[row, column]
            if len(others):
                under += share * others[row, column, 0]
                cover += share * others[row, column, 1]
        change = (one - half * cover) * points[2, index] - half * points[3, index] * under
        total += change * (change - np.float32(2) * (seen - under))
    return float(total)
