"""A whole Vision Mamba block in one kernel. For inference."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evtrack.nn.cpu.dense import Layer, linear, pack_layer
from evtrack.nn.cpu.fast_math import Floats, as_arrays, kernel, recordable, sigmoid, softplus
from evtrack.nn.cpu.pointwise import normalise
from evtrack.nn.cpu.scan import scan_forward
from evtrack.nn.cpu.token_conv import conv_silu_forward
from evtrack.nn.vim import RMS_EPSILON, VimBlock

Direction = tuple[Floats, Floats, Layer, Layer, Floats, Floats]
"""Taps, their bias, x_proj, dt_proj, A as (states, channels), and D."""


class FusedVimBlock(nn.Module):
    def __init__(self, block: VimBlock) -> None:
        super().__init__()
        mixer = block.mixer

        def direction(suffix: str, a_log: Tensor, D: Tensor) -> tuple[Any, ...]:
            conv, x_proj, dt_proj = (getattr(mixer, name + suffix) for name in ("conv1d", "x_proj", "dt_proj"))
            taps = (conv.weight.flip(-1) if suffix else conv.weight)[:, 0].T
            projections = pack_layer(x_proj.weight), pack_layer(dt_proj.weight, dt_proj.bias)
            return *as_arrays(taps, conv.bias), *projections, *as_arrays(-a_log.exp().T, D)

        to_scans, to_gate = map(pack_layer, mixer.in_proj.weight.chunk(2))
        scans = direction("", mixer.A_log, mixer.D), direction("_b", mixer.A_b_log, mixer.D_b)
        out_proj = pack_layer(mixer.out_proj.weight / 2)
        self.arguments = *as_arrays(block.norm.weight), RMS_EPSILON, to_scans, to_gate, scans, out_proj

    def forward(self, tokens: Tensor) -> Tensor:
        return run_vim_block(tokens, self)


@recordable
def run_vim_block(tokens: Tensor, block: FusedVimBlock) -> Tensor:
    out = np.empty(tokens.shape, np.float32)
    vim_block(out, *as_arrays(tokens), *block.arguments)
    return torch.from_numpy(out)


@kernel
def vim_block(
    out: Floats,
    tokens: Floats,
    norm_weight: Floats,
    epsilon: float,
    to_scans: Layer,
    to_gate: Layer,
    directions: tuple[Direction, Direction],
    out_proj: Layer,
) -> None:
    """(batch, length, width) to the same. The second direction's taps are mirrored, and `out_proj` is halved.

    It is one function of plain loops because every further level of calls adds seconds to the first start.
    """
    batch, length, width = tokens.shape
    rows, channels = batch * length, to_scans[2]
    inputs = tokens.reshape(rows, width)
    normalised = np.empty_like(inputs)
    normalise(normalised, inputs, norm_weight, np.zeros_like(norm_weight), epsilon, np.bool_(False))
    a, gate = linear(normalised, *to_scans).reshape(batch, length, channels), linear(normalised, *to_gate)
    gated, u, scanned = np.zeros((rows, channels), np.float32), np.empty_like(a), np.empty_like(a)
    for row in range(rows):
        for e in range(channels):
            gate[row, e] *= sigmoid(gate[row, e])
    for index in range(2):
        taps, taps_bias, x_proj, dt_proj, A, D = directions[index]
        states, reverse = len(A), index == 1
        conv_silu_forward(u, a, taps, taps_bias, 0 if reverse else len(taps) - 1)
        projected = linear(u.reshape(rows, channels), *x_proj)
        delta = linear(projected, *dt_proj)
        B, C = np.empty((rows, states), np.float32), np.empty((rows, states), np.float32)
        for row in range(rows):
            for e in range(channels):
                delta[row, e] = softplus(delta[row, e])
            for n in range(states):
                B[row, n], C[row, n] = projected[row, n - 2 * states], projected[row, n - states]
        by_state = batch, length, states
        scan_forward(scanned, u, delta.reshape(a.shape), A, B.reshape(by_state), C.reshape(by_state), D, reverse)
        y = scanned.reshape(rows, channels)
        for row in range(rows):
            for e in range(channels):
                gated[row, e] += y[row, e] * gate[row, e]
    update, flat = linear(gated, *out_proj), out.reshape(rows, width)
    for row in range(rows):
        for e in range(width):
            flat[row, e] = inputs[row, e] + update[row, e]
