"""The centre head: where the target is, and how large, for each cell of the search region."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

PROBABILITY_MARGIN = 1e-4


class Maps(NamedTuple):
    score: Tensor
    """(batch, cells, cells): how likely the target's centre is in this cell."""
    size: Tensor
    """(batch, 2, cells, cells): width and height, as fractions of the search crop."""
    offset: Tensor
    """(batch, 2, cells, cells): the centre's x and y from the cell's index, in cells."""

    def boxes(self) -> Tensor:
        """(batch, 4, cells, cells): each cell's centre x, centre y, width and height, as fractions of the crop."""
        cells = self.score.shape[-1]
        index = torch.arange(cells, device=self.score.device)
        grid = torch.stack(torch.meshgrid(index, index, indexing="xy"))
        return torch.cat([(grid + self.offset) / cells, self.size], dim=1)


def conv_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - stride + 1) // 2)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def tokens_to_map(tokens: Tensor) -> Tensor:
    """Row-major (batch, side², width) to (batch, width, side, side)."""
    side = round(tokens.shape[1] ** 0.5)
    return tokens.unflatten(1, (side, side)).permute(0, 3, 1, 2)


class CentreHead(nn.Module):
    """Three convolutional branches, under the names that the released checkpoints give them."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.depth = len(widths) + 1
        for branch, outputs in (("ctr", 1), ("size", 2), ("offset", 2)):
            units = [conv_unit(before, after) for before, after in pairwise((inputs, *widths))]
            for number, layer in enumerate([*units, nn.Conv2d(widths[-1], outputs, 1)], start=1):
                self.add_module(f"conv{number}_{branch}", layer)
        # Start from a rare target that is a quarter of the crop wide, or the first steps only learn that.
        nn.init.constant_(self.get_parameter(f"conv{self.depth}_ctr.bias"), -4.0)
        nn.init.constant_(self.get_parameter(f"conv{self.depth}_size.bias"), -1.1)

    def forward(self, features: Tensor) -> Maps:
        """features: (batch, inputs, cells, cells)."""
        score, size = (
            self._branch(name, features).sigmoid().clamp(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)
            for name in ("ctr", "size")
        )
        return Maps(score[:, 0], size, self._branch("offset", features))

    def _branch(self, name: str, features: Tensor) -> Tensor:
        for number in range(1, self.depth + 1):
            features = self.get_submodule(f"conv{number}_{name}")(features)
        # Under mixed precision a probability near one would round to it, and the focal loss takes log(1 − p).
        return features.float()
