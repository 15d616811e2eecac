"""Weights and activations as bytes, whose products AVX2 sums twice as fast as floats', and VNNI four times.

Each output's weights have a step of their own. An activation's step follows from its largest value in every pass, so
nothing is calibrated, and nothing is ever clipped.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evtrack.jit import larger
from evtrack.nn.cpu.dense import padded_to_lanes
from evtrack.nn.cpu.fast_math import Floats, bits_of, from_bits, kernel
from evtrack.nn.cpu.gemm import MAX_WEIGHT_LEVEL

WORD_BYTES = 4
MAX_SIGNED, MAX_UNSIGNED = 127, 255
MIN_STEP = np.float32(1e-30)


class ByteWeights(NamedTuple):
    words: Tensor
    """(depth / 4, outputs) int32, each with the signed bytes of four inputs."""
    steps: Tensor
    """What one level is worth, for each output; padded to whole vectors."""
    sums: Tensor
    """Of each output's rounded weights; likewise."""


def byte_weights(matrix: Tensor) -> ByteWeights:
    """matrix: (depth, outputs)."""
    steps = (matrix.abs().amax(0) / MAX_WEIGHT_LEVEL).clamp(min=float(MIN_STEP))
    levels = (matrix / steps).round()
    words = levels.T.to(torch.int8).contiguous().view(torch.int32).T
    return ByteWeights(words, padded_to_lanes(steps), padded_to_lanes(levels.sum(0) * steps))


@kernel
def quantise(
    frame: NDArray[np.uint8],
    gain: Floats,
    bias: Floats,
    lines: Floats,
    starts: NDArray[np.int64],
    columns: Floats,
) -> None:
    """Writes each of the `lines` as bytes into the flat `frame`, from its start on. The rest stands for zeros.

    It also writes the gain and bias that `multiply` needs for these bytes. `columns` are the weights' steps and sums,
    and the layer's own bias.
    """
    # On the bits, whose maximum LLVM vectorises. A NaN counts as the largest, and so reaches the gain.
    largest = signs = np.int32(0)
    for line in range(len(lines)):
        for index in range(lines.shape[1]):
            bits = bits_of(lines[line, index])
            largest, signs = larger(largest, np.int32(bits & 0x7FFFFFFF)), np.int32(signs | bits)
    zero = np.float32(MAX_SIGNED if signs < 0 else 0)
    step = from_bits(largest) / np.float32(MAX_SIGNED if signs < 0 else MAX_UNSIGNED) + MIN_STEP
    for output in range(len(gain)):
        gain[output], bias[output] = step * columns[0, output], columns[2, output] - zero * step * columns[1, output]
    level, per_step, offset = np.uint8(zero), np.float32(1) / step, zero + np.float32(0.5)
    for index in range(len(frame)):
        frame[index] = level
    for line in range(len(lines)):
        start = np.uint64(starts[line])
        for index in range(lines.shape[1]):
            frame[start + np.uint64(index)] = np.int32(lines[line, index] * per_step + offset)
