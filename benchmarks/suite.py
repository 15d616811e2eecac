"""SR on the simulated suite: the bundled models, each with one part taken away, and the peers."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from evtrack.boxes import Box
from evtrack.evaluation.datasets import find_sequences
from evtrack.evaluation.metrics import sequence_curves
from evtrack.evaluation.sequence_results import Following, follow
from evtrack.models.loading import Model, load_model
from evtrack.models.opencv import Peer, opencv_trackers
from evtrack.pipeline.follower import Follower
from evtrack.representations.frames import MultiScale, Picture
from evtrack.representations.observation import Observation
from evtrack.results import Result
from evtrack.settings import ModelChoice

NEVER = 10**9


@dataclass(frozen=True)
class Variant:
    follower: Callable[[], Following]
    window_scale: float = 1


class Deprived(Follower):
    """Sees each observation only after `alter`."""

    def __init__(self, model: Model, alter: Callable[[Observation], Observation]) -> None:
        super().__init__(model, raw=True)
        self._alter = alter

    def start(self, observation: Observation, box: Box) -> Result:
        return super().start(self._alter(observation), box)

    def step(self, observation: Observation) -> Result:
        return super().step(self._alter(observation))


def ours(mambaevt: str | None, sttrack: str | None) -> Iterator[tuple[str, Variant]]:
    def raw(model: Model, window_scale: float = 1) -> Variant:
        return Variant(partial(Follower, model, raw=True), window_scale)

    model = load_model(ModelChoice("mambaevt", mambaevt))
    yield "MambaEVT, supervised", Variant(partial(Follower, model, raw=False))
    yield "MambaEVT", raw(model)
    yield "MambaEVT, queue", raw(load_model(ModelChoice("mambaevt", mambaevt, memory="queue")))
    yield "MambaEVT, no memory", raw(load_model(ModelChoice("mambaevt", mambaevt, update_interval=NEVER)))
    for scale in (4, 6):
        yield f"MambaEVT, window ×{scale}", raw(model, scale)
    model = load_model(choice := ModelChoice("sttrack", sttrack))
    yield "STTrack, supervised", Variant(partial(Follower, model, raw=False))
    yield "STTrack", raw(model)
    yield "STTrack, events alone", Variant(partial(Deprived, model, lambda seen: replace(seen, camera=None)))

    def without_events(seen: Observation) -> Observation:
        return replace(seen, window=replace(seen.window, pieces=(), history=()))

    yield "STTrack, frames alone", Variant(partial(Deprived, model, without_events))
    model = load_model(choice)
    model.runner.network.get_submodule("backbone").suppressed_counts = [0] * model.spec.network.depth  # type: ignore[assignment]
    yield "STTrack, no BSI suppression", raw(model)
    model = load_model(choice)
    model.runner.network.register_forward_pre_hook(lambda _, inputs: (*inputs[:3], torch.zeros_like(inputs[3])))
    yield "STTrack, temporal tokens zeroed", raw(model)


def peers(nanotrack: Path | None) -> Iterator[tuple[str, Variant]]:
    for name, create in opencv_trackers(nanotrack).items():
        for title, look in (("picture", Picture()), ("multi-scale frame", MultiScale())):
            if name != "MIL":
                yield f"{name}, {title}", Variant(lambda create=create, look=look: Peer(create(), look))  # type: ignore[misc]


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
    for title, variant in (*ours(options.mambaevt, options.sttrack), *peers(options.nanotrack)):
        if title in (options.only or [title]):
            tracks = (follow(one, lambda _: variant.follower(), None, variant.window_scale) for one in sequences)  # noqa: B023
            pairs = zip(tracks, sequences, strict=True)
            rates = np.array([sequence_curves(track.boxes, one.truth, "python").success.mean() for track, one in pairs])
            means = *(rates[groups == group].mean() for group in np.unique(groups)), rates.mean()
            print(f"| {title} |", " | ".join(f"{mean:.1f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
