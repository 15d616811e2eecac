"""Activations and normalisations as Numba kernels. For inference. Each writes into its first argument."""

import numpy as np

from evtrack.jit import inner_njit, larger
from evtrack.nn.cpu.fast_math import LOG2_E, Floats, bits_of, exp2, from_bits, kernel, sigmoid, softplus


@kernel
def sigmoids(out: Floats, values: Floats) -> None:
    for index in range(len(out)):
        out[index] = sigmoid(values[index])


@kernel
def silus(out: Floats, values: Floats) -> None:
    for index in range(len(out)):
        out[index] = values[index] * sigmoid(values[index])


@kernel
def softpluses(out: Floats, values: Floats) -> None:
    for index in range(len(out)):
        out[index] = softplus(values[index])


@kernel
def gelus(out: Floats, values: Floats) -> None:
    for index in range(len(out)):
        x = values[index]
        # The normal distribution's tail, to 1e-7, by formula 26.2.17 of Abramowitz and Stegun.
        t = np.float32(1) / (np.float32(1) + np.float32(0.2316419) * abs(x))
        series = (np.float32(1.330274429) * t - np.float32(1.821255978)) * t + np.float32(1.781477937)
        series = (series * t - np.float32(0.356563782)) * t + np.float32(0.319381530)
        tail = series * t * np.float32((2 * np.pi) ** -0.5) * exp2(np.float32(-0.5) * LOG2_E * x * x)
        out[index] = x * (np.float32(1) - tail if x > 0 else tail)


@kernel
def normalise(out: Floats, rows: Floats, weight: Floats, bias: Floats, epsilon: float, is_centred: bool) -> None:
    """(rows, width): a layer norm if `is_centred`, else an RMS norm."""
    width = rows.shape[1]
    for row in range(len(rows)):
        mean = power = np.float32(0)
        if is_centred:
            for e in range(width):
                mean += rows[row, e]
            mean /= np.float32(width)
        for e in range(width):
            power += (rows[row, e] - mean) * (rows[row, e] - mean)
        scale = np.float32(1) / np.sqrt(power / np.float32(width) + np.float32(epsilon))
        for e in range(width):
            out[row, e] = (rows[row, e] - mean) * scale * weight[e] + bias[e]


@kernel
def softmax(out: Floats, rows: Floats, scale: float) -> None:
    """(rows, width): of scale × each row. `scale` is positive."""
    width, gain = rows.shape[1], np.float32(scale) * LOG2_E
    for row in range(len(rows)):
        best = np.int32(-(2**31))
        for e in range(width):
            best = larger(best, _ranked(bits_of(rows[row, e])))
        peak, total = from_bits(_ranked(best)), np.float32(0)
        for e in range(width):
            out[row, e] = exp2(gain * (rows[row, e] - peak))
            total += out[row, e]
        share = np.float32(1) / total
        for e in range(width):
            out[row, e] *= share


@inner_njit
def _ranked(bits: np.int32) -> np.int32:
    """A float's bits as an integer of the same rank, or back. LLVM vectorises the maximum only of integers."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
