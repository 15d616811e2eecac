"""The short depthwise convolution and SiLU that precede every scan: a plain twin and a fused CPU kernel."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.kernel_tools import LOG2_E, Floats, as_arrays, exp2, kernel, kernels_accept


def conv_silu_reference(tokens: Tensor, weight: Tensor, bias: Tensor | None, lookback: int) -> Tensor:
    """SiLU(bias + Σ_k weight[:, 0, k]·tokens[t − lookback + k]), with zeros beyond both ends.

    tokens and the result: (batch, length, channels). weight: (channels, 1, taps). bias: (channels,).
    """
    padded = F.pad(tokens.transpose(1, 2), (lookback, weight.shape[-1] - 1 - lookback))
    return F.silu(F.conv1d(padded, weight, bias, groups=len(weight))).transpose(1, 2)


def conv_silu(tokens: Tensor, weight: Tensor, bias: Tensor | None, lookback: int) -> Tensor:
    """`conv_silu_reference`, on whichever implementation suits the tensors."""
    if bias is not None and kernels_accept(tokens):
        return _ConvSilu.apply(lookback, tokens, weight[:, 0].T, bias)
    return conv_silu_reference(tokens, weight, bias, lookback)


@njit(inline="always")
def _sigmoid(x: np.float32) -> np.float32:
    small = exp2(-abs(x) * LOG2_E)
    return (np.float32(1) if x > 0 else small) / (np.float32(1) + small)


@kernel
def _convolve_at(out: Floats, sequence: Floats, taps: Floats, bias: Floats, first: int) -> None:
    """out: (channels,); sequence: (length, channels); taps: (taps, channels), laid from token `first`."""
    for e in range(len(out)):
        out[e] = bias[e]
    for k in range(max(0, -first), min(len(taps), len(sequence) - first)):
        for e in range(len(out)):
            out[e] += taps[k, e] * sequence[first + k, e]


@kernel
def _forward(tokens: Floats, taps: Floats, bias: Floats, lookback: int) -> Floats:
    out, mixed = np.empty_like(tokens), np.empty_like(bias)
    for b in range(tokens.shape[0]):
        for t in range(tokens.shape[1]):
            _convolve_at(mixed, tokens[b], taps, bias, t - lookback)
            for e in range(len(mixed)):
                out[b, t, e] = mixed[e] * _sigmoid(mixed[e])
    return out


@kernel
def _backward(tokens: Floats, taps: Floats, bias: Floats, lookback: int, dout: Floats) -> tuple[Floats, Floats, Floats]:
    batch, length, channels = tokens.shape
    dtokens, dtaps, dbias = np.zeros_like(tokens), np.zeros_like(taps), np.zeros_like(bias)
    mixed, dmixed = np.empty_like(bias), np.empty_like(bias)
    one = np.float32(1)
    for b in range(batch):
        for t in range(length):
            first = t - lookback
            _convolve_at(mixed, tokens[b], taps, bias, first)
            for e in range(channels):
                gate = _sigmoid(mixed[e])
                dmixed[e] = dout[b, t, e] * gate * (one + mixed[e] * (one - gate))
                dbias[e] += dmixed[e]
            for k in range(max(0, -first), min(len(taps), length - first)):
                for e in range(channels):
                    dtokens[b, first + k, e] += dmixed[e] * taps[k, e]
                    dtaps[k, e] += dmixed[e] * tokens[b, first + k, e]
    return dtokens, dtaps, dbias


class _ConvSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lookback: int, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        ctx.lookback = lookback
        return torch.from_numpy(_forward(*as_arrays(*inputs), lookback))

    @staticmethod
    def backward(ctx: Any, *dout: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _backward(*as_arrays(*ctx.saved_tensors), ctx.lookback, *as_arrays(*dout))
        return None, *map(torch.from_numpy, gradients)
