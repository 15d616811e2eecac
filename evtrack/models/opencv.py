"""OpenCV's trackers on event pictures, as baselines."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2

from evtrack.boxes import Box
from evtrack.errors import WeightsError
from evtrack.representations.frames import Picture, Representation
from evtrack.representations.observation import Observation
from evtrack.tracking.conduct import Conduct
from evtrack.tracking.protocol import Candidate


class OpenCVTracker:
    """OpenCV keeps the position and the appearance inside its object, which `locate` moves on. So run it raw."""

    def __init__(self, create: Callable[[], Any], representation: Representation = Picture()) -> None:  # noqa: B008  (frozen)
        self.create, self.representation = create, representation
        self.conduct = Conduct(representation.lookback_windows, keeps_windows=True)

    def init(self, frame: Observation, box: Box) -> Any:
        state = self.create()
        state.init(frame.draw(self.representation), [round(value) for value in box])
        return state

    def locate(
        self, frames: Sequence[Observation], states: Sequence[Any], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        answers = (state.update(frame.draw(self.representation)) for frame, state in zip(frames, states, strict=True))
        return [[Candidate(Box(*box), 1.0)] if is_found and min(box[2:]) > 0 else [] for is_found, box in answers]

    def update(self, state: Any, frame: Observation, candidate: Candidate) -> Any:
        return state


def opencv_trackers(nanotrack_folder: Path | None, vittrack_folder: Path | None = None) -> dict[str, OpenCVTracker]:
    """Those at hand: NanoTrack and VitTrack need their ONNX files, and CSRT the contrib build of OpenCV."""
    found: dict[str, OpenCVTracker] = {}
    if nanotrack_folder or vittrack_folder:
        # Both warn of an ignored setting that they make themselves.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    if nanotrack_folder:
        nano = cv2.TrackerNano.Params()
        nano.backbone, nano.neckhead = (
            _onnx_file(nanotrack_folder, part, "NanoTrack") for part in ("backbone", "head")
        )
        found["NanoTrack"] = OpenCVTracker(lambda: cv2.TrackerNano.create(nano))
    if vittrack_folder:
        vit = cv2.TrackerVit.Params()
        vit.net = _onnx_file(vittrack_folder, "vit", "VitTrack")
        found["VitTrack"] = OpenCVTracker(lambda: cv2.TrackerVit.create(vit))
    if hasattr(cv2, "TrackerCSRT"):
        found["CSRT"] = OpenCVTracker(cv2.TrackerCSRT.create)
    return found | {"MIL": OpenCVTracker(cv2.TrackerMIL.create)}


def _onnx_file(folder: Path, part: str, tracker: str) -> str:
    if (path := min(folder.glob(f"*{part}*.onnx"), default=None)) is None:
        raise WeightsError(f"{folder} lacks {tracker}'s file *{part}*.onnx; check the path.")
    return str(path)
