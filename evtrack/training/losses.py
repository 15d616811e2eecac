"""The papers' loss: focal on the score map, plus 5·L1 and 2·(1 − GIoU) on the box."""

import torch
from torch import Tensor

from evtrack.nn.head import Maps

L1_WEIGHT = 5
GIOU_WEIGHT = 2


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


def papers_loss(maps: Maps, boxes: Tensor, present: Tensor) -> Tensor:
    """boxes: (batch, 4) centre and size as crop fractions; present: (batch,) bool, all true in the papers' samples."""
    predicted, truth = corners(peak_boxes(maps)), corners(boxes).clamp(0, 1)
    _, giou = iou_and_giou(predicted, truth)
    box_loss = L1_WEIGHT * (predicted - truth).abs().mean() + GIOU_WEIGHT * (1 - giou).mean()
    return focal_loss(maps.score, heat_map(boxes, maps.score.shape[-1])) + box_loss


def tracking_loss(maps: Maps, boxes: Tensor, present: Tensor) -> Tensor:
    """As `papers_loss`, but the box is read at the true cell and its neighbours, weighted by the heat map.

    The predicted peak would tell a network that starts from nothing, nothing.
    """
    heat = heat_map(boxes, maps.score.shape[-1]) * present[:, None, None]
    predicted, truth = corners(maps.boxes()), corners(boxes)[:, :, None, None]
    _, giou = iou_and_giou(predicted, truth)
    per_cell = L1_WEIGHT * (predicted - truth).abs().mean(1) + GIOU_WEIGHT * (1 - giou)
    votes = heat / heat.sum((1, 2), keepdim=True).clamp(min=1)
    return focal_loss(maps.score, heat) + (votes * per_cell).sum() / present.sum().clamp(min=1)
