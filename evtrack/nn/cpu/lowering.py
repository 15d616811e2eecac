"""From recorded torch operations to steps that write into given memory.

The frequent operations become calls of Numba kernels or NumPy. Any other, and any unusual form of these, stays a call
of torch, so a change to a network can make it slower here, but not wrong.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evtrack.nn.cpu import pointwise
from evtrack.nn.cpu.fast_math import LOG2_E
from evtrack.nn.cpu.products import ProductWriter
from evtrack.nn.cpu.recording import Call, Recorder, storage_of, tensors_in, with_tensors
from evtrack.nn.cpu.scan import scan_forward
from evtrack.nn.cpu.steps import Step, UnusualError, require
from evtrack.nn.cpu.token_conv import conv_silu_forward

DTYPES = torch.float32, torch.int64, torch.uint8, torch.bool


def lower(recorder: Recorder, outputs: tuple[Any, ...], in_bytes: bool) -> tuple[list[Step], set[int]]:
    """The steps, and the storages that they write. All other tensors in them must be kept as they are.

    With `in_bytes`, the larger layers multiply in 8 bits.
    """
    needs = [set(map(storage_of, tensors_in(outputs)))]
    for call in reversed(recorder.calls[1:]):
        needs.append(needs[-1].union(map(storage_of, tensors_in((call.arguments, call.options)))))
    lowering = _Lowering(set(recorder.varying), in_bytes)
    for call in recorder.calls:
        lowering.add_call(call, needs.pop())
    return lowering.steps, lowering.varying


def _through_torch(function: Callable[..., Any], arguments: Any, options: Any, outputs: Sequence[Tensor]) -> None:
    for out, values in zip(outputs, tensors_in(function(*arguments, **options)), strict=False):
        out.copy_(values)


class _Lowering(ProductWriter):
    """Each method named `_op_NAME` takes the result of the torch function NAME, and then that function's arguments."""

    def add_call(self, call: Call, read_later: set[int]) -> None:
        function, arguments, options, result, is_in_place = call
        self._read_later, before = read_later, list(self.steps)
        try:
            method = getattr(self, f"_op_{function.__name__.strip('_')}", None)
            require(all(one.dtype in DTYPES for one in tensors_in(call[1:4])))
            if method is None or not _accepts(method, result, *arguments, **options):
                raise UnusualError
            method(result, *arguments, **options)
        except UnusualError:
            outputs = () if is_in_place else tuple(tensors_in(result))
            self.steps = [*before, Step(_through_torch, (function, arguments, options, outputs), takes_arrays=False)]

    def _op_scaled_dot_product_attention(self, out: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> None:
        logits, shares = (self._scratch(*queries.shape[:-1], keys.shape[-2]) for _ in range(2))
        self._op_matmul(logits, queries, keys.mT)
        self._emit(pointwise.softmax, *self._as_rows(shares, logits), queries.shape[-1] ** -0.5)
        self._op_matmul(out, shares, values)

    # The Mamba kernels.

    def _op_selective_scan_cpu(self, out: Tensor, u: Tensor, delta: Tensor, A: Tensor, *rest: Any) -> None:
        B, C, D, reverse = rest
        require(not self._varies(A))
        inputs = *map(self._dense, (u, delta, A.T * float(LOG2_E))), B, C, self._dense(D)
        self._emit(scan_forward, out, self._scratch(*A.T.shape), *inputs, reverse)

    def _op_conv_silu_cpu(self, out: Tensor, tokens: Tensor, weight: Tensor, bias: Tensor, lookback: int) -> None:
        self._emit(conv_silu_forward, out, *map(self._dense, (tokens, weight[:, 0].T, bias)), lookback)

    # Along axes.

    def _as_rows(self, out: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        require(out.is_contiguous())
        return out.view(-1, out.shape[-1]), self._dense(values).view(-1, out.shape[-1])

    def _normalise(self, out: Tensor, values: Tensor, weight: Any, bias: Any, eps: float, is_centred: bool) -> None:
        require(weight is not None and weight.ndim == 1 and eps is not None)
        bias = torch.zeros_like(weight) if bias is None else bias
        self._emit(pointwise.normalise, *self._as_rows(out, values), weight, bias, eps, is_centred)

    def _op_layer_norm(self, out: Tensor, values: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> None:
        self._normalise(out, values, weight, bias, eps, is_centred=True)

    def _op_rms_norm(self, out: Tensor, values: Tensor, shape: Any, weight: Any, eps: float) -> None:
        self._normalise(out, values, weight, None, eps, is_centred=False)

    def _op_normalize(self, result: Tensor, values: Tensor, p: float, dim: int, eps: float, out: None) -> None:
        require(p == 2 and dim == -1)
        width = result.shape[-1]
        self._normalise(result, values, result.new_full((width,), width**-0.5), None, eps**2 / width, is_centred=False)

    def _op_softmax(self, out: Tensor, values: Tensor, axis: int) -> None:
        require(axis == -1)
        self._emit(pointwise.softmax, *self._as_rows(out, values), 1.0)

    def _op_mean(self, out: Tensor, values: Tensor, axes: int | tuple[int, ...], keepdim: bool = False) -> None:
        self._emit(np.add.reduce, values, axes, None, out, keepdim)
        self._op_mul(out, out, out.numel() / values.numel())

    def _op_topk(self, out: tuple[Tensor, Tensor], values: Tensor, count: int, *, largest: bool) -> None:
        require(not largest)
        self._emit(_smallest, *out, values)

    def _op_scatter(self, out: Tensor, values: Tensor, axis: int, index: Tensor, value: float) -> None:
        require(out is values and axis == 1 and out.ndim == 2 and not isinstance(value, Tensor))
        self._emit(np.ndarray.__setitem__, out, (torch.arange(len(index))[:, None], index), value)

    # Value by value.

    def _activate(self, kernel: Any, out: Tensor, values: Tensor, inplace: bool = False) -> None:
        order = _memory_order(out)
        self._emit(kernel, *(part.view(-1) for part in self._as_rows(out.permute(order), values.permute(order))))

    _op_sigmoid = partialmethod(_activate, pointwise.sigmoids)
    _op_silu = partialmethod(_activate, pointwise.silus)
    _op_softplus = partialmethod(_activate, pointwise.softpluses)

    def _op_gelu(self, out: Tensor, values: Tensor, approximate: str = "none") -> None:
        require(approximate == "none")
        self._activate(pointwise.gelus, out, values)

    def _arithmetic(self, operation: np.ufunc, out: Tensor, *operands: Any) -> None:
        require(all(part.dtype == out.dtype for part in tensors_in(operands)))
        # A constant is laid out as the result is. NumPy is quickest if all then lie in order.
        order, parts = _memory_order(out), [out]
        for part in operands:
            if isinstance(part, Tensor):
                part = part.expand_as(out) if self._varies(part) else torch.empty_like(out).copy_(part)
            parts.append(part)
        self._emit(operation, *with_tensors(parts, lambda part: part.permute(order)))

    _op_add = partialmethod(_arithmetic, np.add)
    _op_sub = partialmethod(_arithmetic, np.subtract)
    _op_mul = partialmethod(_arithmetic, np.multiply)
    _op_div = partialmethod(_arithmetic, np.divide)
    _op_invert = partialmethod(_arithmetic, np.invert)

    def _op_clamp(self, out: Tensor, values: Tensor, lowest: float, highest: float) -> None:
        require(None not in (lowest, highest))
        self._arithmetic(np.maximum, out, values, lowest)
        self._arithmetic(np.minimum, out, out, highest)

    def _op_addcmul(self, out: Tensor, base: Tensor, values: Tensor, gains: Tensor) -> None:
        require(storage_of(out) != storage_of(base))
        self._op_mul(out, values, gains)
        self._op_add(out, out, base)

    def _op_relu(self, out: Tensor, values: Tensor, inplace: bool = False) -> None:
        if not (inplace and self._fuse_relu(values)):
            self._arithmetic(np.maximum, out, values, out.new_zeros(()))

    def _op_batch_norm(self, out: Tensor, maps: Tensor, mean: Tensor, variance: Tensor, **options: Any) -> None:
        require(not options["training"] and options["weight"] is not None and maps.ndim == 4)
        require(not self._varies((mean, variance, options)))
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
        require(mode == "nearest" and isinstance(scale_factor, int) and maps.ndim == 4)
        blocks = out.unflatten(3, (-1, scale_factor)).unflatten(2, (-1, scale_factor))
        self._copy(blocks, maps[:, :, :, None, :, None])

    def _op_to(self, out: Tensor, values: Tensor, *dtype: torch.dtype) -> None:
        require(out.dtype == torch.float32)
        self._copy(out, values)

    _op_float = _op_to

    def _op_flip(self, out: Tensor, values: Tensor, *axes: int) -> None:
        require(all(isinstance(axis, int) for axis in axes))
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


def _memory_order(tensor: Tensor) -> list[int]:
    """Its axes, from the longest stride to the shortest."""
    return sorted(range(tensor.ndim), key=lambda axis: -tensor.stride()[axis])


def _smallest(out: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    indices[...], out[...] = values.argsort()[..., : out.shape[-1]], np.sort(values)[..., : out.shape[-1]]


def _copy_part(out: np.ndarray, values: np.ndarray, index: tuple[slice, ...]) -> None:
    out[...] = values[index]
