"""Times each stage of a row, and the baselines on the same windows."""

import copy
import os
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import cv2
import torch

from evtrack.models.opencv import OpenCVTracker
from evtrack.models.specs import Model
from evtrack.nn.runner import Pass, Runner
from evtrack.pipeline.run import Batches
from evtrack.pipeline.warm_up import warm_up
from evtrack.tracking.protocol import Tracker

Timings = dict[str, list[float]]
"""Seconds, by stage."""
Run = Callable[[Tracker, bool], Batches]
"""From a tracker, and whether to run it raw, to a fresh pass over a recording."""

WHOLE_ROW, NETWORK_ROW = "whole row", "  where the network ran"
STAGES = {
    "draw": "draw the crops",
    "_search": "network",
    "_embed": "embed the template",
    "_remember": "memory pass",
    "rest": "read, decode, associate",
}


class Stopwatch:
    """Adds up each stage's time within one row."""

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

    def isolated(self, single_threaded: bool) -> AbstractContextManager[None]:
        return self.inner.isolated(single_threaded)


def time_model(model: Model, run: Run, raw: bool) -> Timings:
    """One pass for the whole row, untouched, and another for its stages."""
    warm_up(model)
    timings: Timings = defaultdict(list)
    watch, runner = Stopwatch(), model.runner
    batches = run(model, raw)
    next(batches)
    while watch.timed(WHOLE_ROW, next, batches, None) is not None:
        timings[WHOLE_ROW].append(watch.seconds.pop(WHOLE_ROW))
    # The last batch only hands over the rows that were waiting.
    del timings[WHOLE_ROW][-1]

    timed = copy.copy(model)
    timed.runner = _TimedRunner(runner.network, runner.device, runner.scan, inner=runner, watch=watch)
    timed._crops = partial(watch.timed, "draw", model._crops)  # type: ignore[method-assign]
    stages: Timings = {title: [] for title in STAGES.values()}
    batches = run(timed, raw)
    next(batches)
    for whole_s in timings[WHOLE_ROW][:]:
        watch.seconds.clear()
        began_s = time.perf_counter()
        next(batches)
        watch.seconds["rest"] = time.perf_counter() - began_s - sum(watch.seconds.values())
        for stage, seconds in watch.seconds.items():
            stages[STAGES[stage]].append(seconds)
        if "_search" in watch.seconds:
            timings[NETWORK_ROW].append(whole_s)
    return stages | timings


def time_baseline(baseline: OpenCVTracker, run: Run, max_s: float) -> list[float]:
    """Each row's calls of `update` alone, on a picture that is already drawn, until that has taken `max_s` in all."""
    watch, seconds = Stopwatch(), list[float]()

    def create() -> SimpleNamespace:
        tracker = baseline.create()
        return SimpleNamespace(init=tracker.init, update=partial(watch.timed, "update", tracker.update))

    for _ in run(OpenCVTracker(create, baseline.representation), True):
        seconds += watch.seconds.values()
        watch.seconds.clear()
        if sum(seconds) > max_s:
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
