"""A whole Vision Mamba block in one kernel. For inference."""

import numpy as np

from evtrack.nn.cpu.dense import linear
from evtrack.nn.cpu.fast_math import Floats, kernel, sigmoid, softplus
from evtrack.nn.cpu.scan import scan_forward
from evtrack.nn.cpu.token_conv import conv_silu_forward

# Plain tuples, which Numba takes from Python several times faster than named ones.
Layer = tuple[Floats, Floats, int, float]
"""The fields of `Packed`."""
Direction = tuple[Floats, Floats, Layer, Layer, Floats, Floats]
"""Taps, their bias, x_proj, dt_proj, A as (states, channels), and D."""


@kernel
def rms_normalised(tokens: Floats, weight: Floats, epsilon: float) -> Floats:
    """(rows, width) to the same."""
    out, width = np.empty_like(tokens), tokens.shape[1]
    for row in range(len(tokens)):
        power = np.float32(0)
        for e in range(width):
            power += tokens[row, e] * tokens[row, e]
        scale = np.float32(1 / np.sqrt(power / width + epsilon))
        for e in range(width):
            out[row, e] = tokens[row, e] * scale * weight[e]
    return out


@kernel
def vim_block(
    tokens: Floats,
    norm_weight: Floats,
    epsilon: float,
    to_scans: Layer,
    to_gate: Layer,
    directions: tuple[Direction, Direction],
    out_proj: Layer,
) -> Floats:
    """(batch, length, width) to the same. The second direction's taps are mirrored, and `out_proj` is halved.

    It is one function of plain loops because every further level of calls adds seconds to the first start.
    """
    batch, length, width = tokens.shape
    rows, channels = batch * length, to_scans[2]
    inputs = tokens.reshape(rows, width)
    normalised = rms_normalised(inputs, norm_weight, epsilon)
    a, gate = linear(normalised, *to_scans).reshape(batch, length, channels), linear(normalised, *to_gate)
    gated = np.zeros((rows, channels), np.float32)
    for row in range(rows):
        for e in range(channels):
            gate[row, e] *= sigmoid(gate[row, e])
    for index in range(2):
        taps, taps_bias, x_proj, dt_proj, A, D = directions[index]
        states, reverse = len(A), index == 1
        u = conv_silu_forward(a, taps, taps_bias, 0 if reverse else len(taps) - 1)
        projected = linear(u.reshape(rows, channels), *x_proj)
        delta = linear(projected, *dt_proj)
        B, C = np.empty((rows, states), np.float32), np.empty((rows, states), np.float32)
        for row in range(rows):
            for e in range(channels):
                delta[row, e] = softplus(delta[row, e])
            for n in range(states):
                B[row, n], C[row, n] = projected[row, n - 2 * states], projected[row, n - states]
        by_state = batch, length, states
        scanned = scan_forward(u, delta.reshape(a.shape), A, B.reshape(by_state), C.reshape(by_state), D, reverse)
        y = scanned.reshape(rows, channels)
        for row in range(rows):
            for e in range(channels):
                gated[row, e] += y[row, e] * gate[row, e]
    out = linear(gated, *out_proj)
    for row in range(rows):
        for e in range(width):
            out[row, e] += inputs[row, e]
    return out.reshape(tokens.shape)
