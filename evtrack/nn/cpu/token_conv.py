"""The short depthwise convolution and SiLU that precede every scan, as Numba kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from evtrack.jit import inner_njit
from evtrack.nn.cpu.fast_math import Floats, allocating_kernel, as_arrays, kernel, sigmoid
from evtrack.nn.cpu.recording import recordable


@inner_njit
def _convolve_at(out: Floats, sequence: Floats, taps: Floats, bias: Floats, first: int) -> None:
    """out: (channels,); sequence: (length, channels); taps: (taps, channels), laid from token `first`."""
    for e in range(len(out)):
        out[e] = bias[e]
    for k in range(len(taps)):
        if 0 <= first + k < len(sequence):
            for e in range(len(out)):
                out[e] += taps[k, e] * sequence[np.uint64(first + k), e]


@kernel
def conv_silu_forward(out: Floats, tokens: Floats, taps: Floats, bias: Floats, lookback: int) -> None:
    for b in range(tokens.shape[0]):
        for t in range(tokens.shape[1]):
            mixed = out[b, t]
            _convolve_at(mixed, tokens[b], taps, bias, t - lookback)
            for e in range(len(mixed)):
                mixed[e] *= sigmoid(mixed[e])


@allocating_kernel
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
                gate = sigmoid(mixed[e])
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
        out = np.empty(inputs[0].shape, np.float32)
        conv_silu_forward(out, *as_arrays(*inputs), lookback)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, *dout: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _backward(*as_arrays(*ctx.saved_tensors), ctx.lookback, *as_arrays(*dout))
        return None, *map(torch.from_numpy, gradients)


@recordable
def conv_silu_cpu(tokens: Tensor, weight: Tensor, bias: Tensor, lookback: int) -> Tensor:
    """`conv_silu_reference` for float32 tensors on the CPU."""
    return _ConvSilu.apply(lookback, tokens, weight[:, 0].T, bias)
