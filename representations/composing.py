"""What an operator looks at: an event frame over the camera's."""

import cv2
import numpy as np

from evtrack.events import Image
from evtrack.representations.frames import Picture, Representation
from evtrack.representations.observation import Observation


def compose(observation: Observation, look: Representation, camera_opacity: float) -> Image:
    """(height, width, 3): the events, with the camera frame showing wherever there are none."""
    image = observation.draw(look)
    if observation.camera is None or not camera_opacity:
        return image
    paper = 255 if isinstance(look, Picture) else 0
    camera = observation.camera.rgb8()
    if observation.picture is not None and not observation.window.pieces:
        return np.asarray(cv2.addWeighted(camera, camera_opacity, image, 1 - camera_opacity, 0), np.uint8)
    beneath = cv2.convertScaleAbs(camera, alpha=camera_opacity, beta=paper * (1 - camera_opacity))
    is_event = cv2.bitwise_not(cv2.inRange(image, np.full(3, paper), np.full(3, paper)))
    return np.asarray(cv2.copyTo(image, is_event, beneath), np.uint8)
