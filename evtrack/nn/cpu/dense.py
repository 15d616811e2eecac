"""Convolutions and linear maps with weights packed once, and bias and ReLU fused in. For inference."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.cpu.fast_math import Floats, kernel
from evtrack.nn.cpu.gemm import LANES, ROWS, multiply_1, multiply_2, multiply_3


class Packed(NamedTuple):
    panels: Floats
    """(outputs / LANES, inputs, LANES), padded with zeros."""
    bias: Floats
    outputs: int
    floor: float
    """Zero for a ReLU, else minus infinity."""


def pack(weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Packed:
    """weight: (outputs, inputs), or (outputs, inputs, side, side)."""
    matrix, spare = weight.detach().movedim(1, -1).flatten(1), -len(weight) % LANES
    panels = F.pad(matrix, (0, 0, 0, spare)).unflatten(0, (-1, LANES)).mT.contiguous()
    bias = F.pad(matrix.new_zeros(len(matrix)) if bias is None else bias.detach(), (0, spare))
    return Packed(panels.numpy(), bias.numpy(), len(weight), 0.0 if relu else -np.inf)


@kernel
def _multiply(inputs: Floats, starts: NDArray[np.int64], runs: Any, run_stride: Any, layer: Packed) -> Floats:
    """(rows, outputs). See `tiles` for the arguments."""
    rows, (count, depth, _) = len(starts), layer.panels.shape
    if rows % ROWS:
        starts = np.concatenate((starts, np.zeros(-rows % ROWS, np.int64)))
    out = np.empty((len(starts), count * LANES), np.float32)
    panels, bias, floor, run, panel = layer.panels, layer.bias, np.float32(layer.floor), depth // runs, 0
    while panel < count:
        # Two and two are quicker than three and one.
        vectors = 2 if count - panel == 4 else min(3, count - panel)
        for row in range(0, len(starts), ROWS):
            if vectors == 3:
                multiply_3(out, row, panel, inputs, starts, runs, run, run_stride, panels, bias, floor)
            elif vectors == 2:
                multiply_2(out, row, panel, inputs, starts, runs, run, run_stride, panels, bias, floor)
            else:
                multiply_1(out, row, panel, inputs, starts, runs, run, run_stride, panels, bias, floor)
        panel += vectors
    return out[:rows] if layer.outputs == count * LANES else _first_columns(out[:rows], layer.outputs)


@kernel
def _first_columns(matrix: Floats, count: int) -> Floats:
    out = np.empty((len(matrix), count), np.float32)
    for row in range(len(matrix)):
        for column in range(count):
            out[row, column] = matrix[row, column]
    return out


@kernel
def linear(inputs: Floats, panels: Floats, bias: Floats, outputs: int, floor: float) -> Floats:
    """(rows, inputs) to (rows, outputs). Columns beyond the layer's inputs are ignored.

    The layer comes as its fields, which Numba takes from Python several times faster than a tuple.
    """
    starts = np.arange(len(inputs)) * inputs.shape[1]
    # Plain constants would make Numba compile `_multiply` a second time, for them.
    return _multiply(inputs.reshape(-1), starts, np.int64(1), np.int64(0), Packed(panels, bias, outputs, floor))


@kernel
def convolve(
    images: Floats, side: int, stride: int, padding: int, panels: Floats, bias: Floats, outputs: int, floor: float
) -> Floats:
    """(batch, height, width, inputs) to (batch, rows, columns, outputs), with a kernel of `side` × `side`."""
    if padding:
        images = _padded(images, padding)
    batch, height, width, channels = images.shape
    rows, columns = (height - side) // stride + 1, (width - side) // stride + 1
    starts = np.empty((batch, rows, columns), np.int64)
    for image, row, column in np.ndindex(batch, rows, columns):
        starts[image, row, column] = ((image * height + row * stride) * width + column * stride) * channels
    layer = Packed(panels, bias, outputs, floor)
    out = _multiply(images.reshape(-1), starts.reshape(-1), side, width * channels, layer)
    return out.reshape(batch, rows, columns, outputs)


@kernel
def cosines(queries: Floats, keys: Floats) -> Floats:
    """(queries, width) and (keys, width) to (queries, keys). Both are scaled to unit length in place."""
    for vectors in (queries, keys):
        for vector in vectors:
            power = np.float32(0)
            for index in range(len(vector)):
                power += vector[index] * vector[index]
            scale = np.float32(1) / max(np.sqrt(power), np.float32(1e-12))
            for index in range(len(vector)):
                vector[index] *= scale
    panels = np.zeros((-(-len(keys) // LANES), keys.shape[1], LANES), np.float32)
    for key, index in np.ndindex(keys.shape):
        panels[key // LANES, index, key % LANES] = keys[key, index]
    return linear(queries, panels, np.zeros(len(panels) * LANES, np.float32), len(keys), -np.inf)


@kernel
def _padded(images: Floats, padding: int) -> Floats:
    batch, height, width, channels = images.shape
    out = np.zeros((batch, height + 2 * padding, width + 2 * padding, channels), np.float32)
    for image, row in np.ndindex(batch, height):
        source, target = images[image, row].reshape(-1), out[image, row + padding, padding:].reshape(-1)
        for index in range(width * channels):
            target[index] = source[index]
    return out
