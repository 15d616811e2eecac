"""SR on the simulated suite: the bundled models, each with one part taken away, and the baselines."""

import argparse
import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from evtrack.evaluation.datasets import find_sequences
from evtrack.evaluation.metrics import sequence_curves
from evtrack.evaluation.sequence_results import track_sequence
from evtrack.evaluation.sequences import Sequence
from evtrack.models.loading import load_model
from evtrack.models.opencv import OpenCVTracker, opencv_trackers
from evtrack.models.specs import Model
from evtrack.representations.frames import MultiScale, Picture
from evtrack.representations.observation import Observation
from evtrack.settings import ModelChoice
from evtrack.tracking.protocol import Tracker

NEVER = 10**9


class Variant(NamedTuple):
    tracker: Tracker
    raw: bool = True
    window_scale: float = 1


def deprived(model: Model, alter: Callable[[Observation], Observation]) -> Model:
    """The model, seeing each frame only after `alter`."""
    altered = copy.copy(model)
    altered._crops = lambda frames, *rest: model._crops([alter(frame) for frame in frames], *rest)  # type: ignore[method-assign]
    return altered


def ours(mambaevt: str | None, sttrack: str | None) -> Iterator[tuple[str, Variant]]:
    model = load_model(ModelChoice("mambaevt", mambaevt))
    yield "MambaEVT", Variant(model, raw=False)
    yield "MambaEVT, raw", Variant(model)
    yield "MambaEVT, raw, window ×4", Variant(model, window_scale=4)
    yield "MambaEVT, raw, queue", Variant(load_model(ModelChoice("mambaevt", mambaevt, memory="queue")))
    yield "MambaEVT, raw, no memory", Variant(load_model(ModelChoice("mambaevt", mambaevt, update_interval=NEVER)))
    model = load_model(choice := ModelChoice("sttrack", sttrack))
    yield "STTrack", Variant(model, raw=False)
    yield "STTrack, raw", Variant(model)
    yield "STTrack, raw, events alone", Variant(deprived(model, lambda frame: replace(frame, camera=None)))
    model = load_model(choice)
    model.runner.network.get_submodule("backbone").suppressed_counts = [0] * model.spec.network.depth  # type: ignore[assignment]
    yield "STTrack, raw, no BSI", Variant(model)
    model = load_model(choice)
    model.runner.network.register_forward_pre_hook(lambda _, inputs: (*inputs[:3], torch.zeros_like(inputs[3])))
    yield "STTrack, raw, no temporal tokens", Variant(model)


def baselines(nanotrack: Path | None) -> Iterator[tuple[str, Variant]]:
    for name, tracker in opencv_trackers(nanotrack).items():
        for title, representation in (("picture", Picture()), ("multi-scale frame", MultiScale())):
            if name != "MIL":
                yield f"{name}, {title}", Variant(OpenCVTracker(tracker.create, representation))


def success_rate(sequence: Sequence, variant: Variant) -> float:
    track = track_sequence(sequence, lambda _: variant.tracker, variant.raw, None, variant.window_scale)
    return float(sequence_curves(track.boxes, sequence.truth, "python").success.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="from evtrack simulate --suite 12; seed 0 is for reports, not tuning")
    parser.add_argument("--only", nargs="+", help="these rows")
    parser.add_argument("--nanotrack", type=Path, help="the folder with its weights")
    parser.add_argument("--mambaevt", help="weights in place of the bundled ones")
    parser.add_argument("--sttrack", help="likewise")
    options = parser.parse_args()
    sequences = find_sequences([options.suite])
    groups = np.array([sequence.group.replace("-", " ") for sequence in sequences])
    print("| |", " | ".join(np.unique(groups)), "| mean |")
    for title, variant in (*ours(options.mambaevt, options.sttrack), *baselines(options.nanotrack)):
        if title in (options.only or [title]):
            rates = np.array([success_rate(one, variant) for one in sequences])
            means = *(rates[groups == group].mean() for group in np.unique(groups)), rates.mean()
            print(f"| {title} |", " | ".join(f"{mean:.1f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
