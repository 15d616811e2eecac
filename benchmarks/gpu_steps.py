"""The steps that have a target on a GPU, and where their time goes.

It loads the models, then waits for the end of its input, so that other work on the GPU can finish first.
"""

import cProfile
import pstats
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from full_size import random_weights, step_seconds

from evtrack.evaluation.rings import HEIGHT, WIDTH, ring_boxes, rings_lap
from evtrack.evaluation.scaling import row_seconds
from evtrack.evaluation.speed import hardware, threads
from evtrack.models.loading import load_model, prepare_model
from evtrack.models.mambaevt.spec import MambaEVTSpec
from evtrack.models.specs import Model
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.nn.devices import choose_device, half_dtype
from evtrack.nn.scan import usual_back_end
from evtrack.representations.observation import Observation
from evtrack.representations.windows import Backlog, windows_by_duration
from evtrack.settings import ModelChoice

WINDOW_US, TARGETS, WARM_UP_STEPS, PROFILED_STEPS, LINES = 10_000, 32, 10, 30, 10
Steps = Callable[[], Iterator[float]]
"""A fresh run, which yields each step's seconds."""


def many_steps(model: Model, targets: int) -> Iterator[float]:
    """As `step_seconds`, for a batch."""
    backlog, lookback = Backlog([rings_lap(TARGETS)]), model.spec.lookback_windows
    frames = [
        Observation(w, WIDTH, HEIGHT) for w in windows_by_duration(backlog, 0, WINDOW_US, lookback_windows=lookback)
    ]
    return step_seconds(model, frames, [ring_boxes(targets, frame.t_us) for frame in frames])


def warmed_up(steps: Steps) -> Iterator[float]:
    run = steps()
    list(islice(run, WARM_UP_STEPS))
    return run


def report(title: str, steps: Steps) -> None:
    ms = 1000 * np.array(list(warmed_up(steps)))
    print(f"{title}: mean {ms.mean():.2f} ms, median {np.median(ms):.2f}, p99 {np.percentile(ms, 99):.2f}", flush=True)


def host_breakdown(run: Iterator[float]) -> None:
    """The profiler makes Python about twice as slow. Waits for the GPU count under `cpu` and `synchronize`."""
    with cProfile.Profile() as profile:
        list(islice(run, PROFILED_STEPS))
    functions = pstats.Stats(profile).stats.items()  # type: ignore[attr-defined]
    for (file, _, name), (calls, _, own_s, *_) in sorted(functions, key=lambda pair: -pair[1][2])[:LINES]:
        print(f"  host {1e6 * own_s / PROFILED_STEPS:6.0f} µs {calls / PROFILED_STEPS:6.1f}× {Path(file).stem} {name}")


def kernel_breakdown(run: Iterator[float]) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        list(islice(run, PROFILED_STEPS))
    kernels = [(one.self_device_time_total, one.count, one.key) for one in profile.key_averages()]
    kernels = sorted((kernel for kernel in kernels if kernel[0]), reverse=True)
    total = sum(kernel[0] for kernel in kernels), sum(kernel[1] for kernel in kernels), "all kernels and copies"
    for us, calls, name in (total, *kernels[:LINES]):
        name = name.replace("at::native::", "").replace("(anonymous namespace)::", "").removeprefix("void ")
        print(f"  GPU  {us / PROFILED_STEPS:6.0f} µs {calls / PROFILED_STEPS:6.1f}× {name[:110]}")


def main() -> None:
    warnings.filterwarnings("error", "The fast path")
    device = choose_device("cuda")
    mambaevt, sttrack = (
        prepare_model(random_weights(spec), device, usual_back_end(device), half_dtype(device))
        for spec in (MambaEVTSpec(), STTrackSpec())
    )
    default, small_sttrack = (load_model(ModelChoice(name), "cuda") for name in ("mambaevt", "sttrack"))
    with_targets: dict[str, Steps] = {
        "full-size MambaEVT (target 4 ms)": partial(step_seconds, mambaevt),
        "full-size STTrack (target 8 ms)": partial(step_seconds, sttrack),
        f"default model, {TARGETS} targets, locate and update (target 2 ms)": partial(many_steps, default, TARGETS),
    }
    others: dict[str, Steps] = {
        f"default model, {TARGETS} targets, the engine's whole row": partial(row_seconds, default, TARGETS),
        "default model, 1 target, locate and update": partial(many_steps, default, 1),
        f"bundled STTrack, {TARGETS} targets, locate and update": partial(many_steps, small_sttrack, TARGETS),
    }
    for steps in (with_targets | others).values():
        warmed_up(steps)
    sys.stdin.read()
    print(hardware(device), default.runner, sep="\n")
    for title, steps in (with_targets | others).items():
        report(title, steps)
    # Last, because the GPU's profiler slows every later launch.
    for breakdown in (host_breakdown, kernel_breakdown):
        for title, steps in with_targets.items():
            print(title, "for each step:")
            breakdown(warmed_up(steps))


if __name__ == "__main__":
    with threads(1):
        main()
