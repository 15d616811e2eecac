"""The papers' loss, and the bundled models', whose scores are calibrated and whose BSI masks are taught."""

import torch
from torch import Tensor
from torch.nn import functional as F

from evtrack.models.base import TrainingOutputs
from evtrack.nn.embedding import PATCH_PX
from evtrack.nn.head import Maps
from evtrack.training.samples import Batch

L1_WEIGHT = 5
GIOU_WEIGHT = 2
SCORE_WEIGHT = 0.5
OTHERS_WEIGHT = 0.25
MASK_WEIGHT = 0.15
# Wide enough that the cell nearest to a centre always gets nine tenths of the score.
PEAK_RADIUS_CELLS = 1.2
# In log attention: how far the target's cells should stand above empty ones, and those above other objects'.
IMPORTANCE_GAP = 2
# The mean level, above the noise, from which a cell counts as full of events.
BUSY_CELL_LEVEL = 10


def heat_map(boxes: Tensor, cells: int) -> Tensor:
    """(batch, 4) centre and size as crop fractions, to (batch, cells, cells) Gaussians of height one."""
    w, h = (boxes[:, 2:] * cells).unbind(1)
    radius = ((0.49 * (w + h) ** 2 + 0.84 * w * h).sqrt() - 0.7 * (w + h)).floor()[:, None, None]
    peak = (boxes[:, :2] * cells).round().clamp(0, cells - 1)
    distance = torch.arange(cells, device=boxes.device) - peak[:, :, None]
    profile = torch.exp(-(distance**2) / (2 * ((2 * radius + 1) / 6) ** 2)) * (distance.abs() <= radius)
    return profile[:, 1, :, None] * profile[:, 0, None, :]


def focal_loss(score: Tensor, heat: Tensor) -> Tensor:
    peaks = heat == 1
    terms = torch.where(peaks, (1 - score) ** 2 * score.log(), (1 - heat) ** 4 * score**2 * (1 - score).log())
    return -terms.sum() / peaks.sum().clamp(min=1)


def corners(boxes: Tensor) -> Tensor:
    """Centre and size to left, top, right, bottom, along dimension 1."""
    centre, size = boxes.chunk(2, dim=1)
    return torch.cat([centre - size / 2, centre + size / 2], dim=1)


def iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Of corner boxes laid along dimension 1."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        w, h = (high - low).clamp(min=0).unbind(1)
        return w * h

    (a_low, a_high), (b_low, b_high) = a.chunk(2, dim=1), b.chunk(2, dim=1)
    overlap = area(torch.maximum(a_low, b_low), torch.minimum(a_high, b_high))
    union = area(a_low, a_high) + area(b_low, b_high) - overlap
    hull = area(torch.minimum(a_low, b_low), torch.maximum(a_high, b_high))
    return overlap / union, overlap / union - (hull - union) / hull


def peak_boxes(maps: Maps) -> Tensor:
    """(batch, 4) centre and size at each score map's highest cell."""
    return maps.boxes().flatten(2).take_along_dim(maps.score.flatten(1).argmax(1)[:, None, None], dim=2)[..., 0]


def papers_loss(outputs: TrainingOutputs, batch: Batch) -> Tensor:
    """Focal loss on the score map, plus 5·L1 and 2·(1 − GIoU) on the box at its peak."""
    maps, boxes = outputs.maps, batch.boxes.flatten(0, 1)
    predicted, truth = corners(peak_boxes(maps)), corners(boxes).clamp(0, 1)
    return focal_loss(maps.score, heat_map(boxes, maps.score.shape[-1])) + _box_losses(predicted, truth)[0].mean()


def tracking_loss(outputs: TrainingOutputs, batch: Batch) -> Tensor:
    """Teaches each cell near the target's centre to score the IoU of its own box, and every other cell to score zero.

    Cross-entropy is a proper scoring rule, so a peak's score comes to be the IoU that its box has on average. Boxes are
    learnt round every object's centre, so that lesser peaks have right boxes too.
    """
    maps, visibility = outputs.maps, batch.visibility.flatten()
    objects = torch.cat([batch.boxes[:, :, None], batch.others], dim=2).flatten(0, 1)
    cells = maps.score.shape[-1]
    across, down = (torch.arange(cells, device=objects.device) - cells * objects[..., :2, None]).square().unbind(2)
    heat = torch.exp(-(((down[..., None] + across[..., None, :]) / PEAK_RADIUS_CELLS**2) ** 2))
    weights = torch.cat([visibility[:, None], OTHERS_WEIGHT * (objects[:, 1:, 2] > 0)], dim=1)
    votes, owners = (heat * (weights / heat.sum((2, 3)).clamp(min=1))[..., None, None]).max(1)
    truth = corners(objects.transpose(1, 2)).take_along_dim(owners.flatten(1)[:, None], dim=2)
    box_losses, iou = _box_losses(corners(maps.boxes()), truth.unflatten(2, (cells, cells)))
    wanted = (visibility[:, None, None] * heat[:, 0] * (owners == 0) * iou.detach()).clamp(0, 1)
    # Written out, because PyTorch's own asserts on the NaN of a diverged run.
    score_losses = -wanted * maps.score.log() - (1 - wanted) * (1 - maps.score).log()
    loss = (SCORE_WEIGHT * score_losses + votes * box_losses).sum() / len(objects)
    return loss if outputs.importance is None else loss + MASK_WEIGHT * mask_loss(outputs.importance, batch)


def mask_loss(importance: Tensor, batch: Batch) -> Tensor:
    """Teaches BSI to rank the target's cells first, empty ones next, and cells with anything else in them last."""
    searches, boxes, visibility = batch.searches.flatten(0, 1), batch.boxes.flatten(0, 1), batch.visibility.flatten()
    # The first of each stream's three channels, which for events spans the window.
    levels = F.avg_pool2d(searches[..., ::4].permute(0, 3, 1, 2).float(), PATCH_PX).flatten(2)
    noise = levels.kthvalue(levels.shape[2] // 4, dim=2, keepdim=True).values
    busy = ((levels - noise) / (BUSY_CELL_LEVEL + noise)).clamp(0, 1).sqrt()
    cells = searches.shape[1] // PATCH_PX
    centres = (torch.arange(cells, device=boxes.device) + 0.5) / cells
    in_x, in_y = ((centres - boxes[:, :2, None]).abs() < (boxes[:, 2:, None] + 1 / cells) / 2).unbind(1)
    on_target = (in_y[:, :, None] & in_x[:, None, :]).flatten(1)[:, None]
    errors = (importance + 1e-9).log() - IMPORTANCE_GAP * torch.where(on_target, 1, -busy)[:, None]
    errors = errors - errors.mean(-1, keepdim=True)
    return (errors.square().mean((1, 2, 3)) * visibility).mean()


def _box_losses(predicted: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The loss and the IoU of corner boxes laid along dimension 1."""
    iou, giou = iou_and_giou(predicted, truth)
    return L1_WEIGHT * (predicted - truth).abs().mean(1) + GIOU_WEIGHT * (1 - giou), iou
