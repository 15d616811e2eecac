"""STTrack's two Mamba blocks, each of which scans both streams. Parameter names are the released checkpoint's.

Tokens are (2, batch, length, width): the camera's stream, then the events'.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.nn.initial import initial
from evtrack.nn.reference import ScanInputs
from evtrack.nn.scan import conv_silu, scan_pair
from evtrack.nn.vim import initial_a_log, step_projection


def _token_conv(channels: int) -> nn.Conv1d:
    return nn.Conv1d(channels, channels, 3, groups=channels)


def _convolve(tokens: Tensor, convolution: nn.Conv1d) -> Tensor:
    return conv_silu(tokens, convolution, lookback=1)


class ExchangedScan(nn.Module):
    """One scan per stream, each read out with the other stream's C."""

    def __init__(self, rank: int, channels: int, states: int) -> None:
        super().__init__()
        self.split_sizes = [rank, states, states]
        self.x_proj_1, self.x_proj_2 = (nn.Linear(channels, rank + 2 * states, bias=False) for _ in range(2))
        self.dt_proj_1, self.dt_proj_2 = (step_projection(rank, channels) for _ in range(2))
        self.A_log_1, self.A_log_2 = (initial_a_log(channels, states) for _ in range(2))
        self.D_1, self.D_2 = (nn.Parameter(torch.ones(channels)) for _ in range(2))
        self.out_norm_1, self.out_norm_2 = (nn.LayerNorm(channels) for _ in range(2))

    def forward(self, u_1: Tensor, u_2: Tensor) -> tuple[Tensor, Tensor]:
        """Each (batch, length, channels)."""
        low_rank_1, B_1, C_1 = self.x_proj_1(u_1).split(self.split_sizes, dim=-1)
        low_rank_2, B_2, C_2 = self.x_proj_2(u_2).split(self.split_sizes, dim=-1)
        y_1, y_2 = scan_pair(
            ScanInputs(u_1, self.dt_proj_1(low_rank_1), self.A_log_1, B_1, C_2, self.D_1),
            ScanInputs(u_2, self.dt_proj_2(low_rank_2), self.A_log_2, B_2, C_1, self.D_2),
        )
        return self.out_norm_1(y_1), self.out_norm_2(y_2)


class TemporalBlock(nn.Module):
    """One layer of the temporal state generator, in one direction."""

    def __init__(self, width: int, channels: int, states: int) -> None:
        super().__init__()
        self.in_proj, self.in_proj_modalx = (nn.Linear(width, channels, bias=False) for _ in range(2))
        self.conv1d = _token_conv(channels)
        self.CMA_ssm = ExchangedScan(math.ceil(width / 16), channels, states)
        self.out_proj_rgb, self.out_proj_e = (nn.Linear(channels, width, bias=False) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.in_proj(tokens[0]), self.in_proj_modalx(tokens[1])
        y_1, y_2 = self.CMA_ssm(*(_convolve(stream, self.conv1d) for stream in projected))
        return tokens + torch.stack([self.out_proj_rgb(y_1), self.out_proj_e(y_2)])


class Fusion(nn.Module):
    """Scans the two streams end to end, in both directions, and merges them into one."""

    def __init__(self, width: int, channels: int, states: int) -> None:
        super().__init__()
        rank = math.ceil(width / 16)
        self.split_sizes = [rank, states, states]
        self.in_proj, self.in_proj_modalx, self.in_proj_act, self.in_proj_modalx_act = (
            nn.Linear(width, channels, bias=False) for _ in range(4)
        )
        self.conv1d, self.conv1d_modalx = (_token_conv(channels) for _ in range(2))
        steps = [step_projection(rank, channels) for _ in range(2)]
        shape = 2, rank + 2 * states, channels
        self.x_proj_weight = initial(shape, lambda: torch.randn(shape) / math.sqrt(3 * channels))
        self.dt_projs_weight = initial((2, channels, rank), lambda: torch.stack([step.weight for step in steps]))
        self.dt_projs_bias = initial((2, channels), lambda: torch.stack([step.bias for step in steps]))
        self.A_logs = initial_a_log(2 * channels, states)
        self.Ds = nn.Parameter(torch.ones(2 * channels))
        self.out_norm1, self.out_norm2 = (nn.LayerNorm(channels) for _ in range(2))
        self.out_proj = nn.Linear(2 * channels, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, length, width)."""
        first, second = tokens
        halves = _convolve(self.in_proj(first), self.conv1d), _convolve(self.in_proj_modalx(second), self.conv1d_modalx)
        u = torch.cat(halves, dim=1)
        y_first, y_second = torch.add(*scan_pair(self._lane(u, 0), self._lane(u, 1))).chunk(2, dim=1)
        gated = (
            self.out_norm1(y_first) * F.silu(self.in_proj_act(first)),
            self.out_norm2(y_second) * F.silu(self.in_proj_modalx_act(second)),
        )
        return first + second + self.out_proj(torch.cat(gated, dim=-1))

    def _lane(self, u: Tensor, direction: int) -> ScanInputs:
        low_rank, B, C = F.linear(u, self.x_proj_weight[direction]).split(self.split_sizes, dim=-1)
        delta_logit = F.linear(low_rank, self.dt_projs_weight[direction], self.dt_projs_bias[direction])
        a_log, D = self.A_logs.chunk(2)[direction], self.Ds.chunk(2)[direction]
        return ScanInputs(u, delta_logit, a_log, B, C, D, reverse=direction == 1)
