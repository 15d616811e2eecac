"""Boxes the moving object under a click."""

import math

from evtrack.boxes import Box
from evtrack.events import Source
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Filters
from evtrack.tracking.outlining import outline
from evtrack.tracking.pictures import Pictures

# The object is sought in windows that are so many times as long as the one on show.
LENGTH_RATIOS = (1 / 16, 1 / 4, 1, 4, 16)
# Below this confidence, nothing moves there.
MIN_CONFIDENCE = 0.4


def box_at(source: Source, filters: Filters, x: float, y: float, t_start_us: int, t_us: int) -> Box | None:
    """The box, for the window from `t_start_us` to `t_us`, of what moves at or just beside a point of the sensor."""
    if not source.has_events:
        return None
    pictures, shown_us = Pictures(WindowReader(source, filters), t_start_us), t_us - t_start_us
    lengths_us = (math.ceil(ratio * shown_us) for ratio in LENGTH_RATIOS)
    found = outline(pictures, t_us if source.is_live else t_start_us, Box(x, y, 0, 0), (0, math.inf), lengths_us)
    if not found or found.confidence < MIN_CONFIDENCE:
        return None
    return found.streak(pictures.direction * shown_us).intersection(pictures.sensor)
