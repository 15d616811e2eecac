"""Launch the Triton scan, and tie its two kernels into autograd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from evtrack.nn.gpu.scan_kernels import scan_backward, scan_forward
from evtrack.nn.gpu.token_conv import evenly_spaced
from evtrack.nn.reference import ScanInputs

# A program is one warp. The backward kernel holds several tiles in registers, so they must be smaller.
TILE_VALUES, LEARNING_TILE_VALUES, MIN_STEPS, WARPS = 2048, 1024, 4, 1
# Enough to occupy a large GPU.
MIN_PROGRAMS = 384
LANE_TENSORS = 6


class Tile(NamedTuple):
    steps: int
    channels: int
    states: int
    stages: int
    """How many chunks are being loaded at once."""


def tile_for(batch: int, channels: int, states: int, is_learning: bool) -> Tile:
    """As many channels to a program as leaves enough programs, because steps within a thread cost least."""
    padded, values = triton.next_power_of_2(states), LEARNING_TILE_VALUES if is_learning else TILE_VALUES
    width = max(1, values // (MIN_STEPS * padded))
    while width * padded > 64 and width > 1 and 2 * batch * triton.cdiv(channels, width) < MIN_PROGRAMS:
        width //= 2
    return Tile(max(2, values // (width * padded)), width, padded, 2 if is_learning else 3)


def scan_pair_triton(first: ScanInputs, second: ScanInputs, gate: Tensor | None) -> tuple[Tensor, Tensor]:
    """See `scan_pair`."""
    tensors = [*first[:-1], *second[:-1]]
    is_learning = torch.is_grad_enabled() and any(part is not None and part.requires_grad for part in (gate, *tensors))
    y = _ScanPair.apply(first.reverse + 2 * second.reverse, is_learning, gate, *tensors)
    return y[0], y[1]


def _laid_out(gate: Tensor | None, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """Both scans and the gate as the kernels read them, and their strides."""

    def alike(*parts: Tensor) -> list[Tensor]:
        spaced = [evenly_spaced(part) for part in parts]
        return spaced if len({part.stride(1) for part in spaced}) == 1 else [part.contiguous() for part in parts]

    u, logit, a_log, B, C, D = (tensors[index::LANE_TENSORS] for index in range(LANE_TENSORS))
    u, logit, both = alike(*u), alike(*logit), alike(*B, *C)
    first, second = ((u[i], logit[i], a_log[i].contiguous(), both[i], both[2 + i], D[i].contiguous()) for i in (0, 1))
    gate = None if gate is None else evenly_spaced(gate)
    return (first, second, gate), (
        u[0].stride(1),
        logit[0].stride(1),
        both[0].stride(1),
        0 if gate is None else gate.stride(1),
    )


def _launch(
    kernel: Any, tile: Tile, reversed_scans: int, gate: Tensor | None, tensors: Sequence[Tensor], *buffers: Any
) -> None:
    (batch, length, channels), states = tensors[0].shape, tensors[2].shape[1]
    inputs, strides = _laid_out(gate, tensors)
    grid = batch, triton.cdiv(channels, tile.channels), 2
    kernel[grid](*inputs, *buffers, length, channels, states, strides, reversed_scans, *tile, num_warps=WARPS)


class _ScanPair(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, reversed_scans: int, is_learning: bool, gate: Tensor | None, *tensors: Tensor) -> Tensor:
        u, a_log = tensors[0], tensors[2]
        y, starts = u.new_empty(2, *u.shape), None
        tile = tile_for(len(u), len(a_log), a_log.shape[1], is_learning)
        if is_learning:
            chunks = triton.cdiv(u.shape[1], tile.steps)
            starts = u.new_empty(2, len(u), chunks, *a_log.T.shape, dtype=torch.float32)
            ctx.save_for_backward(starts, gate, *tensors)
            ctx.tile, ctx.reversed_scans = tile, reversed_scans
        _launch(scan_forward, tile, reversed_scans, gate, tensors, y, starts)
        return y

    @staticmethod
    def backward(ctx: Any, *dy: Tensor) -> tuple[Tensor | None, ...]:
        starts, gate, *tensors = ctx.saved_tensors
        u, _, a_log, B, _, D = tensors[:LANE_TENSORS]
        shapes = u.shape, u.shape, (len(u), *a_log.shape), B.shape, B.shape, (len(u), *D.shape)
        du, dlogit, da_log, dB, dC, dD = gradients = tuple(starts.new_zeros(2, *shape) for shape in shapes)
        dgate = None if gate is None else torch.empty_like(du)
        _launch(
            scan_backward, ctx.tile, ctx.reversed_scans, gate, tensors, dy[0].contiguous(), starts, gradients, dgate
        )
        summed = du, dlogit, da_log.sum(1), dB, dC, dD.sum(1)
        return None, None, None if dgate is None else dgate.sum(0), *(part[i] for i in (0, 1) for part in summed)
