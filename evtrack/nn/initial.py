"""The starting values of parameters."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def initial(shape: tuple[int, ...], values: Callable[[], Tensor]) -> nn.Parameter:
    """A parameter that starts with these values, or has none if the network is being built to load a file into.

    That is done on the meta device, where any arithmetic imports torch's compiler, which takes as long as torch itself.
    """
    empty = torch.empty(shape)
    return nn.Parameter(empty if empty.is_meta else values())


def position_embedding(tokens: int, width: int) -> nn.Parameter:
    return initial((1, tokens, width), lambda: 0.02 * torch.randn(1, tokens, width))
