"""One target, one model: observations in, rows out."""

from contextlib import AbstractContextManager

import numpy as np

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Source
from evtrack.ingest.image_folder import ImageFolder
from evtrack.nn.isolation import isolated_torch
from evtrack.representations.frames import Picture
from evtrack.representations.observation import Observation
from evtrack.representations.shrinking import shrink_keeping_edges
from evtrack.results import Result
from evtrack.settings import ModelChoice
from evtrack.trackers.models import SAMPLE_BOX, Model, load_model, sample_observation
from evtrack.trackers.specs import Spec
from evtrack.trackers.supervisor import ACTIVITY_REACH, Supervisor, Verdict


def load_model_for(source: Source | None, choice: ModelChoice, device: str) -> Model:
    """None stands for a live source that is not yet connected."""
    model = load_model(choice, device, source.modality if isinstance(source, ImageFolder) else "events")
    check_suits(model.spec, source)
    return model


def check_suits(spec: Spec, source: Source | None) -> None:
    if isinstance(source, ImageFolder) and not source.has_events and not isinstance(spec.representation, Picture):
        raise SettingsError(
            f"{source.path} holds photographs, thermal images or depth maps, and this model knows only events; "
            "pass --weights with the authors' checkpoint for that kind of image."
        )


def warm_up(model: Model) -> None:
    """Run every kernel once, so that no live window waits for a compiler."""
    follower, observation = Follower(model, raw=False), sample_observation()
    follower.start(observation, SAMPLE_BOX)
    follower.step(observation)
    shrink_keeping_edges(np.zeros((2, 2, 3), np.uint8), 1)


class Follower:
    def __init__(self, model: Model, raw: bool, sees_events: bool = True) -> None:
        """Without `sees_events`, as on thermal images, only the score can tell the states apart."""
        self._model, self._tracker = model, model.tracker()
        self._supervisor = None if raw else Supervisor(self._tracker, sees_events)
        self.reach = model.spec.reach if raw else max(model.spec.reach, ACTIVITY_REACH)
        """How far back the observations must look."""

    def start(self, observation: Observation, box: Box) -> Result:
        frame, window = self._model.spec.draw(observation), observation.window
        with self._torch():
            if self._supervisor is None:
                self._tracker.start(frame, box)
                return Result(window.t_start_us, window.t_end_us, box, 1.0, "tracking")
            return Result(window.t_start_us, window.t_end_us, box, 1.0, self._supervisor.start(observation, frame, box))

    def step(self, observation: Observation) -> Result:
        frame, window = self._model.spec.draw(observation), observation.window
        with self._torch():
            if self._supervisor is None:
                update = self._tracker.update(frame)
                verdict = Verdict("tracking", update.box, update)
            else:
                verdict = self._supervisor.step(observation, frame)
        estimate = verdict.estimate
        if estimate is None:
            return Result(window.t_start_us, window.t_end_us, verdict.box, 0.0, verdict.state)
        maps = estimate.search_region, estimate.response, estimate.masks, estimate.shelves
        return Result(window.t_start_us, window.t_end_us, verdict.box, estimate.score, verdict.state, *maps)

    def _torch(self) -> AbstractContextManager[None]:
        # A compact network's operations are too small to share out: helpers only spin, and starve the other work.
        return isolated_torch(single_threaded=bool(self._model.spec.network.detail_width))
