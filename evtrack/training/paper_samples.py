"""Training samples as the two papers' code draws them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.events import Image
from evtrack.trackers.crops import SEARCH_FACTOR, cut
from evtrack.trackers.specs import Spec
from evtrack.training.clips import Clip
from evtrack.training.samples import Sample, cut_template, scatter

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class PapersSampler:
    dynamic_templates: int
    searches: int
    gap_frames: int | None = None
    """If set, dynamic templates come from this many frames before the first, and searches from as many after it."""
    grey_share: float = 0

    def batch(self, rng: Generator, clips: Iterable[tuple[Clip, int]], spec: Spec) -> list[Sample]:
        return [self._augmented(rng, self.plain(rng, clip, target, spec)) for clip, target in clips]

    def plain(self, rng: Generator, clip: Clip, target: int, spec: Spec) -> Sample:
        shots = [shot for run in clip for shot in run]
        visible = np.flatnonzero([shot.active[target] for shot in shots])
        first = rng.choice(visible)
        earlier, later = (self._near(visible, first, side) for side in (-1, 1))
        is_repeated = self.gap_frames is not None or len(earlier) < self.dynamic_templates
        chosen = [shots[index] for index in (first, *rng.choice(earlier, self.dynamic_templates, is_repeated))]
        searched = [shots[index] for index in rng.choice(later, self.searches)]
        crops = [
            cut(shot.frame, scatter(rng, shot.boxes[target]), SEARCH_FACTOR, spec.network.search_px, spec.crop)
            for shot in searched
        ]
        boxes = np.array([crop.to_fractions(shot.boxes[target]) for crop, shot in zip(crops, searched, strict=True)])
        # The released labels lie half a pixel up and left, and the released weights have learnt that.
        boxes[:, :2] -= 0.5 / spec.network.search_px
        templates = np.stack([cut_template(shot, shot.boxes[target], spec) for shot in chosen])
        return Sample(templates, np.stack([c.pixels for c in crops]), boxes.astype("f4"), np.ones(len(crops), bool))

    def _near(self, visible: NDArray[np.intp], first: int, side: int) -> NDArray[np.intp]:
        if self.gap_frames is None:
            return visible
        distances = side * (visible - first)
        near = visible[(distances > 0) & (distances <= self.gap_frames)]
        return near if len(near) else np.array([first])

    def _augmented(self, rng: Generator, sample: Sample) -> Sample:
        """The papers also flip the whole sample, which changes nothing when each crop is flipped by itself."""
        is_grey = rng.random() < self.grey_share

        def altered(crop: Image, is_flipped: bool) -> Image:
            pixels = (crop @ LUMA)[..., None].repeat(3, axis=-1) if is_grey else crop
            return (pixels[:, :: -1 if is_flipped else 1] * np.float32(rng.uniform(0.8, 1.2))).clip(0, 255).astype("u1")

        flips, boxes = rng.random(len(sample.searches)) < 0.5, sample.boxes.copy()
        boxes[flips, 0] = 1 - 1 / sample.searches.shape[2] - boxes[flips, 0]
        templates = [altered(crop, rng.random() < 0.5) for crop in sample.templates]
        return Sample(np.stack(templates), np.stack(list(map(altered, sample.searches, flips))), boxes, sample.present)
