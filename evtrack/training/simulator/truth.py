"""Where each object truly is."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.training.simulator.scene import Scene
from evtrack.training.simulator.sensor import Exposure, SensorTraits


def true_boxes(
    scene: Scene, step: int, exposure: Exposure, traits: SensorTraits
) -> tuple[list[Box], NDArray[np.bool_], NDArray[np.bool_]]:
    """Per object: its box cut to the sensor, whether enough of it shows, and whether it also fired enough events."""
    whole = [Box(*box) for box in scene.boxes(step).tolist()]
    boxes = [box.intersection(Box(0, 0, scene.width, scene.height)) for box in whole]
    area_px, whole_px = _areas_px(boxes), _areas_px(whole)
    present = (area_px > 0.3 * whole_px) & (exposure.object_px > 0.12 * area_px) & (area_px > 9)
    enough_events = 0.7 * np.sqrt(area_px) + 0.7 * traits.noise_per_px_step * area_px
    return boxes, present, present & (exposure.object_events > enough_events)


def _areas_px(boxes: Iterable[Box]) -> NDArray[np.float64]:
    return np.array([box.w * box.h for box in boxes])
