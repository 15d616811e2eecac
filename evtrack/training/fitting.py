"""Fits a model's `Evidence` to its own runs through simulated scenes."""

import warnings
from itertools import count

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from evtrack.errors import EvtrackWarning
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.options import ReadOptions
from evtrack.models.specs import Model
from evtrack.pipeline.run import run
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import ByDuration, Filters
from evtrack.tracking.conduct import Cues, Evidence
from evtrack.tracking.engine import Engine
from evtrack.tracking.target import FIRST_LOG_ODDS
from evtrack.training.batches import FITTING
from evtrack.training.clips import ClipStyle, SimulatedRecording

ON_IOU, OFF_IOU = 0.3, 0.1
# Holds the fit near the earlier values where the runs say little.
RIDGE = 1.0
# A cue is known to speak for the target or against it; only how strongly is fitted.
SIGN_PENALTY = 1e5
MAX_MEMORY = 0.95


def fit_evidence(model: Model, run_count: int) -> Evidence:
    """The evidence under which the belief best predicts, step by step, whether the track is on its target."""
    rngs = (np.random.default_rng([FITTING, index]) for index in count())
    runs: list[Tensor] = []
    # The operator has no use for a warning about a simulated box.
    with warnings.catch_warnings(action="ignore", category=EvtrackWarning):
        while len(runs) < run_count:
            if len(steps := _labelled_run(next(rngs), model)):
                runs.append(steps)
    return fit_to_runs(torch.nn.utils.rnn.pad_sequence(runs), model.spec.evidence)


def fit_to_runs(steps: Tensor, start: Evidence) -> Evidence:
    """steps: (steps, runs, cues + 2), the cues followed by whether the box was on the target, and whether off it."""
    cues, (is_on, is_off) = steps[..., :-2], steps[..., -2:].unbind(-1)
    first = torch.tensor([start.bias, *start.weights, start.memory], dtype=torch.float64)
    values = first.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([values], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        log_odds = torch.full(steps.shape[1:2], FIRST_LOG_ODDS)
        total = (
            RIDGE * (values - first).square().sum() + SIGN_PENALTY * (values * first)[1:].clamp(max=0).square().sum()
        )
        for evidence, on, off in zip(values[0] + cues @ values[1:-1], is_on, is_off, strict=True):
            log_odds = values[-1] * log_odds + evidence
            total = total + (on * F.softplus(-log_odds) + off * F.softplus(log_odds)).sum()
        total.backward()
        return total

    with torch.enable_grad():
        optimiser.step(loss)
    bias, *weights, memory = (round(value, 3) for value in values.tolist())
    return Evidence(bias, tuple(weights), min(max(memory, 0), MAX_MEMORY))


def _labelled_run(rng: Generator, model: Model) -> Tensor:
    """(steps, cues + 2), for the steps of one run that took a detection."""
    scene = SimulatedRecording(rng, ClipStyle())
    steps: list[tuple[float, ...]] = []
    if clip := scene.clip(rng, model.spec):
        assert clip.edges_us is not None
        first = int(clip.visible_rows[0])
        start_us, end_us = clip.edges_us[first : first + 2].tolist()
        options = ReadOptions(sensor=(scene.width, scene.height))
        reader = WindowReader(ArrayRecording(scene.events, options), Filters())
        engine, windows = Engine(model, reader), ByDuration(end_us - start_us, end_us - start_us)
        for _ in run(engine, reader.run(windows, start_us), {"": clip.box(first)}):
            target = engine.targets[0]
            if target.cues and target.last_seen.t_us > start_us:
                iou = target.last_seen.box.iou(clip.box(int(clip.edges_us[1:-1].searchsorted(target.last_seen.t_us))))
                steps.append((*target.cues, iou > ON_IOU, iou < OFF_IOU))
                target.cues = None
    return torch.tensor(steps, dtype=torch.float64).reshape(-1, len(Cues._fields) + 2)
