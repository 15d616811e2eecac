"""A model, ready to run: the quickest way to run its network that can be trusted on this machine."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning, SettingsError
from evtrack.events import CameraFrame, Source, make_events
from evtrack.models.base import MIN_GPU_CROPS
from evtrack.models.specs import MODELS, Model, Spec
from evtrack.models.weights_files import Weights, read_weights
from evtrack.nn.cpu.gemm import MULTIPLIES_BYTES
from evtrack.nn.cpu.replay import ReplayRunner
from evtrack.nn.device_trial import on_faster_device
from evtrack.nn.devices import brief_cause, choose_device, half_dtype, run_on
from evtrack.nn.fusing import fused_as, fused_for_cpu, fused_for_gpu
from evtrack.nn.isolation import isolated_torch
from evtrack.nn.mamba_ssm_scan import load_selective_scan_fn
from evtrack.nn.runner import Runner
from evtrack.nn.scan import usual_back_end
from evtrack.nn.scan_check import sample_scans
from evtrack.representations.frames import Picture
from evtrack.representations.observation import Observation
from evtrack.representations.windows import Window
from evtrack.settings import ModelChoice, ScanBackEnd

SAMPLE_BOX = Box(24, 24, 16, 16)
# STTrack's longest queue is full by then, so that every shape has been met.
WARM_UP_STEPS = 4
# Of the largest value. Half precision stays well inside it, and a wrong kernel does not.
MAX_DISAGREEMENT = 0.1
# Of the CUDA graphs. A compact network leaves most of a GPU idle, so padding its batch costs little.
COMPACT_BATCH_SIZES, FULL_BATCH_SIZES = (1, 8, 32), (1, 4)


def make_model(runner: Runner, spec: Spec) -> Model:
    return MODELS[spec.name].tracker(runner, spec)


def load_model_for(source: Source | None, choice: ModelChoice, device: str) -> Model:
    """None stands for a live source that is not yet connected."""
    model = load_model(choice, device, source.modality if source else "events")
    check_suits(model.spec, source)
    return model


def check_suits(spec: Spec, source: Source | None) -> None:
    if source and not source.has_events and not isinstance(spec.representation, Picture):
        raise SettingsError(
            "The folder holds photographs, thermal images or depth maps, and this model knows only events; "
            "pass --weights with the authors' checkpoint for that kind of image."
        )


def load_model(choice: ModelChoice, device: str = "auto", modality: str = "events") -> Model:
    """`modality` is what the second stream shows: `events`, `thermal` or `depth`."""
    target = choose_device("cpu" if (device, choice.scan) == ("auto", "numba") else device)
    load = partial(_load_on, choice, modality)
    if target.type == "cuda" and device == "auto" and choice.scan in ("auto", "reference"):
        return on_faster_device(repr(choice), target, load, _trial_step)
    return run_on(target, load, may_fall_back=False)


def _load_on(choice: ModelChoice, modality: str, target: torch.device) -> Model:
    scan = _back_end(choice, target)
    is_half = choice.precision == "half" or (choice.precision == "auto" and target.type == "cuda")
    dtype = half_dtype(target) if is_half else torch.float32
    # One thread, so that a compact model never starts OpenMP's, which would hang the caller's forked workers.
    with isolated_torch(single_threaded=True):
        in_bytes = choice.precision == "auto" and MULTIPLIES_BYTES
        return prepare_model(read_weights(choice, modality), target, scan, dtype, in_bytes)


def prepare_model(
    weights: Weights, device: torch.device, scan: ScanBackEnd, dtype: torch.dtype, in_bytes: bool = False
) -> Model:
    """`in_bytes` applies to a compact network in the CPU's kernels."""
    network, spec = weights.network.to(device), weights.spec
    if device.type == "cuda":
        from evtrack.nn.gpu.graphs import GraphRunner

        batch_sizes = COMPACT_BATCH_SIZES if spec.network.detail_width else FULL_BATCH_SIZES
        quickest = GraphRunner(fused_for_gpu(network, dtype), device, scan, dtype, batch_sizes)
        return first_trusted([quickest, Runner(network, device, scan)], Runner(network, device, "reference"), spec)
    if dtype != torch.float32:
        network = fused_as(network, dtype)
    elif scan == "numba" and spec.network.detail_width:
        return make_model(ReplayRunner(fused_for_cpu(network, is_compact=True), device, scan, dtype, in_bytes), spec)
    elif scan == "numba":
        network = fused_for_cpu(network, is_compact=False)
    return make_model(Runner(network, device, scan, dtype), spec)


def first_trusted(runners: list[Runner], twin: Runner, spec: Spec) -> Model:
    """The first of `runners` that agrees with `twin` on a sample, warmed up; else the twin itself."""
    wanted = next(_sample_responses(make_model(twin, spec))), *sample_scans(twin, spec.network.state_counts)
    for runner, fallback in zip(runners, [*runners[1:], twin], strict=True):
        try:
            response, *_ = _sample_responses(make_model(runner, spec))
            pairs = zip((response, *sample_scans(runner, spec.network.state_counts)), wanted, strict=True)
            disagreement = np.max([np.abs(got - right).max() / np.abs(right).max() for got, right in pairs])
            if disagreement <= MAX_DISAGREEMENT:
                return make_model(runner, spec)
            fault = f"differs from the plain network by {disagreement:.0%}"
        except Exception as error:  # Drivers and compilers fail in every way, and a slower path is at hand.
            fault = f"fails ({brief_cause(error)})"
        warnings.warn(f"The fast path ({runner}) {fault}; trying a slower one ({fallback}).", EvtrackWarning, 2)
    return make_model(twin, spec)


def sample_observation() -> Observation:
    """A square of events in SAMPLE_BOX, with a camera frame."""
    x, y = np.indices((16, 16)).reshape(2, -1) + 24
    window = Window(0, 1000, (make_events(np.zeros(len(x)), x, y, x % 2),))
    return Observation(window, 64, 64, CameraFrame(0, np.zeros((64, 64), np.uint8)))


def _sample_for(model: Model) -> Observation:
    frame = sample_observation()
    return frame if model.spec.needs_camera else replace(frame, camera=None)


def _trial_step(model: Model) -> None:
    """One target and then several, since a GPU gains most on a batch."""
    frame = _sample_for(model)
    state: Any = model.init(frame, SAMPLE_BOX)
    for count in (1, MIN_GPU_CROPS) if model.spec.crop == "binned" else (1,):
        model.locate([frame] * count, [state] * count, [SAMPLE_BOX] * count)


def _sample_responses(model: Model) -> Iterator[np.ndarray]:
    """Each step is taken by enough targets for their crops to be drawn on a GPU, where that is possible."""
    frame, count = _sample_for(model), MIN_GPU_CROPS if model.spec.crop == "binned" else 1
    states: list[Any] = [model.init(frame, SAMPLE_BOX)] * count
    for _ in range(WARM_UP_STEPS):
        best = model.locate([frame] * count, states, [SAMPLE_BOX] * count)[-1][0]
        assert best.search is not None
        yield best.search.response.values
        states = [model.update(state, frame, best._replace(box=SAMPLE_BOX)) for state in states]
    # However long the interval between templates is, their kernels are compiled now.
    model._template_crops([frame] * count, [SAMPLE_BOX] * count)


def _back_end(choice: ModelChoice, device: torch.device) -> ScanBackEnd:
    if choice.scan == "auto":
        return usual_back_end(device)
    if choice.scan != "reference" and (choice.scan == "numba") != (device.type == "cpu"):
        raise SettingsError(f"The {choice.scan} scan does not run on {device.type}; leave out --scan.")
    if choice.scan == "mamba-ssm":
        load_selective_scan_fn()
    return choice.scan
