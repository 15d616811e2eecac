"""Where each object truly is, and how well it shows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evtrack.simulator.materials import Floats
from evtrack.simulator.scene import Scene
from evtrack.simulator.sensor import SensorTraits


def true_boxes(scene: Scene, whole: Floats, object_px: NDArray[np.int64]) -> tuple[Floats, NDArray[np.bool_]]:
    """The boxes cut to the sensor, and whether enough of each object is on the sensor and unhidden.

    whole: (..., objects, 4), from `Scene.boxes`. object_px: (..., objects), from an `Exposure`.
    """
    size = np.array([scene.width, scene.height], np.float32)
    low, high = whole[..., :2].clip(0, size), (whole[..., :2] + whole[..., 2:]).clip(0, size)
    area_px = (high - low).prod(-1)
    present = (area_px > 0.3 * whole[..., 2:].prod(-1)) & (object_px > 0.05 * area_px) & (area_px > 9)
    return np.concatenate([low, high - low], axis=-1), present


def visibility(boxes: Floats, object_events: NDArray[np.float64], traits: SensorTraits, steps: ArrayLike) -> Floats:
    """From 0, if an object's events in a time of `steps` would pass for noise, to 1, if they outline it.

    boxes: (..., 4). object_events: (...), to which `steps` is broadcast.
    """
    area_px = boxes[..., 2:].prod(-1)
    enough_events = 3 + 0.8 * np.sqrt(area_px) + 4 * np.sqrt(traits.noise_per_px_step * np.asarray(steps) * area_px)
    return (1.5 * object_events / enough_events - 0.5).clip(0, 1).astype(np.float32)
