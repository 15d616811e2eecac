"""Bidirectional Vision Mamba blocks. Parameter names are those of the released MambaEVT checkpoint."""

import math

import torch
from torch import Tensor, nn

from evtrack.nn.initial import initial
from evtrack.nn.reference import ScanInputs
from evtrack.nn.scan import conv_silu, scan_pair

CONV_TAPS = 4
RMS_EPSILON = 1e-5


def initial_a_log(channels: int, states: int) -> nn.Parameter:
    """State n of every channel decays at rate n + 1."""
    return initial((channels, states), lambda: torch.arange(1.0, states + 1).log().repeat(channels, 1))


def step_projection(rank: int, channels: int) -> nn.Linear:
    """The map to Δ, biased so that Δ starts log-uniform in [0.001, 0.1]."""
    projection = nn.Linear(rank, channels)
    log_delta = torch.empty(channels).uniform_(math.log(1e-3), math.log(1e-1))
    projection.bias = initial((channels,), lambda: log_delta.exp().expm1().log())
    return projection


class BidirectionalMixer(nn.Module):
    """Two selective scans over the same tokens, one from each end, averaged and gated."""

    def __init__(self, width: int, channels: int, states: int) -> None:
        super().__init__()
        rank = math.ceil(width / 16)
        self.split_sizes = [rank, states, states]
        self.in_proj = nn.Linear(width, 2 * channels, bias=False)
        self.conv1d, self.conv1d_b = (nn.Conv1d(channels, channels, CONV_TAPS, groups=channels) for _ in range(2))
        self.x_proj, self.x_proj_b = (nn.Linear(channels, rank + 2 * states, bias=False) for _ in range(2))
        self.dt_proj, self.dt_proj_b = (step_projection(rank, channels) for _ in range(2))
        self.A_log, self.A_b_log = (initial_a_log(channels, states) for _ in range(2))
        self.D, self.D_b = (nn.Parameter(torch.ones(channels)) for _ in range(2))
        self.out_proj = nn.Linear(channels, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, length, width) to the same."""
        a, gate = self.in_proj(tokens).chunk(2, dim=-1)
        # Mirrored taps and a reversed scan equal reversing the tokens, without the two copies.
        u = conv_silu(a, self.conv1d, lookback=CONV_TAPS - 1)
        u_b = conv_silu(a, self.conv1d_b, lookback=0, mirrored=True)
        low_rank, B, C = self.x_proj(u).split(self.split_sizes, dim=-1)
        low_rank_b, B_b, C_b = self.x_proj_b(u_b).split(self.split_sizes, dim=-1)
        forwards = ScanInputs(u, self.dt_proj(low_rank), self.A_log, B, C, self.D)
        backwards = ScanInputs(u_b, self.dt_proj_b(low_rank_b), self.A_b_log, B_b, C_b, self.D_b, reverse=True)
        return self.out_proj(torch.add(*scan_pair(forwards, backwards, gate))) / 2


class VimBlock(nn.Module):
    def __init__(self, width: int, channels: int, states: int) -> None:
        super().__init__()
        self.mixer = BidirectionalMixer(width, channels, states)
        self.norm = nn.RMSNorm(width, eps=RMS_EPSILON)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, length, width) to the same."""
        return tokens + self.mixer(self.norm(tokens))


class VimStack(nn.Module):
    def __init__(self, width: int, channels: int, states: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(VimBlock(width, channels, states) for _ in range(depth))
        self.norm_f = nn.RMSNorm(width, eps=RMS_EPSILON)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, length, width) to the same."""
        # The residual stream keeps the weights' precision under mixed precision.
        tokens = tokens.to(self.norm_f.weight.dtype)
        for layer in self.layers:
            tokens = layer(tokens)
        return self.norm_f(tokens)
