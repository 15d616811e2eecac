"""The selective scan as Numba kernels, forward and backward.

Channels are independent and contiguous, so they are the innermost loop, which LLVM vectorises.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from evtrack.nn.cpu.fast_math import LOG2_E, Floats, allocating_kernel, as_arrays, exp2, kernel
from evtrack.nn.cpu.recording import recordable


@kernel
def scan_forward(
    y: Floats, h: Floats, u: Floats, delta: Floats, rate: Floats, B: Floats, C: Floats, D: Floats, reverse: bool
) -> None:
    """Shapes as in the reference. `rate` is A × LOG2_E, and `h` is room for the state; both are (states, channels)."""
    batch, length, channels = u.shape
    for b in range(batch):
        for n in range(len(h)):
            for e in range(channels):
                h[n, e] = 0
        for step in range(length):
            t = length - 1 - step if reverse else step
            for e in range(channels):
                y[b, t, e] = D[e] * u[b, t, e]
            for n in range(len(h)):
                b_n, c_n = B[b, t, n], C[b, t, n]
                for e in range(channels):
                    state = exp2(delta[b, t, e] * rate[n, e]) * h[n, e] + delta[b, t, e] * u[b, t, e] * b_n
                    h[n, e] = state
                    y[b, t, e] += c_n * state


@allocating_kernel
def _backward(
    u: Floats, delta: Floats, A: Floats, B: Floats, C: Floats, D: Floats, reverse: bool, dy: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """Gradients for u, delta, A, B, C and D. States are recomputed per sequence instead of being kept per batch."""
    batch, length, channels = u.shape
    states = len(A)
    rate = A * LOG2_E
    du, ddelta, dB, dC = np.empty_like(u), np.zeros_like(u), np.empty_like(B), np.empty_like(C)
    dA, dD = np.zeros_like(A), np.zeros_like(D)
    # One state at a time, so that its whole history stays in the cache.
    decay, carried = np.empty((length, channels), np.float32), np.empty((length, channels), np.float32)
    for b in range(batch):
        drive = delta[b] * u[b]
        ddrive = np.zeros_like(drive)
        for n in range(states):
            h, dh = np.zeros(channels, np.float32), np.zeros(channels, np.float32)
            for step in range(length):
                t = length - 1 - step if reverse else step
                b_n, dc_n = B[b, t, n], np.float32(0)
                for e in range(channels):
                    kept = exp2(delta[b, t, e] * rate[n, e])
                    old = kept * h[e]
                    state = old + drive[t, e] * b_n
                    decay[step, e], carried[step, e], h[e] = kept, old, state
                    dc_n += dy[b, t, e] * state
                dC[b, t, n] = dc_n
            for step in range(length - 1, -1, -1):
                t = length - 1 - step if reverse else step
                b_n, c_n, db_n = B[b, t, n], C[b, t, n], np.float32(0)
                for e in range(channels):
                    dstate = dh[e] + dy[b, t, e] * c_n
                    dexponent = dstate * carried[step, e]
                    db_n += dstate * drive[t, e]
                    dh[e] = dstate * decay[step, e]
                    ddrive[t, e] += dstate * b_n
                    ddelta[b, t, e] += dexponent * A[n, e]
                    dA[n, e] += dexponent * delta[b, t, e]
                dB[b, t, n] = db_n
        for t in range(length):
            for e in range(channels):
                du[b, t, e] = ddrive[t, e] * delta[b, t, e] + dy[b, t, e] * D[e]
                ddelta[b, t, e] += ddrive[t, e] * u[b, t, e]
                dD[e] += dy[b, t, e] * u[b, t, e]
    return du, ddelta, dA, dB, dC, dD


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, reverse: bool, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        ctx.reverse = reverse
        u, delta, A, D = as_arrays(*inputs[:3], inputs[5])
        # As they lie, which is how a replay passes them. Another layout would be compiled anew.
        B, C = (part.detach().float().numpy() for part in inputs[3:5])
        scan_forward(y := np.empty_like(u), np.empty_like(A), u, delta, A * LOG2_E, B, C, D, reverse)
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, *dy: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _backward(*as_arrays(*ctx.saved_tensors), ctx.reverse, *as_arrays(*dy))
        return None, *map(torch.from_numpy, gradients)


@recordable
def selective_scan_cpu(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, reverse: bool = False
) -> Tensor:
    """`selective_scan_reference` for float32 tensors on the CPU."""
    return _Scan.apply(reverse, u, delta, A.T, B, C, D)
