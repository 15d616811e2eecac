"""OpenCV's trackers on event pictures, to stand beside ours."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2

from evtrack.boxes import Box
from evtrack.errors import WeightsError
from evtrack.representations.frames import Picture, Representation
from evtrack.representations.observation import Observation
from evtrack.results import Result


def opencv_trackers(nanotrack_folder: Path | None) -> dict[str, Callable[[], Any]]:
    """Those at hand: NanoTrack needs its two ONNX files, and CSRT the contrib build of OpenCV."""
    found: dict[str, Callable[[], Any]] = {}
    if nanotrack_folder:
        files = [next(nanotrack_folder.glob(f"*{part}*.onnx"), None) for part in ("backbone", "head")]
        if None in files:
            raise WeightsError(f"{nanotrack_folder} lacks NanoTrack's backbone and head ONNX files; check the path.")
        parameters = cv2.TrackerNano.Params()
        parameters.backbone, parameters.neckhead = map(str, files)
        # It warns of an ignored setting that it makes itself.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        found["NanoTrack"] = lambda: cv2.TrackerNano.create(parameters)
    if hasattr(cv2, "TrackerCSRT"):
        found["CSRT"] = cv2.TrackerCSRT.create
    return found | {"MIL": cv2.TrackerMIL.create}


class Peer:
    """One of them as a follower."""

    def __init__(self, tracker: Any, look: Representation = Picture()) -> None:  # noqa: B008  (frozen)
        self.tracker, self.look, self.reach = tracker, look, look.reach

    def start(self, observation: Observation, box: Box) -> Result:
        self.tracker.init(observation.draw(self.look), [round(value) for value in box])
        return Result(observation.window.t_start_us, observation.window.t_end_us, box, 1.0, "tracking")

    def step(self, observation: Observation) -> Result:
        is_found, box = self.tracker.update(observation.draw(self.look))
        span_us = observation.window.t_start_us, observation.window.t_end_us
        return Result(*span_us, Box(*box), 1.0, "tracking") if is_found else Result(*span_us, None, 0.0, "lost")
