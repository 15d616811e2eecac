"""A whole Vision Mamba block in one kernel. For inference."""

import numpy as np

from evtrack.nn.cpu.dense import linear
from evtrack.nn.cpu.scan import scan_forward
from evtrack.nn.cpu.token_conv import conv_silu_forward
from evtrack.nn.cpu.tools import Floats, kernel, sigmoid, softplus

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
def _scan(a: Floats, direction: Direction, reverse: bool) -> Floats:
    """(batch, length, channels) to (batch × length, channels)."""
    taps, taps_bias, x_proj, dt_proj, A, D = direction
    (batch, length, channels), states = a.shape, len(A)
    u = conv_silu_forward(a, taps, taps_bias, 0 if reverse else len(taps) - 1)
    projected = linear(u.reshape(-1, channels), *x_proj)
    delta = linear(projected, *dt_proj).reshape(-1)
    for index in range(len(delta)):
        delta[index] = softplus(delta[index])
    B = projected[:, -2 * states : -states].copy().reshape(batch, length, states)
    C = projected[:, -states:].copy().reshape(batch, length, states)
    return scan_forward(u, delta.reshape(a.shape), A, B, C, D, reverse).reshape(-1, channels)


@kernel
def vim_block(
    tokens: Floats,
    norm_weight: Floats,
    epsilon: float,
    to_scans: Layer,
    to_gate: Layer,
    forwards: Direction,
    backwards: Direction,
    out_proj: Layer,
) -> Floats:
    """(batch, length, width) to the same. The taps of `backwards` are mirrored, and `out_proj` is halved."""
    batch, length, width = tokens.shape
    normalised = rms_normalised(tokens.reshape(-1, width), norm_weight, epsilon)
    a, gate = linear(normalised, *to_scans).reshape(batch, length, -1), linear(normalised, *to_gate)
    y, y_b = _scan(a, forwards, False), _scan(a, backwards, True)
    for row in range(len(y)):
        for e in range(y.shape[1]):
            y[row, e] = (y[row, e] + y_b[row, e]) * gate[row, e] * sigmoid(gate[row, e])
    return tokens + linear(y, *out_proj).reshape(tokens.shape)
