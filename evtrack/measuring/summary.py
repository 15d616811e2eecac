"""One target's track in a few numbers."""

import math
from typing import NamedTuple

import numpy as np

from evtrack.measuring.kinematics import Kinematics
from evtrack.results import is_doubtful


class Summary(NamedTuple):
    """Lengths are in the unit of the kinematics. What cannot be known is NaN."""

    rows: int
    start_s: float
    end_s: float
    duration_s: float
    distance: float
    """Jitter adds next to nothing to it, and a jump across a break nothing."""
    mean_speed: float
    """Over the time in which the track is unbroken, rests included."""
    max_speed: float
    """Among the rows that are not doubtful."""
    doubtful_share: float


def summarise(track: Kinematics) -> Summary:
    if not len(track.table):
        return Summary(0, *[math.nan] * 7)
    speed, doubtful = track.speed, is_doubtful(track.table)
    distance, unbroken_s = max(0.0, float(track.way.sum())), float(np.diff(track.time_s)[track.is_linked].sum())
    start_s, end_s = track.time_s[[0, -1]].tolist()
    mean_speed = distance / unbroken_s if unbroken_s else math.nan
    max_speed = float(np.fmax.reduce(speed[~doubtful], initial=math.nan))
    return Summary(len(speed), start_s, end_s, end_s - start_s, distance, mean_speed, max_speed, float(doubtful.mean()))
