"""SR, PR and NPR as the two published scorers compute them, quirks included."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import SettingsError

Boxes: TypeAlias = NDArray[np.float64]
"""(rows, 4): x, y, w, h."""
Convention: TypeAlias = Literal["matlab", "python"]

CONVENTION_TITLES: dict[Convention, str] = {"matlab": "MATLAB toolkit", "python": "Python analysis"}
OVERLAPS, ERRORS_PX, NORMALISED_ERRORS = np.arange(21) / 20, np.arange(51.0), np.arange(51) / 100
REPORTED = 20
"""The index of 20 px, and of 0.20."""


class Truth(NamedTuple):
    boxes: Boxes
    present: NDArray[np.bool_]
    """(rows,): false where the annotation marks the target as absent."""

    @property
    def visible(self) -> NDArray[np.bool_]:
        return self.present & (self.boxes[:, 2:] > 0).all(1) & np.isfinite(self.boxes).all(1)


class Curves(NamedTuple):
    """Percentages of rows, at OVERLAPS, ERRORS_PX and NORMALISED_ERRORS."""

    success: NDArray[np.float64]
    precision: NDArray[np.float64]
    normalised_precision: NDArray[np.float64]

    def scores(self) -> dict[str, float]:
        return {
            "SR": float(self.success.mean()),
            "PR at 20 px": float(self.precision[REPORTED]),
            "NPR at 0.2": float(self.normalised_precision[REPORTED]),
            "PR curve mean": float(self.precision.mean()),
            "NPR curve mean": float(self.normalised_precision.mean()),
        }


def sequence_curves(found: Boxes, truth: Truth, convention: Convention) -> Curves:
    true, is_matlab = truth.boxes, convention == "matlab"
    found = (_repaired_as_matlab if is_matlab else _repaired_as_python)(found[: len(true)].copy(), true)
    found[0] = true[0]
    with np.errstate(all="ignore"):
        low, high = np.maximum(found[:, :2], true[:, :2]), np.minimum(*(b[:, :2] + b[:, 2:] for b in (found, true)))
        shared = (high - low).clip(0).prod(1)
        overlap = shared / (found[:, 2:].prod(1) + true[:, 2:].prod(1) - shared)
        shift_px = found[:, :2] + found[:, 2:] / 2 - true[:, :2] - true[:, 2:] / 2
        error_px, normalised = np.hypot(*shift_px.T), np.hypot(*(shift_px / true[:, 2:]).T)
    invalid = ~(true[:, 0 if is_matlab else 2 :] > 0).all(1)
    # Both scorers mark an invalid row with an error of −1, which then passes every threshold.
    overlap[invalid], error_px[invalid], normalised[invalid] = -1, -1 if is_matlab else np.inf, -1
    counted = (truth.present if is_matlab else np.ones(len(true), bool))[:, None]
    hits = overlap[:, None] > OVERLAPS, error_px[:, None] <= ERRORS_PX, normalised[:, None] <= NORMALISED_ERRORS
    return Curves(*(100 * (hit & counted).mean(0) for hit in hits))


def mean_curves(sequences: Iterable[Curves], convention: Convention) -> Curves:
    """Sequences weigh the same. The MATLAB toolkit leaves out a curve that is zero throughout."""
    stacks = [np.array(curves) for curves in zip(*sequences, strict=True)]
    kept = [stack[stack.any(1)] if convention == "matlab" and stack.any() else stack for stack in stacks]
    return Curves(*(stack.mean(0) for stack in kept))


def _repaired_as_matlab(found: Boxes, true: Boxes) -> Boxes:
    if len(found) < len(true):
        raise SettingsError(f"it has {len(found)} rows for {len(true)} true boxes")
    is_bad = np.isnan(found).any(1) | (found[:, 2:] <= 0).any(1)
    return _carried_forward(found, np.logical_and(is_bad, ~np.isnan(true).any(1)))


def _repaired_as_python(found: Boxes, true: Boxes) -> Boxes:
    if np.isnan(found).any() or (found[:, 2:] < 0).any():
        raise SettingsError("it has a box with NaN or a negative size")
    return np.pad(_carried_forward(found, (found[:, 2:] == 0).any(1)), ((0, len(true) - len(found)), (0, 0)))


def _carried_forward(found: Boxes, is_bad: NDArray[np.bool_]) -> Boxes:
    return found[np.maximum.accumulate(np.where(is_bad, 0, np.arange(len(found))))]
