"""A small convolutional network that boxes the moving object at a point. `training.box_net` trains it.

It runs in NumPy, since clicks and Detect serve every tracker, and come before any is loaded.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file

from evtrack.boxes import Box
from evtrack.events import Events, count_before
from evtrack.jit import cached_njit
from evtrack.weights import bundled_weights

Floats = NDArray[np.float32]

CROP_CELLS = 49
# A crop shows four spans of time, which end so many lengths from its time. The first is sharp, the last full.
SPAN_ENDS = (1, 2, 4, 8)
# The width and stride of each 3×3 convolution. Those with a stride of 1 are residual.
LAYERS = ((24, 2), (48, 2), (48, 1), (64, 2), (64, 1), (64, 1), (64, 1), (64, 1))
STRIDE_CELLS, OUTPUT_SIDE = 8, 7
# For each output cell: the box's offset and log size in strides, its shift over the first span in extents, and the
# logits of its IoU and of there being an object.
OUTPUTS = 8


class Crop(NamedTuple):
    point: complex
    cell_px: int
    length_us: int
    """Of its first span. Below zero, it looks back in time."""

    @property
    def centre(self) -> complex:
        """Beside its point, so that cells hold whole pixels."""
        half = (1 + 1j) * CROP_CELLS * self.cell_px / 2
        return complex(np.round(self.point - half)) + half


class Estimate(NamedTuple):
    box: Box
    """At the crop's own time."""
    velocity_px_us: complex
    iou: float
    """That the box is expected to have with the object, if there is one."""
    objectness: float
    """The chance that there is one, rather than noise or scenery."""

    @property
    def confidence(self) -> float:
        return self.iou * self.objectness

    def streak(self, length_us: float) -> Box:
        """What it covers from that time on; below zero, up to that time."""
        return self.box.union(self.box.shifted(self.velocity_px_us * length_us))


def draw(events: Events, t_us: int, crop: Crop) -> Floats:
    """(cells, cells, 2 × spans): the events in each cell, by span and polarity."""
    counts = np.zeros((CROP_CELLS, CROP_CELLS, len(SPAN_ENDS), 2), np.float32)
    corner = crop.centre - (1 + 1j) * CROP_CELLS * crop.cell_px / 2
    ends = np.array([count_before(events, t_us + end * crop.length_us) for end in (0, *SPAN_ENDS)])
    _count(events, ends, round(corner.real), round(corner.imag), crop.cell_px, counts)
    # Flicker and dense noise fire every cell alike.
    sample = np.sort(counts[::4, ::4].reshape(-1, *counts.shape[2:]), 0)
    counts = np.maximum(counts - sample[len(sample) // 2], 0)
    # The counts are relative, so that any event rate and cell size look alike.
    counts *= np.count_nonzero(counts > 0) / max(counts.sum(), 1)
    return np.log(counts + 1).reshape(CROP_CELLS, CROP_CELLS, -1)


def estimates(events: Events, t_us: int, crops: Sequence[Crop]) -> list[Estimate]:
    """Of the object at each crop's point, at this time."""
    outputs, found = forward(np.stack([draw(events, t_us, crop) for crop in crops])), []
    for crop, output in zip(crops, outputs[:, OUTPUT_SIDE // 2, OUTPUT_SIDE // 2].astype(float), strict=True):
        stride_px = STRIDE_CELLS * crop.cell_px
        centre = crop.centre + stride_px * complex(*output[:2])
        box = Box.around(centre.real, centre.imag, *(stride_px * np.exp(output[2:4])).tolist())
        velocity_px_us = complex(*output[4:6]) * box.extent_px / crop.length_us
        found.append(Estimate(box, velocity_px_us, *(1 / (1 + np.exp(-output[6:]))).tolist()))
    return found


def forward(crops: Floats) -> Floats:
    """From (crops, cells, cells, 2 × spans) to (crops, side, side, outputs)."""
    *layers, (head, head_bias) = _parameters()
    for (_, stride), (kernel, bias) in zip(LAYERS, layers, strict=True):
        patches = sliding_window_view(np.pad(crops, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))
        patches = patches[:, ::stride, ::stride].transpose(0, 1, 2, 4, 5, 3)
        features = np.maximum(np.tensordot(patches, kernel, 3) + bias, 0)
        crops = crops + features if stride == 1 else features
    return np.asarray(crops @ head[0, 0] + head_bias)


@cache
def _parameters() -> list[tuple[Floats, Floats]]:
    """Each layer's kernel (height, width, inputs, outputs) and bias."""
    stored = {name: array.astype(np.float32) for name, array in load_file(bundled_weights("box_net")).items()}
    return [
        (stored[f"layers.{index}.weight"].transpose(2, 3, 1, 0).copy(), stored[f"layers.{index}.bias"])
        for index in range(len(LAYERS) + 1)
    ]


@cached_njit(nogil=True, _nrt=False)
def _count(events: Events, ends: NDArray[np.intp], left: int, top: int, cell_px: int, counts: Floats) -> None:
    """Adds up the events between each two `ends` in `counts` (cells, cells, spans, 2)."""
    side_px, cell = np.uint64(CROP_CELLS * cell_px), np.uint64(cell_px)
    # Backwards, what got brighter gets darker.
    is_backwards = ends[-1] < ends[0]
    for span in range(len(ends) - 1):
        for index in range(min(ends[span], ends[span + 1]), max(ends[span], ends[span + 1])):
            event = events[index]
            # Unsigned, so that one comparison checks both ends.
            x, y = np.uint64(event["x"] - left), np.uint64(event["y"] - top)
            if x < side_px and y < side_px:
                counts[y // cell, x // cell, span, np.intp(event["on"] != is_backwards)] += 1
