"""A camera frame as edges and local contrast: like events, they hardly depend on exposure or colour."""

from functools import lru_cache

import cv2
import numpy as np

from evtrack.events import CameraFrame, Image

# In log intensity: a slope below the floor is sensor noise, and these two values saturate their channels.
SLOPE_FLOOR_PER_PX = 0.015
FULL_SLOPE_PER_PX = 0.15
FULL_CONTRAST = 0.5


# Many short windows share one camera frame.
@lru_cache(maxsize=2)
def edge_frame(frame: CameraFrame) -> Image:
    """(height, width, 3): edge strength, lighter than the surroundings, darker than the surroundings."""
    grey = cv2.cvtColor(frame.rgb8(), cv2.COLOR_RGB2GRAY).astype(np.float32)
    light = cv2.GaussianBlur(np.log(grey + np.float32(2 + 0.1 * grey.mean())), (0, 0), 0.8)
    slope = np.hypot(cv2.Sobel(light, -1, 1, 0), cv2.Sobel(light, -1, 0, 1)) / 8
    contrast = (light - cv2.GaussianBlur(light, (0, 0), 3)) / FULL_CONTRAST
    channels = np.dstack([(slope - SLOPE_FLOOR_PER_PX) / FULL_SLOPE_PER_PX, contrast, -contrast])
    return (255 * channels.clip(0, 1)).astype(np.uint8)
