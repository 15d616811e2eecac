"""One kernel for all matrix products and convolutions, with bias and ReLU fused in. For inference."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.cpu.fast_math import Floats, kernel
from evtrack.nn.cpu.gemm import LANES, MAX_BYTE_VECTORS, ROWS, multiply_1, multiply_2, multiply_3

Offsets: TypeAlias = NDArray[np.int64]


def panels_of(matrices: Tensor) -> Tensor:
    """(..., depth, outputs) to (..., panels, depth, LANES), padded with zeros, so that a tile reads them in order."""
    return padded_to_lanes(matrices).unflatten(-1, (-1, LANES)).transpose(-3, -2).contiguous()


def padded_to_lanes(values: Tensor) -> Tensor:
    return F.pad(values, (0, -values.shape[-1] % LANES))


@kernel
def multiply(
    out: Floats,
    targets: Offsets,
    inputs: NDArray[Any],
    starts: Offsets,
    weights: NDArray[Any],
    weight_starts: Offsets,
    gain: Floats,
    bias: Floats,
    sizes: tuple[int, int, int, int, int, int],
    floor: float,
) -> None:
    """max(floor, gain × (inputs · weights) + bias), for groups of rows that each have their own weights.

    `out`, `inputs` and `weights` are flat. The last two hold float32, or int32 words of four bytes each: unsigned in
    the inputs, and signed in the weights. `targets` and `starts` are (groups, rows), with a multiple of ROWS rows, and
    say where each row begins in the first two. `sizes` are outputs, runs, run, run_stride, panel_stride, depth_stride.
    A row of inputs is `runs` runs of `run` items, `run_stride` apart: a convolution has one for each line of its
    kernel. The weights of item k and output j are at j // LANES × panel_stride + k × depth_stride + j % LANES from
    the group's start; they, the gain and the bias are read in whole vectors.
    """
    count, rows, lowest = (sizes[0] + LANES - 1) // LANES, targets.shape[1], np.float32(floor)
    widest = MAX_BYTE_VECTORS if isinstance(inputs[0], np.int32) else 3
    for group in range(len(targets)):
        own, panel = (out, targets, inputs, starts, weights, weight_starts[group], gain, bias, sizes, lowest), 0
        while panel < count:
            # Two and two are quicker than three and one.
            vectors = 1 if count - panel == 1 else 2 if count - panel == 2 or count - panel == 4 else widest
            for row in range(group * rows, (group + 1) * rows, ROWS):
                if vectors == 3:
                    multiply_3(row, panel, *own)
                elif vectors == 2:
                    multiply_2(row, panel, *own)
                else:
                    multiply_1(row, panel, *own)
            panel += vectors
