"""Training samples: templates and search regions cut from a clip, with a tracker's kinds of error."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.trackers.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, cut
from evtrack.trackers.specs import Spec
from evtrack.training.clips import Clip, Shot

# How often the search region is placed as the papers do, anywhere round the target. Only then is the template the
# sole clue; otherwise it sits on the previous box, as in tracking.
SCATTERED_SHARE = 0.4
ELSEWHERE_SHARE = 0.03
MISTAKEN_TEMPLATE_SHARE = 0.06


class Sample(NamedTuple):
    """Stacked along a new first axis, samples form a batch."""

    templates: Image
    """(1 + dynamic templates, side, side, channels); the operator's comes first."""
    searches: Image
    """(searches, side, side, channels)."""
    boxes: NDArray[np.float32]
    """(searches, 4): centre and size as fractions of the search crop."""
    present: NDArray[np.bool_]
    """(searches,)."""


class Sampler(Protocol):
    def batch(self, rng: Generator, clips: Iterable[tuple[Clip, int]], spec: Spec) -> list[Sample]:
        """One augmented sample for each clip and target, all of one shape."""

    def plain(self, rng: Generator, clip: Clip, target: int, spec: Spec) -> Sample:
        """For validation: the search regions are placed with the papers' jitter, and nothing is augmented."""


@dataclass(frozen=True)
class TrackingSampler:
    """Ours."""

    dynamic_template_odds: tuple[float, ...]
    """For one, two, three ... templates besides the first."""
    searches: int
    """Per sample. They share its templates, which would otherwise be half of the work."""
    ordered: bool
    stranger_share: float

    def batch(self, rng: Generator, clips: Iterable[tuple[Clip, int]], spec: Spec) -> list[Sample]:
        odds = self.dynamic_template_odds
        shape = 1 + int(rng.choice(len(odds), p=odds)), self.searches, self.ordered
        # Strangers come from the same kind of source, or the mere presence of camera frames would give them away.
        by_kind: dict[tuple[bool, bool], list[Sample]] = defaultdict(list)
        for clip, target in clips:
            sample = turned(rng, draw_sample(rng, clip, target, spec, *shape))
            by_kind[clip[0][0].has_camera, len(clip) > 1].append(sample)
        # A recorded clip, which is one run, may show the very same target as the next, so it gets no stranger.
        return [
            with_stranger(sample, group[index - 1])
            if is_simulated and len(group) > 1 and rng.random() < self.stranger_share
            else sample
            for (_, is_simulated), group in by_kind.items()
            for index, sample in enumerate(group)
        ]

    def plain(self, rng: Generator, clip: Clip, target: int, spec: Spec) -> Sample:
        templates = min(3, len(self.dynamic_template_odds))
        return draw_sample(rng, clip, target, spec, templates, self.searches, self.ordered, scattered_share=1)


def followable(clip: Clip) -> NDArray[np.intp]:
    """The objects that an operator could have boxed at some point, and that show up again."""
    return np.flatnonzero(np.sum([shot.active for run in clip for shot in run], axis=0) >= 3)


def jitter(rng: Generator, box: Box, shift: float, scale: float) -> Box:
    """Normal errors: `shift` in extents, `scale` in log size."""
    x, y = box.centre + rng.normal(0, shift * box.extent_px, 2)
    w, h = np.array([box.w, box.h]) * np.exp(rng.normal(0, scale) + rng.normal(0, 0.7 * scale, 2))
    return Box.around(x, y, w, h)


def scatter(rng: Generator, box: Box) -> Box:
    """The papers' search jitter."""
    w, h = np.array([box.w, box.h]) * np.exp(rng.normal(0, 0.25, 2))
    x, y = box.centre + 3 * np.sqrt(w * h) * rng.uniform(-0.5, 0.5, 2)
    return Box.around(x, y, w, h)


def with_margin(rng: Generator, clip: Clip, target: int) -> Clip:
    """The clip as one operator would box it: a little loosely, and by the same share throughout."""
    across, down = np.exp(rng.normal(0.05, 0.06) + rng.normal(0, 0.04, 2))

    def loosened(shot: Shot) -> Shot:
        box, boxes = shot.boxes[target], list(shot.boxes)
        boxes[target] = Box.around(*box.centre, box.w * across, box.h * down)
        return replace(shot, boxes=boxes)

    return [[loosened(shot) for shot in run] for run in clip]


def draw_sample(
    rng: Generator,
    clip: Clip,
    target: int,
    spec: Spec,
    dynamic_templates: int,
    searches: int,
    ordered: bool,
    scattered_share: float = SCATTERED_SHARE,
) -> Sample:
    """`target` is one of `followable(clip)`. If `ordered`, the searches are consecutive windows."""
    if ordered:
        run = clip[rng.integers(len(clip))]
        # A simulated run's last windows are the only ones with their full history.
        last = len(run) - int(rng.integers(len(run) - searches) * (rng.integers(2) or len(clip) == 1))
        chosen = list(pairwise(run[last - searches - 1 : last]))
    else:
        pairs = [pair for run in clip for pair in pairwise(run) if pair[0].present[target] or pair[1].present[target]]
        chosen = [pairs[index] for index in rng.choice(len(pairs), searches, replace=len(pairs) < searches)]
    # A template cut from the very window that is searched could be matched by its noise.
    shots = [shot for run in clip for shot in run if shot.active[target]]
    shots = [shot for shot in shots if all(shot is not searched for _, searched in chosen)] or shots
    first = shots[rng.integers(len(shots))]
    templates = [cut_template(first, jitter(rng, first.boxes[target], 0.02, 0.03), spec)]
    for index in np.sort(rng.integers(len(shots), size=dynamic_templates)):
        box = shots[index].boxes[target]
        box = scatter(rng, box) if rng.random() < MISTAKEN_TEMPLATE_SHARE else jitter(rng, box, 0.06, 0.07)
        templates.append(templates[0] if rng.random() < 0.15 else cut_template(shots[index], box, spec))
    crops, boxes, present = [], [], []
    for before, shot in chosen:
        prior = _prior(rng, before, shot, target, scattered_share)
        crop = cut(shot.frame, prior, SEARCH_FACTOR, spec.network.search_px, spec.crop)
        box = crop.to_fractions(shot.boxes[target] if shot.present[target] else prior)
        crops.append(crop.pixels)
        boxes.append(box)
        present.append(shot.present[target] and min(box[:2]) > 0 and max(box[:2]) < 1)
    return Sample(np.stack(templates), np.stack(crops), np.array(boxes, np.float32), np.array(present))


def cut_template(shot: Shot, box: Box, spec: Spec) -> Image:
    return cut(shot.frame, box, TEMPLATE_FACTOR, spec.network.template_px, spec.crop).pixels


def _prior(rng: Generator, before: Shot, shot: Shot, target: int, scattered_share: float) -> Box:
    """Where the tracker believes the target to be."""
    box = (before if before.present[target] else shot).boxes[target]
    chance = rng.random()
    if shot.active[target] and chance < scattered_share:
        return scatter(rng, shot.boxes[target])
    if chance > 1 - ELSEWHERE_SHARE:
        return jitter(rng, box, 2.5, 0.2)
    roughness = rng.uniform(0.3, 1.7)
    return jitter(rng, box, 0.13 * roughness, 0.11 * roughness)


def with_stranger(sample: Sample, other: Sample) -> Sample:
    """The sample with its last search region taken from another scene, where its target is not to be found.

    Without these, a high score would mean that something is there, not that the target is.
    """
    searches, present = sample.searches.copy(), sample.present.copy()
    searches[-1], present[-1] = other.searches[-1], False
    return sample._replace(searches=searches, present=present)


def turned(rng: Generator, sample: Sample) -> Sample:
    """The sample under one of the square's eight symmetries."""
    templates, searches, boxes = sample.templates, sample.searches, sample.boxes.copy()
    # Moving whole pixels is several times faster than moving their bytes.
    pixel = np.dtype(f"V{templates.shape[-1]}")
    templates, searches = templates.view(pixel), searches.view(pixel)
    for axis, column in ((2, 0), (1, 1)):
        if rng.random() < 0.5:
            templates, searches = np.flip(templates, axis), np.flip(searches, axis)
            boxes[:, column] = 1 - boxes[:, column]
    if rng.random() < 0.5:
        templates, searches, boxes = templates.swapaxes(1, 2), searches.swapaxes(1, 2), boxes[:, [1, 0, 3, 2]]
    return Sample(templates.copy().view(np.uint8), searches.copy().view(np.uint8), boxes, sample.present)
