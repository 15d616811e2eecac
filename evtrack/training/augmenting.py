"""Mirrored, turned and brightened samples, and the way back from the network's answer."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from evtrack.events import Image
from evtrack.training.samples import Floats, Sample


class View(NamedTuple):
    """One of the square's eight symmetries, and a gain that stands in for other sensors and larger bins."""

    flips_x: bool
    flips_y: bool
    transposes: bool
    gain: float

    @classmethod
    def random(cls, rng: Generator) -> "View":
        flips_x, flips_y, transposes = (rng.random(3) < 0.5).tolist()
        return cls(flips_x, flips_y, transposes, float(np.exp(rng.normal(0, 0.2))))

    def of(self, sample: Sample) -> Sample:
        templates, searches = self._crops(sample.templates), self._crops(sample.searches)
        boxes, others = (self._transposed(self._flipped(part)) for part in (sample.boxes, sample.others))
        return sample._replace(templates=templates, searches=searches, boxes=boxes, others=others)

    def undo(self, boxes: Floats) -> Floats:
        """(..., 4) centres and sizes in this view, as they are in the sample itself."""
        return self._flipped(self._transposed(boxes))

    def _flipped(self, boxes: Floats) -> Floats:
        return np.where([self.flips_x, self.flips_y, False, False], 1 - boxes, boxes)

    def _transposed(self, boxes: Floats) -> Floats:
        return boxes[..., [1, 0, 3, 2]] if self.transposes else boxes

    def _crops(self, crops: Image) -> Image:
        # Moving whole pixels is several times faster than moving their bytes.
        pixels = crops.view(f"u{crops.shape[-1]}")[:, :: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1]
        turned = (pixels.swapaxes(1, 2) if self.transposes else pixels).copy().view(np.uint8)
        # Every fourth channel is the box's mask.
        levels = np.rint(np.arange(256)[:, None, None] * [self.gain, self.gain, self.gain, 1]).clip(0, 255)
        brightened = cv2.LUT(turned.reshape(len(turned), -1, 4), levels.astype(np.uint8))
        return np.asarray(brightened, np.uint8).reshape(turned.shape)
