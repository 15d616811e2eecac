"""From recorded torch operations to steps that write into given memory.

The frequent operations become calls of Numba kernels or NumPy. Any other, and any unusual form of these, stays a call
of torch, so a change to a network can make it slower here, but not wrong.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.cpu import dense, pointwise
from evtrack.nn.cpu.gemm import LANES, ROWS
from evtrack.nn.cpu.recording import Call, Recorder, storage_of, tensors_in
from evtrack.nn.cpu.scan import scan_forward
from evtrack.nn.cpu.token_conv import conv_silu_forward
from evtrack.nn.cpu.vim_block import FusedVimBlock, vim_block

DTYPES = torch.float32, torch.int64, torch.uint8, torch.bool
WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Step(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    takes_arrays: bool = True
    """In place of the tensors among its arguments."""


class UnusualError(Exception):
    """This form of an operation is left to torch."""


def lower(recorder: Recorder) -> tuple[list[Step], set[int]]:
    """The steps, and the storages that they write. All other tensors in them must be kept as they are."""
    lowering = _Lowering(set(recorder.varying))
    for call in recorder.calls:
        lowering.add_call(call)
    return lowering.steps, lowering.varying


def _require(condition: object) -> None:
    if not condition:
        raise UnusualError


def _through_torch(function: Callable[..., Any], arguments: Any, options: Any, outputs: Sequence[Tensor]) -> None:
    for out, values in zip(outputs, tensors_in(function(*arguments, **options)), strict=False):
        out.copy_(values)


def _flat(tensor: Tensor) -> Tensor:
    """All the memory from the tensor's first value to its last."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span,), (1,))


def _offsets(tensor: Tensor, axes: int) -> dense.Offsets:
    """Where each item of the first `axes` axes begins in `_flat`."""
    indices = np.indices(tensor.shape[:axes], np.int64)
    return np.tensordot(np.array(tensor.stride()[:axes], np.int64), indices, 1)


def _row_offsets(rows: Tensor, groups: int) -> dense.Offsets:
    """(groups, rows), where the last row fills up the last tile."""
    offsets = _offsets(rows, rows.ndim - 1).reshape(groups, -1)
    return np.ascontiguousarray(np.pad(offsets, ((0, 0), (0, -offsets.shape[1] % ROWS)), "edge"))


def _has_dense_rows(tensor: Tensor) -> bool:
    return tensor.stride(-1) == 1 or tensor.shape[-1] == 1


class _Lowering:
    """Each method named `_op_NAME` takes the result of the torch function NAME, and then that function's arguments."""

    def __init__(self, varying: set[int]) -> None:
        self.varying, self.steps = varying, list[Step]()
        self._scratches: list[Tensor] = []
        """Kept alive, so that no constant gets the address of one."""
        self._frames: dict[tuple[Any, ...], Tensor] = {}

    def add_call(self, call: Call) -> None:
        function, arguments, options, result, is_in_place = call
        count = len(self.steps)
        try:
            method = getattr(self, f"_op_{function.__name__.strip('_')}", None)
            _require(all(one.dtype in DTYPES for one in tensors_in(call[1:4])))
            if method is None or not _accepts(method, result, *arguments, **options):
                raise UnusualError
            method(result, *arguments, **options)
        except UnusualError:
            outputs = () if is_in_place else tuple(tensors_in(result))
            self.steps[count:] = [Step(_through_torch, (function, arguments, options, outputs), takes_arrays=False)]

    def _emit(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.steps.append(Step(function, arguments))

    def _varies(self, value: Any) -> bool:
        return any(storage_of(tensor) in self.varying for tensor in tensors_in(value))

    def _scratch(self, *shape: int) -> Tensor:
        scratch = torch.empty(shape, dtype=torch.float32)
        self._scratches.append(scratch)
        self.varying.add(storage_of(scratch))
        return scratch

    def _dense(self, tensor: Tensor) -> Tensor:
        if tensor.is_contiguous() or not self._varies(tensor):
            return tensor.contiguous()
        self._copy(scratch := self._scratch(*tensor.shape), tensor)
        return scratch

    def _dense_rows(self, tensor: Tensor) -> Tensor:
        return tensor if _has_dense_rows(tensor) else self._dense(tensor)

    def _padded(self, tensor: Tensor, margins: tuple[int, ...]) -> Tensor:
        """As `F.pad`, until the next call. The margins are never written, so they stay zero."""
        if not any(margins):
            return self._dense(tensor)
        frame = inside = self._frames.setdefault((tensor.shape, margins), F.pad(tensor, margins).contiguous())
        for axis, before in enumerate(margins[::2], start=1):
            inside = inside.narrow(-axis, before, tensor.shape[-axis])
        self._copy(inside, tensor)
        return frame

    def _copy(self, out: Tensor, values: Tensor) -> None:
        word = WORDS.get(out.shape[-1]) if out.dtype == values.dtype == torch.uint8 else None
        # NumPy's loop costs as much for a pixel's four bytes as for a long row.
        if word and all(_lies_in_words(part, word.itemsize) for part in (out, values)):
            out, values = out.view(word), values.view(word)
        self._emit(np.copyto, out, values, "unsafe")

    # Products.

    def _multiply(
        self, out: Tensor, rows: Tensor, matrices: Tensor, bias: Tensor | None, runs: int = 1, run_stride: int = 0
    ) -> None:
        """out = rows @ matrices + bias. The axes of `matrices` before its last two are also the first of the others.

        With several runs, `rows` shows only where each begins.
        """
        _require(out.dtype == torch.float32 and _has_dense_rows(out) and not self._varies(bias))
        (depth, outputs), group_axes = matrices.shape[-2:], matrices.ndim - 2
        if not self._varies(matrices):
            weights, strides = dense.panels_of(matrices), (depth * LANES, LANES)
        else:
            is_ready = _has_dense_rows(matrices) and outputs % LANES == 0
            weights = matrices if is_ready else self._padded(matrices, (0, -outputs % LANES))
            strides = LANES, weights.stride(-2)
        weight_starts = _offsets(weights, group_axes).reshape(-1)
        targets, starts = (_row_offsets(part, len(weight_starts)) for part in (out, rows))
        bias = dense.padded_to_lanes(out.new_zeros(outputs) if bias is None else bias)
        sizes = outputs, runs, depth // runs, run_stride, *strides
        operands = _flat(out), targets, _flat(rows), starts, _flat(weights), weight_starts
        self._emit(dense.multiply, *operands, bias, sizes, -np.inf)

    def _op_linear(self, out: Tensor, rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> None:
        self._multiply(out, self._dense_rows(rows), weight.T, bias)

    def _op_matmul(self, out: Tensor, rows: Tensor, matrices: Tensor) -> None:
        _require(rows.ndim == matrices.ndim > 1 and rows.shape[:-2] == matrices.shape[:-2])
        self._multiply(out, self._dense_rows(rows), matrices, None)

    def _op_conv2d(self, out: Tensor, images: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> None:
        _require(geometry[2:] == ((1, 1), 1) and all(isinstance(pair, tuple) for pair in geometry[:2]))
        _require(images.ndim == 4 and not self._varies(weight))
        (down, across), (top, left), *_ = geometry
        pixels, out, lines = images.movedim(1, -1), out.movedim(1, -1), weight.shape[2]
        is_pointwise = weight.shape[2:] == (1, 1) and top == left == 0
        pixels = self._dense_rows(pixels) if is_pointwise else self._padded(pixels, (0, 0, left, left, top, top))
        corners = pixels[:, ::down, ::across][:, : out.shape[1], : out.shape[2]]
        self._multiply(out, corners, weight.movedim(1, -1).flatten(1).T, bias, lines, pixels.stride(1))

    def _op_conv_transpose2d(
        self, out: Tensor, images: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any
    ) -> None:
        """If the kernel is the stride, each place in a block of outputs is a linear map of one input pixel."""
        block = tuple(weight.shape[2:])
        _require(geometry == (block, (0, 0), (0, 0), 1, (1, 1)) and not self._varies(weight))
        pixels = self._dense_rows(images.movedim(1, -1))
        places = out.unflatten(3, (-1, block[1])).unflatten(2, (-1, block[0])).permute(3, 5, 0, 2, 4, 1)
        self._multiply(places, pixels.expand(*block, *pixels.shape), weight.permute(2, 3, 0, 1), bias)

    def _op_scaled_dot_product_attention(self, out: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> None:
        logits, shares = (self._scratch(*queries.shape[:-1], keys.shape[-2]) for _ in range(2))
        self._op_matmul(logits, queries, keys.mT)
        self._emit(pointwise.softmax, *self._as_rows(shares, logits), queries.shape[-1] ** -0.5)
        self._op_matmul(out, shares, values)

    # The Mamba kernels.

    def _op_run_vim_block(self, out: Tensor, tokens: Tensor, block: FusedVimBlock) -> None:
        self._emit(vim_block, out, self._dense(tokens), *block.arguments)

    def _op_selective_scan_cpu(self, out: Tensor, u: Tensor, delta: Tensor, A: Tensor, *rest: Any) -> None:
        B, C, D, reverse = rest
        self._emit(scan_forward, out, *map(self._dense, (u, delta, A.T, B, C, D)), reverse)

    def _op_conv_silu_cpu(self, out: Tensor, tokens: Tensor, weight: Tensor, bias: Tensor, lookback: int) -> None:
        self._emit(conv_silu_forward, out, *map(self._dense, (tokens, weight[:, 0].T, bias)), lookback)

    # Along axes.

    def _as_rows(self, out: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        _require(out.is_contiguous())
        return out.view(-1, out.shape[-1]), self._dense(values).view(-1, out.shape[-1])

    def _normalise(self, out: Tensor, values: Tensor, weight: Any, bias: Any, eps: float, is_centred: bool) -> None:
        _require(weight is not None and weight.ndim == 1 and eps is not None)
        bias = torch.zeros_like(weight) if bias is None else bias
        self._emit(pointwise.normalise, *self._as_rows(out, values), weight, bias, eps, is_centred)

    def _op_layer_norm(self, out: Tensor, values: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> None:
        self._normalise(out, values, weight, bias, eps, is_centred=True)

    def _op_rms_norm(self, out: Tensor, values: Tensor, shape: Any, weight: Any, eps: float) -> None:
        self._normalise(out, values, weight, None, eps, is_centred=False)

    def _op_normalize(self, result: Tensor, values: Tensor, p: float, dim: int, eps: float, out: None) -> None:
        _require(p == 2 and dim == -1)
        width = result.shape[-1]
        self._normalise(result, values, result.new_full((width,), width**-0.5), None, eps**2 / width, is_centred=False)

    def _op_softmax(self, out: Tensor, values: Tensor, axis: int) -> None:
        _require(axis == -1)
        self._emit(pointwise.softmax, *self._as_rows(out, values), 1.0)

    def _op_mean(self, out: Tensor, values: Tensor, axes: int | tuple[int, ...], keepdim: bool = False) -> None:
        self._emit(np.add.reduce, values, axes, None, out, keepdim)
        self._op_mul(out, out, out.numel() / values.numel())

    def _op_topk(self, out: tuple[Tensor, Tensor], values: Tensor, count: int, *, largest: bool) -> None:
        _require(not largest)
        self._emit(_smallest, *out, values)

    def _op_scatter(self, out: Tensor, values: Tensor, axis: int, index: Tensor, value: float) -> None:
        _require(out is values and axis == 1 and out.ndim == 2 and not isinstance(value, Tensor))
        self._emit(np.ndarray.__setitem__, out, (torch.arange(len(index))[:, None], index), value)

    # Value by value.

    def _activate(self, kernel: Any, out: Tensor, values: Tensor, inplace: bool = False) -> None:
        order = sorted(range(out.ndim), key=lambda axis: -out.stride()[axis])
        self._emit(kernel, *(part.view(-1) for part in self._as_rows(out.permute(order), values.permute(order))))

    _op_sigmoid = partialmethod(_activate, pointwise.sigmoids)
    _op_silu = partialmethod(_activate, pointwise.silus)
    _op_softplus = partialmethod(_activate, pointwise.softpluses)

    def _op_gelu(self, out: Tensor, values: Tensor, approximate: str = "none") -> None:
        _require(approximate == "none")
        self._activate(pointwise.gelus, out, values)

    def _arithmetic(self, operation: np.ufunc, out: Tensor, *operands: Any) -> None:
        _require(all(part.dtype == out.dtype for part in tensors_in(operands)))
        # A constant is laid out as the result is, which leaves NumPy one flat loop.
        spread = (
            torch.empty_like(out).copy_(part) if isinstance(part, Tensor) and not self._varies(part) else part
            for part in operands
        )
        self._emit(_assign, operation, out, *spread)

    _op_add = partialmethod(_arithmetic, np.add)
    _op_sub = partialmethod(_arithmetic, np.subtract)
    _op_mul = partialmethod(_arithmetic, np.multiply)
    _op_div = partialmethod(_arithmetic, np.divide)
    _op_invert = partialmethod(_arithmetic, np.invert)

    def _op_clamp(self, out: Tensor, values: Tensor, lowest: float, highest: float) -> None:
        _require(None not in (lowest, highest))
        self._arithmetic(np.maximum, out, values, lowest)
        self._arithmetic(np.minimum, out, out, highest)

    def _op_addcmul(self, out: Tensor, base: Tensor, values: Tensor, gains: Tensor) -> None:
        _require(storage_of(out) != storage_of(base))
        self._op_mul(out, values, gains)
        self._op_add(out, out, base)

    def _op_relu(self, out: Tensor, values: Tensor, inplace: bool = False) -> None:
        last = self.steps[-1] if self.steps else None
        if inplace and last and last.function is dense.multiply and _is_all_of(values, last.arguments[0]):
            self.steps[-1] = last._replace(arguments=(*last.arguments[:-1], 0.0))
        else:
            self._arithmetic(np.maximum, out, values, out.new_zeros(()))

    def _op_batch_norm(self, out: Tensor, maps: Tensor, mean: Tensor, variance: Tensor, **options: Any) -> None:
        _require(not options["training"] and options["weight"] is not None and maps.ndim == 4)
        _require(not self._varies((mean, variance, options)))
        gain = options["weight"] * (variance + options["eps"]).rsqrt()
        self._op_mul(out, maps, gain[:, None, None])
        self._op_add(out, out, (options["bias"] - mean * gain)[:, None, None])

    def _op_masked_fill(self, out: Tensor, values: Tensor, mask: Tensor, value: float) -> None:
        self._copy(out, values)
        self._emit(np.copyto, out, value, "unsafe", mask)

    # Copies.

    def _op_cat(self, out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> None:
        for place, part in zip(out.split([part.shape[dim] for part in parts], dim), parts, strict=True):
            self._copy(place, part)

    def _op_stack(self, out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> None:
        self._op_cat(out, [part.unsqueeze(dim) for part in parts], dim)

    def _op_reshape(self, out: Tensor, values: Tensor, *shape: Any) -> None:
        self._copy(out.view(values.shape), values)

    _op_flatten = _op_reshape

    def _op_contiguous(self, out: Tensor, values: Tensor) -> None:
        self._copy(out, values)

    def _op_interpolate(self, out: Tensor, maps: Tensor, *, scale_factor: Any, mode: str, **options: Any) -> None:
        _require(mode == "nearest" and isinstance(scale_factor, int) and maps.ndim == 4)
        blocks = out.unflatten(3, (-1, scale_factor)).unflatten(2, (-1, scale_factor))
        self._copy(blocks, maps[:, :, :, None, :, None])

    def _op_to(self, out: Tensor, values: Tensor, *dtype: torch.dtype) -> None:
        _require(out.dtype == torch.float32)
        self._copy(out, values)

    _op_float = _op_to

    def _op_flip(self, out: Tensor, values: Tensor, *axes: int) -> None:
        _require(all(isinstance(axis, int) for axis in axes))
        index = [slice(None)] * out.ndim
        for axis in axes:
            index[axis] = slice(None, None, -1)
        self._emit(_copy_part, out, values, tuple(index))

    def _op_zeros_like(self, out: Tensor, *shape: Any, dtype: torch.dtype | None = None) -> None:
        self._emit(np.ndarray.fill, out, 0)

    _op_new_zeros = _op_zeros_like


def _accepts(method: Callable[..., None], /, *arguments: Any, **options: Any) -> bool:
    try:
        inspect.signature(method).bind(*arguments, **options)
    except TypeError:
        return False
    return True


def _lies_in_words(values: Tensor, size: int) -> bool:
    return values.stride(-1) == 1 and not any(step % size for step in (values.storage_offset(), *values.stride()[:-1]))


def _is_all_of(values: Tensor, flat: Tensor) -> bool:
    return values.data_ptr() == flat.data_ptr() and values.numel() == flat.numel() == _flat(values).numel()


def _assign(operation: np.ufunc, out: np.ndarray, *operands: Any) -> None:
    operation(*operands, out=out)


def _smallest(out: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    indices[...], out[...] = values.argsort()[..., : out.shape[-1]], np.sort(values)[..., : out.shape[-1]]


def _copy_part(out: np.ndarray, values: np.ndarray, index: tuple[slice, ...]) -> None:
    out[...] = values[index]
