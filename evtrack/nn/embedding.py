"""From uint8 crops to tokens, one for every 16×16 pixels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from evtrack.nn.head import conv_unit

PATCH_PX = 16
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Embedded(NamedTuple):
    tokens: Tensor
    """(batch, (side / 16)², width), row-major."""
    detail: Tensor | None
    """(batch, detail width, side / 8, side / 8), from a convolutional stem."""


class PatchEmbedding(nn.Module):
    """The papers' linear embedding of normalised RGB patches."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(3, width, PATCH_PX, PATCH_PX)

    def forward(
        self, crops: Tensor, mean: tuple[float, ...] = IMAGENET_MEAN, std: tuple[float, ...] = IMAGENET_STD
    ) -> Embedded:
        """crops: (batch, side, side, 3) uint8."""
        # Channel by channel, because a CUDA graph cannot copy new tensors from the host.
        planes = [(plane - m) / s for plane, m, s in zip((crops / 255).unbind(-1), mean, std, strict=True)]
        return Embedded(self.proj(torch.stack(planes, dim=1)).flatten(2).transpose(1, 2), None)


class ConvStem(nn.Module):
    """A few convolutions in place of patches: a small model learns edges far sooner with them."""

    def __init__(self, width: int, detail_width: int) -> None:
        super().__init__()
        self.to_stride_8 = nn.Sequential(
            conv_unit(4, detail_width // 2, kernel=4, stride=4), conv_unit(detail_width // 2, detail_width, stride=2)
        )
        self.refine = conv_unit(detail_width, detail_width)
        self.to_tokens = nn.Sequential(nn.Conv2d(detail_width, width, 3, 2, 1), nn.BatchNorm2d(width))

    def forward(self, crops: Tensor) -> Embedded:
        """crops: (batch, side, side, 4) uint8; three frame channels and the box's mask."""
        detail = self.to_stride_8(crops.permute(0, 3, 1, 2).float().div_(255))
        detail = detail + self.refine(detail)
        return Embedded(self.to_tokens(detail).flatten(2).transpose(1, 2), detail)
