"""What the compact models add round the papers' token stack: explicit matching, and a stride-8 output.

A small network trained for hours, not days, otherwise learns to ignore its template and follow the loudest blob.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.nn.head import conv_unit, tokens_to_map

KEY_WIDTH = 32


class TemplateMatching(nn.Module):
    """Cosine similarity of every search position with every template position and memory token."""

    def __init__(self, width: int, detail_width: int, template_cells: int, memory_tokens: int) -> None:
        """`template_cells` is the template's side at stride 8; its outer ring is background and is left out."""
        super().__init__()
        self.key = nn.Conv2d(detail_width, KEY_WIDTH, 1)
        self.memory_key = nn.Linear(width, KEY_WIDTH)
        self.gather = conv_unit((template_cells - 2) ** 2 + memory_tokens, detail_width // 2)
        self.to_tokens = nn.Conv2d(detail_width // 2, width, 3, 2, 1)

    def forward(self, template_detail: Tensor, memory: Tensor, search_detail: Tensor) -> tuple[Tensor, Tensor]:
        """The evidence as a (batch, detail width / 2, cells, cells) map, and as search tokens."""
        template_keys = self.key(template_detail[:, :, 1:-1, 1:-1]).flatten(2).transpose(1, 2)
        keys = F.normalize(torch.cat([template_keys, self.memory_key(memory)], dim=1), dim=-1)
        queries = F.normalize(self.key(search_detail).flatten(2).transpose(1, 2), dim=-1)
        evidence = self.gather(tokens_to_map(queries @ keys.transpose(1, 2)))
        return evidence, self.to_tokens(evidence).flatten(2).transpose(1, 2)


class DetailNeck(nn.Module):
    """Doubles the resolution of the search tokens and joins them with the stride-8 maps."""

    def __init__(self, width: int, detail_width: int, outputs: int) -> None:
        super().__init__()
        self.upsample = nn.ConvTranspose2d(width, outputs, 2, 2)
        self.from_detail = nn.Conv2d(detail_width, outputs, 1)
        self.from_evidence = nn.Conv2d(detail_width // 2, outputs, 1)
        self.blend = nn.Sequential(nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), conv_unit(outputs, outputs))

    def forward(self, tokens: Tensor, detail: Tensor, evidence: Tensor) -> Tensor:
        """(batch, outputs, cells, cells)."""
        return self.blend(self.upsample(tokens) + self.from_detail(detail) + self.from_evidence(evidence))
