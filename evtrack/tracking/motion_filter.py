"""A constant-velocity Kalman filter for a box, in sensor pixels and microseconds."""

import math
from typing import NamedTuple

from evtrack.boxes import Box

# Standard deviations in box extents. The steps follow a target's speed, so these hold for fast and slow ones alike.
MIN_AGILITY, FIRST_AGILITY, MAX_AGILITY = 0.06, 0.12, 0.4
FIRST_VELOCITY_PER_STEP = 0.3
MEASUREMENT_ERROR = 0.035
# Small boxes are no more exact than this.
MIN_EXTENT_PX = 10
SIZE_ERROR = 0.15
"""In log size."""
SIZE_INERTIA = 0.7
"""How much of the previous size is kept, at a score of zero."""
# How quickly the agility follows the errors of prediction, and how far above them it stays.
AGILITY_RATE, AGILITY_GAIN = 0.25, 1.3


class MotionFilter(NamedTuple):
    """The estimate at one instant. Both axes share one covariance, so places are complex numbers, x + iy."""

    t_us: float
    box: Box
    velocity_px_us: complex
    covariance: tuple[float, float, float]
    """Of place with place, place with velocity, and velocity with velocity."""
    agility: float = FIRST_AGILITY
    """How much the velocity changes in a step, in box extents. It follows the recent errors of prediction."""

    @classmethod
    def at(cls, t_us: float, box: Box, step_us: float) -> "MotionFilter":
        """For a box whose velocity is not known."""
        scale_px = _scale_px(box)
        variances = (MEASUREMENT_ERROR * scale_px) ** 2, 0, (FIRST_VELOCITY_PER_STEP * scale_px / step_us) ** 2
        return cls(t_us, box, 0, variances)

    def predicted(self, t_us: float, step_us: float) -> "MotionFilter":
        """The estimate at a later time. `step_us` is the target's time scale."""
        t_us = max(t_us, self.t_us)
        dt_us, (pp, pv, vv) = t_us - self.t_us, self.covariance
        noise = (self.agility * _scale_px(self.box)) ** 2 / max(step_us, dt_us) ** 3 * dt_us
        covariance = (
            pp + dt_us * (2 * pv + dt_us * (vv + noise / 3)),
            pv + dt_us * (vv + noise / 2),
            vv + noise,
        )
        return MotionFilter(
            t_us, self.box.shifted(self.velocity_px_us * dt_us), self.velocity_px_us, covariance, self.agility
        )

    def slowed(self, share: float) -> "MotionFilter":
        return self._replace(velocity_px_us=share * self.velocity_px_us)

    def halted(self) -> "MotionFilter":
        """For something that is taken to stand still, so that its place grows no less certain."""
        return self._replace(velocity_px_us=0, covariance=(self.covariance[0] / 2, 0, 0))

    def distance_squared(self, box: Box, size_error: float = SIZE_ERROR) -> float:
        """Of a measured box from this estimate, in place and size, in variances."""
        variance = self.covariance[0] + (2 * MEASUREMENT_ERROR * _scale_px(self.box)) ** 2
        sizes = math.log(box.w / self.box.w) ** 2 + math.log(box.h / self.box.h) ** 2
        return abs(box.position - self.box.position) ** 2 / variance + sizes / size_error**2

    def updated(self, box: Box, score: float, trust: float, steering: float = 1) -> "MotionFilter":
        """The estimate after a measured box. `trust`, from 0 to 1, is the chance that the box is the right one.

        Only the share `steering` of the usual correction is made to the velocity.
        """
        (pp, pv, vv), own = self.covariance, self.box
        variance = pp + (MEASUREMENT_ERROR * _scale_px(own)) ** 2
        place_gain, velocity_gain, error_px = trust * pp / variance, trust * pv / variance, box.position - own.position
        centre, size_gain = own.position + place_gain * error_px, trust * (1 - SIZE_INERTIA * (1 - score))
        w, h = own.w + size_gain * (box.w - own.w), own.h + size_gain * (box.h - own.h)
        covariance = pp * (1 - place_gain), pv * (1 - place_gain), vv - velocity_gain * pv
        velocity_px_us = self.velocity_px_us + steering * velocity_gain * error_px
        surprise = AGILITY_GAIN * abs(error_px) / _scale_px(own)
        agility = math.sqrt(self.agility**2 + AGILITY_RATE * trust * (surprise**2 - self.agility**2))
        box = Box.around(centre.real, centre.imag, w, h)
        return MotionFilter(self.t_us, box, velocity_px_us, covariance, min(max(agility, MIN_AGILITY), MAX_AGILITY))


def _scale_px(box: Box) -> float:
    return max(box.extent_px, MIN_EXTENT_PX)
