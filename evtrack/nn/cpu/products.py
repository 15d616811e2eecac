"""Linear layers, matrix products and convolutions as steps of `dense.multiply`, in floats or in bytes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.cpu import dense
from evtrack.nn.cpu.gemm import LANES, ROWS
from evtrack.nn.cpu.quantising import WORD_BYTES, byte_weights, quantise
from evtrack.nn.cpu.recording import storage_of
from evtrack.nn.cpu.steps import Step, StepWriter, flat, has_dense_rows, inside, offsets, require

# With fewer weights to each input value, making it a byte costs more than that saves.
MIN_BYTE_WEIGHTS = 32


class Factors(NamedTuple):
    """Of gain × (values @ matrices) + bias. The first two are both floats, or both words of bytes."""

    values: Tensor
    matrices: Tensor
    gain: Tensor
    bias: Tensor


class ProductWriter(StepWriter):
    def __init__(self, varying: set[int], in_bytes: bool) -> None:
        super().__init__(varying)
        self._in_bytes = in_bytes
        self._read_later: set[int] = set()
        """The storages that are needed after the present operation."""

    def _op_linear(self, out: Tensor, rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> None:
        if self._suits_bytes(weight):
            self._multiply(out, self._byte_factors(rows, (), weight.T, bias))
        else:
            self._multiply(out, self._factors(self._dense_rows(rows), weight.T, bias))

    def _op_matmul(self, out: Tensor, rows: Tensor, matrices: Tensor) -> None:
        require(rows.ndim == matrices.ndim > 1 and rows.shape[:-2] == matrices.shape[:-2])
        self._multiply(out, self._factors(self._dense_rows(rows), matrices, None))

    def _op_conv2d(self, out: Tensor, images: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> None:
        require(geometry[2:] == ((1, 1), 1) and all(isinstance(pair, tuple) for pair in geometry[:2]))
        require(images.ndim == 4 and not self._varies(weight))
        (down, across), (top, left), *_ = geometry
        pixels, out, matrix = images.movedim(1, -1), out.movedim(1, -1), weight.movedim(1, -1).flatten(1).T
        margins = (0, 0, left, left, top, top) if top or left else ()
        if self._suits_bytes(weight):
            factors = self._byte_factors(pixels, margins, matrix, bias)
        else:
            is_pointwise = weight.shape[2:] == (1, 1) and not margins
            pixels = self._dense_rows(pixels) if is_pointwise else self._padded(pixels, margins)
            factors = self._factors(pixels, matrix, bias)
        corners = factors.values[:, ::down, ::across][:, : out.shape[1], : out.shape[2]]
        self._multiply(out, factors._replace(values=corners), weight.shape[2], factors.values.stride(1))

    def _op_conv_transpose2d(
        self, out: Tensor, images: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any
    ) -> None:
        """If the kernel is the stride, each block of outputs is a linear map of one input pixel."""
        block, pixels = tuple(weight.shape[2:]), images.movedim(1, -1)
        require(geometry == (block, (0, 0), (0, 0), 1, (1, 1)) and not self._varies((weight, bias)))
        blocks = self._scratch(*pixels.shape[:-1], *block, weight.shape[1])
        biases = None if bias is None else bias.repeat(block[0] * block[1])
        self._op_linear(blocks.flatten(-3), pixels, weight.permute(2, 3, 1, 0).flatten(0, 2), biases)
        places = out.movedim(1, -1).unflatten(2, (-1, block[1])).unflatten(1, (-1, block[0]))
        self._copy(places, blocks.transpose(2, 3))

    def _fuse_relu(self, values: Tensor) -> bool:
        """Makes the last step rectify `values` in place, if that is the product that writes them."""
        match self.steps[-1:]:
            case [Step(dense.multiply, (written, *rest, _))] if _is_all_of(values, written):
                self.steps[-1] = Step(dense.multiply, (written, *rest, 0.0))
                return True
        return False

    def _suits_bytes(self, weight: Tensor) -> bool:
        """weight: (outputs, inputs, ...)."""
        is_large = weight[:, 0].numel() >= MIN_BYTE_WEIGHTS
        return self._in_bytes and is_large and weight.shape[1] % WORD_BYTES == 0 and not self._varies(weight)

    def _factors(self, values: Tensor, matrices: Tensor, bias: Tensor | None) -> Factors:
        require(matrices.dtype == torch.float32 and not self._varies(bias))
        gain = matrices.new_ones(matrices.shape[-1])
        return Factors(values, matrices, *map(dense.padded_to_lanes, (gain, 0 * gain if bias is None else bias)))

    def _byte_factors(self, values: Tensor, margins: tuple[int, ...], matrix: Tensor, bias: Tensor | None) -> Factors:
        """With `values` padded as by `F.pad`."""
        bias, weights = self._factors(values, matrix, bias).bias, byte_weights(matrix)
        if original := self._take_back_conversion(values):
            frame, divisor = original
            return Factors(self._padded(frame, margins).view(torch.int32), weights.words, weights.steps / divisor, bias)
        frame = self._scratch(*F.pad(values, margins).shape, dtype=torch.uint8)
        place = inside(frame, margins)
        starts = offsets(place, values.ndim - 2 if margins else 0).reshape(-1) + int(place.storage_offset())
        lines, columns = self._dense(values).view(len(starts), -1), torch.stack([weights.steps, weights.sums, bias])
        gain, bias = self._scratch(len(bias)), self._scratch(len(bias))
        self._emit(quantise, frame.view(-1), gain, bias, lines, starts, columns)
        return Factors(frame.view(torch.int32), weights.words, gain, bias)

    def _take_back_conversion(self, values: Tensor) -> tuple[Tensor, float] | None:
        """If the last two steps only made `values` from a picture: drops them, and returns it and the divisor."""
        match self.steps[-2:]:
            case [Step(np.copyto, (floats, picture, _)), Step(np.divide, (scaled, same, int(divisor)))] if (
                picture.dtype == torch.uint8
                and (picture.shape, picture.stride()) == (floats.shape, floats.stride())
                and all(_is_all_of(values, part) for part in (floats, scaled, same))
                and storage_of(values) not in self._read_later
            ):
                del self.steps[-2:]
                return picture.as_strided(values.shape, values.stride()), divisor
        return None

    def _multiply(self, out: Tensor, factors: Factors, runs: int = 1, run_stride: int = 0) -> None:
        """The axes of the matrices before their last two are also the first of `out` and of the values.

        With several runs, the values show only where each begins.
        """
        rows, matrices, gain, bias = factors
        require(has_dense_rows(out))
        (depth, outputs), group_axes = matrices.shape[-2:], matrices.ndim - 2
        if not self._varies(matrices):
            weights, strides = dense.panels_of(matrices), (depth * LANES, LANES)
        else:
            is_ready = has_dense_rows(matrices) and outputs % LANES == 0
            weights = matrices if is_ready else self._padded(matrices, (0, -outputs % LANES))
            strides = LANES, weights.stride(-2)
        weight_starts = offsets(weights, group_axes).reshape(-1)
        targets, starts = (_row_offsets(part, len(weight_starts)) for part in (out, rows))
        sizes = outputs, runs, depth // runs, run_stride, *strides
        operands = flat(out), targets, flat(rows), starts, flat(weights), weight_starts
        self._emit(dense.multiply, *operands, gain, bias, sizes, -np.inf)


def _row_offsets(rows: Tensor, groups: int) -> dense.Offsets:
    """(groups, rows), where the last row fills up the last tile."""
    starts = offsets(rows, rows.ndim - 1).reshape(groups, -1)
    return starts.take(np.arange(-(-starts.shape[1] // ROWS) * ROWS), axis=1, mode="clip")


def _is_all_of(values: Tensor, other: Tensor) -> bool:
    """Whether both fill the same memory, without gaps."""
    is_dense = all(part.numel() == len(flat(part)) == values.numel() for part in (values, other))
    return is_dense and values.data_ptr() == other.data_ptr()
