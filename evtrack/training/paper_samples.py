"""Training samples as the two papers' code draws them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.events import Image
from evtrack.models.crops import SEARCH_FACTOR, crop_around
from evtrack.models.specs import Spec
from evtrack.training.clips import Clip
from evtrack.training.samples import Answers, ClipSource, Sample, crop_template, labelled, scatter

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class PapersSampler:
    dynamic_templates: int
    searches: int
    gap_frames: int | None = None
    """If set, dynamic templates come from this many frames before the first, and searches from as many after it."""
    grey_share: float = 0

    def supply(self, clips: ClipSource, spec: Spec, batch: int) -> "PapersSupply":
        return PapersSupply(self, clips, spec, batch)

    def plain(self, rng: Generator, clip: Clip, spec: Spec) -> Sample:
        visible = clip.visible_rows
        first = rng.choice(visible)
        earlier, later = (self._near(visible, first, side) for side in (-1, 1))
        is_repeated = self.gap_frames is not None or len(earlier) < self.dynamic_templates
        chosen = first, *rng.choice(earlier, self.dynamic_templates, is_repeated)
        rows = rng.choice(later, self.searches).tolist()
        crops = [
            crop_around(clip.frame(row), scatter(rng, clip.box(row)), SEARCH_FACTOR, spec.network.search_px, spec.crop)
            for row in rows
        ]
        sample = labelled(clip, [crop_template(clip, row, clip.box(row), spec) for row in chosen], rows, crops)
        # The released labels lie half a pixel up and left, and the released weights have learnt that.
        sample.boxes[:, :2] -= 0.5 / spec.network.search_px
        return sample

    def _near(self, visible: NDArray[np.intp], first: int, side: int) -> NDArray[np.intp]:
        if self.gap_frames is None:
            return visible
        distances = side * (visible - first)
        near = visible[(distances > 0) & (distances <= self.gap_frames)]
        return near if len(near) else np.array([first])

    def augmented(self, rng: Generator, sample: Sample) -> Sample:
        """The papers also flip the whole sample, which changes nothing when each crop is flipped by itself."""
        is_grey = rng.random() < self.grey_share

        def altered(crop: Image, is_flipped: bool) -> Image:
            pixels = (crop @ LUMA)[..., None].repeat(3, axis=-1) if is_grey else crop
            return (pixels[:, :: -1 if is_flipped else 1] * np.float32(rng.uniform(0.8, 1.2))).clip(0, 255).astype("u1")

        flips, boxes = rng.random(len(sample.searches)) < 0.5, sample.boxes.copy()
        boxes[flips, 0] = 1 - 1 / sample.searches.shape[2] - boxes[flips, 0]
        templates = [altered(crop, rng.random() < 0.5) for crop in sample.templates]
        searches = np.stack(list(map(altered, sample.searches, flips)))
        return sample._replace(templates=np.stack(templates), searches=searches, boxes=boxes)


class PapersSupply:
    """Samples that do not depend on the network's answers."""

    def __init__(self, sampler: PapersSampler, clips: ClipSource, spec: Spec, batch: int) -> None:
        self._sampler, self._clips, self._spec, self._batch = sampler, clips, spec, batch

    def draw(self, rng: Generator, step: int) -> list[Sample]:
        samples = (self._sampler.plain(rng, self._clips(rng), self._spec) for _ in range(self._batch))
        return [self._sampler.augmented(rng, sample) for sample in samples]

    def hear(self, step: int, answers: Answers) -> None:
        pass
