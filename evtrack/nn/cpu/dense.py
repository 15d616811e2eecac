"""One kernel for all matrix products and convolutions, with bias and ReLU fused in. For inference."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.cpu.fast_math import Floats, as_arrays, kernel
from evtrack.nn.cpu.gemm import LANES, ROWS, multiply_1, multiply_2, multiply_3

Offsets: TypeAlias = NDArray[np.int64]
Layer: TypeAlias = tuple[Floats, Floats, int]
"""A linear map: its panels, its bias padded to their width, and the number of outputs."""


def panels_of(matrices: Tensor) -> Tensor:
    """(..., depth, outputs) to (..., panels, depth, LANES), padded with zeros, so that a tile reads them in order."""
    return padded_to_lanes(matrices).unflatten(-1, (-1, LANES)).transpose(-3, -2).contiguous()


def padded_to_lanes(values: Tensor) -> Tensor:
    return F.pad(values, (0, -values.shape[-1] % LANES))


def pack_layer(weight: Tensor, bias: Tensor | None = None) -> Layer:
    """weight: (outputs, inputs)."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    panels, padded_bias = as_arrays(panels_of(weight.T), padded_to_lanes(bias))
    return panels, padded_bias, len(weight)


@kernel
def multiply(
    out: Floats,
    targets: Offsets,
    inputs: Floats,
    starts: Offsets,
    weights: Floats,
    weight_starts: Offsets,
    bias: Floats,
    sizes: tuple[int, int, int, int, int, int],
    floor: float,
) -> None:
    """max(floor, bias + inputs · weights), for groups of rows that each have their own weights.

    `out`, `inputs` and `weights` are flat. `targets` and `starts` are (groups, rows), with a multiple of ROWS rows, and
    say where each row begins in the first two. `sizes` are outputs, runs, run, run_stride, panel_stride, depth_stride.
    A row of inputs is `runs` runs of `run` floats, `run_stride` apart: a convolution has one for each line of its
    kernel. The weights of input k and output j are at j // LANES × panel_stride + k × depth_stride + j % LANES from
    the group's start; they and the bias are read in whole vectors.
    """
    count, lowest = -(-sizes[0] // LANES), np.float32(floor)
    for group in range(len(targets)):
        own, panel = (
            (out, targets[group], inputs, starts[group], weights[weight_starts[group] :], bias, sizes, lowest),
            0,
        )
        while panel < count:
            # Two and two are quicker than three and one.
            vectors = 2 if count - panel == 4 else min(3, count - panel)
            for row in range(0, targets.shape[1], ROWS):
                if vectors == 3:
                    multiply_3(row, panel, *own)
                elif vectors == 2:
                    multiply_2(row, panel, *own)
                else:
                    multiply_1(row, panel, *own)
            panel += vectors


@kernel
def linear(inputs: Floats, panels: Floats, bias: Floats, outputs: int) -> Floats:
    """(rows, inputs) to (rows, outputs). Columns beyond the layer's inputs are ignored."""
    (rows, width), depth = inputs.shape, panels.shape[1]
    out = np.empty((rows, outputs), np.float32)
    targets, starts = np.empty((1, rows + -rows % ROWS), np.int64), np.empty((1, rows + -rows % ROWS), np.int64)
    for row in range(targets.shape[1]):
        # The last row fills up the last tile.
        targets[0, row], starts[0, row] = min(row, rows - 1) * outputs, min(row, rows - 1) * width
    # Plain constants would make Numba compile `multiply` a second time, for them.
    sizes = outputs, np.int64(1), depth, np.int64(0), depth * LANES, np.int64(LANES)
    flat_out, flat_inputs, weights = out.reshape(-1), inputs.reshape(-1), panels.reshape(-1)
    multiply(flat_out, targets, flat_inputs, starts, weights, np.zeros(1, np.int64), bias, sizes, -np.inf)
    return out
