"""Time each stage of a step, and the peers on the same windows."""

import os
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cv2
import torch

from evtrack.boxes import Box
from evtrack.evaluation.peers import Peer
from evtrack.nn.runner import Pass, Runner
from evtrack.pipeline.follower import Follower, warm_up
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Stream
from evtrack.trackers.models import Model

Timings = dict[str, list[float]]
"""Seconds, by stage."""
Windows = Callable[[float], Iterator[Observation]]
"""From how far back they must reach, to a fresh pass over a recording."""

WHOLE_STEP, NETWORK_STEP = "whole step", "  where the network ran"
STAGES = {
    "window": "read and window",
    "draw": "draw the regions",
    "_search": "network",
    "_embed": "embed the template",
    "_remember": "memory pass",
    "rest": "crop, decode, supervise",
}


class Stopwatch:
    """Adds up each stage's time within one step."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    def timed(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Any:
        began_s = time.perf_counter()
        result = function(*arguments)
        self.seconds[stage] += time.perf_counter() - began_s
        return result


@dataclass(eq=False, kw_only=True)
class _TimedRunner(Runner):
    inner: Runner
    watch: Stopwatch

    def __call__(self, work: Pass, *inputs: Any) -> tuple[Any, ...]:
        outputs = self.watch.timed(work.__name__, self.inner, work, *inputs)
        if self.device.type == "cuda":
            self.watch.timed(work.__name__, torch.cuda.synchronize, self.device)
        return outputs


def time_model(model: Model, windows: Windows, box: Box, raw: bool) -> Timings:
    """One pass for the whole step, untouched, and another for its stages."""
    warm_up(model)
    timings: Timings = defaultdict(list)
    follower = Follower(model, raw)
    observations = windows(follower.reach)
    follower.start(next(observations), box)
    began_s = time.perf_counter()
    for observation in observations:
        has_run = follower.step(observation).response is not None
        timings[WHOLE_STEP].append(-began_s + (began_s := time.perf_counter()))
        timings[NETWORK_STEP] += timings[WHOLE_STEP][-1:] * has_run
    return _time_stages(model, windows, box, raw) | timings


def _time_stages(model: Model, windows: Windows, box: Box, raw: bool) -> Timings:
    watch, runner = Stopwatch(), model.runner
    timings: Timings = {title: [] for title in STAGES.values()}

    class TimedObservation(Observation):
        def stream(self, representation: Any) -> Stream:
            stream = watch.timed("draw", super().stream, representation)
            return lambda *part: watch.timed("draw", stream, *part)

    timed_runner = _TimedRunner(runner.network, runner.device, runner.scan, inner=runner, watch=watch)
    follower = Follower(replace(model, runner=timed_runner), raw)
    observations = (TimedObservation(**vars(observation)) for observation in windows(follower.reach))
    follower.start(next(observations), box)
    while True:
        watch.seconds.clear()
        began_s = time.perf_counter()
        if (observation := watch.timed("window", next, observations, None)) is None:
            return timings
        follower.step(observation)
        watch.seconds["rest"] = time.perf_counter() - began_s - sum(watch.seconds.values())
        for stage, seconds in watch.seconds.items():
            timings[STAGES[stage]].append(seconds)


def time_peer(peer: Peer, windows: Windows, box: Box, most_s: float) -> list[float]:
    """Its `update` alone, on a picture that is already drawn, until that has taken `most_s` in all."""
    observations, seconds = windows(peer.reach), []
    peer.start(next(observations), box)
    for observation in observations:
        picture, began_s = observation.draw(peer.look), time.perf_counter()
        peer.tracker.update(picture)
        seconds.append(time.perf_counter() - began_s)
        if sum(seconds) > most_s:
            break
    return seconds


@contextmanager
def threads(count: int) -> Iterator[None]:
    """The same for torch and OpenCV."""
    before = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(count)
    cv2.setNumThreads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])


def hardware(device: torch.device) -> str:
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    gpu = f"{torch.cuda.get_device_name(device)}; " if device.type == "cuda" else ""
    return (
        f"{gpu}{processor}, {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}; {platform.system()}; "
        f"PyTorch {torch.__version__}, OpenCV {cv2.__version__}"
    )
