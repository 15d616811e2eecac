"""STTrack's encoder: a ViT that both streams share, with background suppression and exchange (BSI) after each layer.

Tokens are (2, batch, length, width) throughout: the camera's stream, then the events'. Each stream's sequence is
[first template, updated template, search region, temporal tokens]. Parameter names are the released checkpoint's.
"""

import math
from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NORM_EPSILON = 1e-6
# It is the sum of two probabilities.
MAX_IMPORTANCE = 2


class Layout(NamedTuple):
    template_cells: int
    """Tokens along a template's side."""
    search_tokens: int
    spared_cells: int = 0
    """The side of the square in the middle of the search region whose tokens are suppressed last."""

    @property
    def search(self) -> slice:
        first = 2 * self.template_cells**2
        return slice(first, first + self.search_tokens)

    def template_centres(self, tokens: Tensor) -> Tensor:
        """Of (..., length, width) tokens, those under the box in both templates: the middle half of each side."""
        side = self.template_cells
        middle = slice(side // 4, side - side // 4)
        return (
            tokens[..., : self.search.start, :].unflatten(-2, (2, side, side))[..., middle, middle, :].flatten(-4, -2)
        )

    def sparing(self, importance: Tensor) -> Tensor:
        """(..., search tokens), raised in the spared square above all the rest."""
        if not self.spared_cells:
            return importance
        margin = (math.isqrt(self.search_tokens) - self.spared_cells) // 2
        square = torch.full((self.spared_cells,) * 2, MAX_IMPORTANCE, dtype=importance.dtype, device=importance.device)
        return importance + F.pad(square, (margin,) * 4).flatten()


def probabilities(queries: Tensor, keys: Tensor) -> Tensor:
    """(..., queries, keys)."""
    return (queries / queries.shape[-1] ** 0.5 @ keys.transpose(-1, -2)).softmax(-1)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The update, and the queries and keys as (2 × batch, heads, length, head width)."""
        q, k, v = self.qkv(tokens.flatten(0, 1)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # On a CPU the fused kernel's backward pass is several times slower than two plain products.
        plain = self.training and tokens.is_cpu
        mixed = probabilities(q, k) @ v if plain else F.scaled_dot_product_attention(q, k, v)
        return self.proj(mixed.transpose(1, 2).reshape(tokens.shape)), q, k


class Block(nn.Module):
    def __init__(self, width: int, heads: int, mlp_width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, NORM_EPSILON) for _ in range(2))
        self.attn = Attention(width, heads)
        layers = OrderedDict(fc1=nn.Linear(width, mlp_width), act=nn.GELU(), fc2=nn.Linear(mlp_width, width))
        self.mlp = nn.Sequential(layers)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The new tokens, and the attention's queries and keys."""
        update, queries, keys = self.attn(self.norm1(tokens))
        tokens = tokens + update
        return tokens + self.mlp(self.norm2(tokens)), queries, keys


def importance(queries: Tensor, keys: Tensor, layout: Layout) -> Tensor:
    """(2 × batch, search tokens): the attention each gets from the templates' centres and the temporal tokens."""

    def attention_from(rows: Tensor) -> Tensor:
        return probabilities(rows, keys)[..., layout.search].float().mean((1, 2))

    return attention_from(layout.template_centres(queries)) + attention_from(queries[:, :, layout.search.stop :])


class Exchange(nn.Module):
    """BSI's adapter: each stream is updated from both, with their background tokens withheld."""

    def __init__(self, width: int, adapter_width: int) -> None:
        super().__init__()
        self.adapter_down = nn.Linear(2 * width, adapter_width)
        self.adapter_mid = nn.Linear(adapter_width, adapter_width)
        self.adapter_up = nn.Linear(adapter_width, width)

    def forward(self, tokens: Tensor, withheld: Tensor) -> Tensor:
        """withheld: (2, batch, length) bool."""
        offered = tokens.masked_fill(withheld[..., None], 0)
        own_then_other = torch.cat([offered, offered.flip(0)], dim=-1)
        return tokens + self.adapter_up(F.gelu(self.adapter_mid(self.adapter_down(own_then_other))))


class BsiEncoder(nn.Module):
    def __init__(
        self, width: int, heads: int, mlp_width: int, adapter_width: int, suppressed_shares: list[float], layout: Layout
    ) -> None:
        """`suppressed_shares` has one entry per layer."""
        super().__init__()
        self.layout = layout
        self.suppressed_counts = [int(share * layout.search_tokens) for share in suppressed_shares]
        self.blocks = nn.ModuleList(Block(width, heads, mlp_width) for _ in suppressed_shares)
        self.BSI = nn.ModuleList(Exchange(width, adapter_width) for _ in suppressed_shares)
        self.norm = nn.LayerNorm(width, NORM_EPSILON)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded tokens, and which search tokens were suppressed: (batch, layers, 2, search tokens) bool."""
        masks = []
        for block, exchange, count in zip(self.blocks, self.BSI, self.suppressed_counts, strict=True):
            tokens, queries, keys = block(tokens)
            withheld = tokens.new_zeros(tokens.shape[:-1], dtype=torch.bool)
            if count:
                ranks = self.layout.sparing(importance(queries.detach(), keys.detach(), self.layout))
                least = ranks.topk(count, largest=False).indices
                withheld.flatten(0, 1).scatter_(1, least + self.layout.search.start, True)
            tokens = exchange(tokens, withheld)
            masks.append(withheld[..., self.layout.search].transpose(0, 1))
        return self.norm(tokens), torch.stack(masks, dim=1)
