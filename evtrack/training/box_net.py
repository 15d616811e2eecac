"""Trains the network that boxes objects for clicks and Detect: `python -m evtrack.training.box_net OUT.safetensors`."""

import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss
from torch.nn.utils import fuse_conv_bn_eval

from evtrack.boxes import Box
from evtrack.events import Events, join_events
from evtrack.files import write_file
from evtrack.nn.devices import has_fast_bfloat16
from evtrack.simulator.motion import log_uniform
from evtrack.simulator.random_scenes import random_scene
from evtrack.simulator.sensor import Sensor, SensorTraits
from evtrack.simulator.truth import true_boxes, visibility
from evtrack.tracking.box_net import LAYERS, OUTPUT_SIDE, OUTPUTS, SPAN_ENDS, STRIDE_CELLS, Crop, Floats, draw
from evtrack.training.optimising import MuonMethod

SCENES, STEPS, BATCH, RATE = 5000, 5000, 128, 0.004
SCENE_STEPS, STEP_US, MAX_OBJECTS = 16, 10_000, 5
# Of the crops: those round any point, rather than one in an object.
ANYWHERE_SHARE = 0.3
# The features are sums of five normalised layers, and would make the head learn too fast.
HEAD_GAIN = 0.25


class BoxNet(nn.Module):
    """`tracking.box_net.forward`, in torch."""

    def __init__(self) -> None:
        super().__init__()
        inputs = [2 * len(SPAN_ENDS), *(width for width, _ in LAYERS)]
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs[index], width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
            for index, (width, stride) in enumerate(LAYERS)
        )
        self.head = nn.Conv2d(inputs[-1], OUTPUTS, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, crops: Tensor) -> Tensor:
        features = crops.permute(0, 3, 1, 2)
        for (_, stride), layer in zip(LAYERS, self.layers, strict=True):
            features = features + layer(features) if stride == 1 else layer(features)
        return torch.permute(self.head(HEAD_GAIN * features), (0, 2, 3, 1))

    def fused(self) -> dict[str, Tensor]:
        """The stored parameters, with the batch norms folded into the convolutions."""
        layers: Any = deepcopy(self.layers).eval()
        hidden = [fuse_conv_bn_eval(convolution, norm) for convolution, norm, _ in layers]
        parameters = nn.ModuleList([*hidden, self.head]).state_dict(prefix="layers.")
        parameters[f"layers.{len(hidden)}.weight"] = HEAD_GAIN * self.head.weight.detach()
        return parameters


class LabelledEvents(NamedTuple):
    events: Events
    traits: SensorTraits
    boxes: Floats
    """(steps + 1, objects, 4): at the edges of the steps."""
    is_present: NDArray[np.bool_]
    """(steps, objects)."""
    counts: NDArray[np.int64]
    """(steps + 1, objects): the events that each has caused by then."""


def simulate(rng: Generator) -> LabelledEvents:
    size_px = log_uniform(rng, 5, 90)
    width, height = (int(max(log_uniform(rng, 80, 200), 2.4 * size_px)) for _ in "wh")
    others = int(rng.integers(min(int(width * height / size_px**2 / 6), MAX_OBJECTS - 1) + 1))
    scene, traits = random_scene(rng, width, height, size_px, SCENE_STEPS, others, 0.1), SensorTraits.random(rng)
    if rng.random() < 0.1:
        traits = replace(traits, fire_probability=log_uniform(rng, 0.04, 0.2), noise_per_px_step=3e-4)
    elif rng.random() < 0.1:
        traits = replace(traits, flicker=traits.threshold * rng.uniform(0.5, 1.5), flicker_steps=log_uniform(rng, 1, 6))
    sensor = Sensor(rng, scene, traits, STEP_US)
    pieces, owners, object_px = zip(*(sensor.expose() for _ in range(SCENE_STEPS)), strict=True)
    events = join_events(pieces)
    if rng.random() < 0.1:
        # Some converted recordings have no polarity.
        events["on"] = rng.random(len(events)) < 0.5
    edges = np.arange(SCENE_STEPS + 1) - traits.lag_steps
    boxes, is_present = true_boxes(scene, scene.boxes(edges, edges), np.stack([object_px[0], *object_px]))
    counts = np.cumsum(
        [np.bincount(one[one >= 0], minlength=scene.object_count) for one in (owners[0][:0], *owners)], 0
    )
    return LabelledEvents(events, traits, boxes, is_present[1:], counts)


def sample(rng: Generator, scene: LabelledEvents) -> tuple[Floats, Floats] | None:
    """A crop at any zoom and speed, and its objects (objects, 3, 2): centre, size and shift, in strides.

    The fainter or the more covered its object is, the more often it gives None.
    """
    length = float(np.clip(np.exp(rng.normal(-0.7, 1.1)), 0.02, 6))
    start = rng.uniform(0.5, max(1.5, SCENE_STEPS - SPAN_ENDS[-1] * length * rng.uniform(0.6, 1)))
    if rng.random() < 0.5:
        start, length = SCENE_STEPS - start, -length
    end = min(max(start + SPAN_ENDS[-1] * length, 0), SCENE_STEPS)
    boxes, later = _at(scene.boxes, start), _at(scene.boxes, start + length)
    counts = abs(_at(scene.counts, end) - _at(scene.counts, start))
    shown = scene.is_present[int(start)] * visibility(boxes, counts, scene.traits, abs(end - start))
    chosen, shows = rng.integers(len(boxes)), shown > 0
    own_box, *others = (Box(*box) for box in np.roll(boxes, -chosen, 0).tolist())
    if rng.random() > 0.15 + shown[chosen] * (1 - max(map(own_box.overlap, others), default=0)):
        return None
    centres, sizes = boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].clip(1)
    shifts = later[:, :2] + later[:, 2:] / 2 - centres
    point = complex(*centres[chosen] + rng.random() * shifts[chosen] + rng.normal(0, 0.18, 2) * sizes[chosen])
    if rng.random() < ANYWHERE_SHARE:
        # Where something fires, which is where Detect asks.
        point = complex(*scene.events[["x", "y"]][rng.integers(len(scene.events))].item()) + complex(
            *rng.normal(0, 8, 2)
        )
    cell_px = max(1, round(float(sizes[chosen].max()) / 22 * np.exp(rng.normal(0, 0.6))))
    crop = Crop(point, cell_px, round(length * STEP_US))
    objects = np.zeros((MAX_OBJECTS, 3, 2), np.float32)
    own = np.stack([centres - [crop.centre.real, crop.centre.imag], sizes, shifts], 1)[shows]
    objects[: len(own)] = own / (STRIDE_CELLS * cell_px)
    return draw(scene.events, round(start * STEP_US), crop), objects


def batches(rng: Generator, scenes: Sequence[LabelledEvents]) -> Iterator[tuple[Tensor, Tensor]]:
    """Drawing a crop costs as much as learning from it, so each is used twice: as it is, and mirrored or turned."""
    earlier: list[Tensor] = []
    scenes = [scene for scene in scenes if len(scene.events)]
    samples = filter(None, (sample(rng, scenes[rng.integers(len(scenes))]) for _ in count()))
    while True:
        fresh = [torch.from_numpy(np.stack(part)) for part in zip(*islice(samples, BATCH // 2), strict=True)]
        (crops, objects), earlier, axis = earlier or fresh, fresh, int(rng.integers(2))
        crops, objects = crops.flip(2 - axis), objects.clone()
        objects[:, :, ::2, axis] *= -1
        if rng.random() < 0.5:
            crops, objects = crops.transpose(1, 2), objects.flip(-1)
        yield torch.cat([fresh[0], crops]), torch.cat([fresh[1], objects])


def _at(table: NDArray[np.number], step: float) -> NDArray[Any]:
    step = min(max(step, 0), SCENE_STEPS - 1e-6)
    return np.asarray(table[int(step)] + step % 1 * (table[int(step) + 1] - table[int(step)]))


def loss_of(outputs: Tensor, objects: Tensor) -> Tensor:
    """Each output cell answers for the object in whose streak it lies most centrally, if any."""
    places = torch.arange(OUTPUT_SIDE) - OUTPUT_SIDE // 2
    cells, outputs = torch.cartesian_prod(places, places).flip(1), outputs.flatten(1, 2)
    centres, sizes, shifts = objects[:, None].unbind(-2)
    distances = ((cells[:, None] - centres - shifts / 2).abs() / (sizes + shifts.abs() + 1e-6) * 2).amax(-1)
    distance, nearest = distances.masked_fill(sizes[..., 0] == 0, torch.inf).min(-1)
    # Only the middle cell is ever read. The others teach the same thing, with less in view.
    weights = torch.where(cells.abs().amax(1) == 0, 4, 1 / cells.abs().amax(1) ** 2).expand_as(distance)
    is_inside, is_clear = distance < 1.05, (distance < 0.8) | (distance > 1.2)
    objectness = binary_cross_entropy_with_logits(outputs[..., 7], is_inside.float(), weights * is_clear)

    samples, within = is_inside.nonzero(as_tuple=True)
    centre, size, shift = objects[samples, nearest[is_inside]].unbind(-2)
    offset, log_size, way, iou_logit, _ = outputs[is_inside].split([2, 2, 2, 1, 1], -1)
    error, own_size = (cells[within] + offset - centre).abs(), log_size.exp()
    shared = torch.minimum((own_size + size) / 2 - error, torch.minimum(own_size, size)).clamp(min=0).prod(-1)
    iou = shared / (own_size.prod(-1) + size.prod(-1) - shared)
    losses = (
        2 * (1 - iou)
        + 0.3 * (error / size + (log_size - size.log()).abs()).sum(-1)
        + smooth_l1_loss(way, (shift / size.prod(-1, True).sqrt()).clamp(-2, 2), reduction="none", beta=0.05).sum(-1)
        + 2 * binary_cross_entropy_with_logits(iou_logit[:, 0], iou.detach(), reduction="none")
    )
    weights = weights[is_inside] * (1.3 - distance[is_inside])
    return 6 * objectness + (weights * losses).sum() / weights.sum()


def train(rng: Generator, network: BoxNet, scenes: Sequence[LabelledEvents], steps: int) -> Iterator[float]:
    """Yields each step's loss."""
    method = MuonMethod()
    optimisers = method.optimisers(network)
    for step, (crops, objects) in enumerate(islice(batches(rng, scenes), steps)):
        with torch.autocast("cpu", enabled=has_fast_bfloat16(crops.device)):
            outputs = network(crops)
        network.zero_grad()
        (loss := loss_of(outputs.float(), objects)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), method.largest_gradient_norm)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = RATE * method.rate_share(step, steps)
            optimiser.step()
        yield loss.item()


def write(network: BoxNet, path: Path) -> None:
    write_file(path, save({name: value.half().contiguous() for name, value in network.fused().items()}))


def main(path: Path) -> None:
    torch.manual_seed(0)
    network, scenes = BoxNet(), [simulate(np.random.default_rng([1, seed])) for seed in range(SCENES)]
    for step, loss in enumerate(train(np.random.default_rng(0), network, scenes, STEPS)):
        if step % 100 == 0:
            print(f"step {step}: loss {loss:.2f}", flush=True)
    write(network, path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
