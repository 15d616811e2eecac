"""Stand-ins for trained layers, with the same tensors in and out. Maps stay channels-last from one to the next."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.nn.cpu.dense import convolve, cosines, linear, pack
from evtrack.nn.cpu.fast_math import Floats, as_arrays
from evtrack.nn.cpu.vim_block import Direction, rms_normalised, vim_block
from evtrack.nn.embedding import ConvStem, Embedded
from evtrack.nn.head import PROBABILITY_MARGIN, CentreHead, Maps
from evtrack.nn.matching import DetailNeck, TemplateMatching
from evtrack.nn.vim import RMS_EPSILON, VimBlock


def _pixels(maps: Tensor) -> Floats:
    return np.ascontiguousarray(maps.numpy().transpose(0, 2, 3, 1))


def _maps(pixels: Floats) -> Tensor:
    return torch.from_numpy(pixels.transpose(0, 3, 1, 2))


def _tokens(pixels: Floats) -> Tensor:
    return torch.from_numpy(pixels.reshape(len(pixels), -1, pixels.shape[-1]))


def _rows(values: Floats) -> Floats:
    return np.ascontiguousarray(values).reshape(-1, values.shape[-1])


def _convolutions(module: nn.Module) -> list[nn.Conv2d]:
    return [part for part in module.modules() if isinstance(part, nn.Conv2d)]


def _packed_conv(layer: nn.Conv2d, relu: bool = False, gain: float = 1) -> tuple[Any, ...]:
    """The arguments of `convolve` after the first."""
    return layer.kernel_size[0], layer.stride[0], layer.padding[0], *pack(gain * layer.weight, layer.bias, relu)


class FusedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._layer = pack(layer.weight, layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.from_numpy(linear(_rows(tokens.numpy()), *self._layer).reshape(*tokens.shape[:-1], -1))


class ThreadedLinear(nn.Module):
    """For large layers: oneDNN uses every core, and on AMD processors is twice as fast as PyTorch's usual MKL."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach()), layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(tokens.contiguous(), self._weight, self._bias, "none", [], "")


class FusedRMSNorm(nn.Module):
    def __init__(self, layer: nn.RMSNorm) -> None:
        super().__init__()
        self.weight, self._gains = layer.weight, as_arrays(layer.weight)[0]

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.from_numpy(rms_normalised(_rows(tokens.numpy()), self._gains, RMS_EPSILON).reshape(tokens.shape))


class FusedVimBlock(nn.Module):
    def __init__(self, block: VimBlock) -> None:
        super().__init__()
        mixer = block.mixer

        def direction(suffix: str, a_log: Tensor, D: Tensor) -> Direction:
            conv, x_proj, dt_proj = (getattr(mixer, name + suffix) for name in ("conv1d", "x_proj", "dt_proj"))
            taps = (conv.weight.flip(-1) if suffix else conv.weight)[:, 0].T
            projections = pack(x_proj.weight)[:], pack(dt_proj.weight, dt_proj.bias)[:]
            return *as_arrays(taps, conv.bias), *projections, *as_arrays(-a_log.exp().T, D)  # type: ignore[return-value]

        to_scans, to_gate = (pack(half)[:] for half in mixer.in_proj.weight.chunk(2))
        scans = direction("", mixer.A_log, mixer.D), direction("_b", mixer.A_b_log, mixer.D_b)
        out_proj = pack(mixer.out_proj.weight / 2)[:]
        self._arguments = as_arrays(block.norm.weight)[0], RMS_EPSILON, to_scans, to_gate, scans, out_proj

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.from_numpy(vim_block(np.ascontiguousarray(tokens.numpy()), *self._arguments))


class FusedStem(nn.Module):
    """Its batch norms must have been folded."""

    def __init__(self, stem: ConvStem) -> None:
        super().__init__()
        first, second, refine, to_tokens = _convolutions(stem)
        self._first, self._second = _packed_conv(first, relu=True, gain=1 / 255), _packed_conv(second, relu=True)
        self._refine, self._to_tokens = _packed_conv(refine, relu=True), _packed_conv(to_tokens)

    def forward(self, crops: Tensor) -> Embedded:
        detail = convolve(convolve(crops.numpy().astype(np.float32, "C"), *self._first), *self._second)
        detail += convolve(detail, *self._refine)
        return Embedded(_tokens(convolve(detail, *self._to_tokens)), _maps(detail))


class FusedMatching(nn.Module):
    """Its batch norm must have been folded."""

    def __init__(self, matching: TemplateMatching) -> None:
        super().__init__()
        key, gather, to_tokens = _convolutions(matching)
        self._key, self._memory_key = (
            pack(key.weight, key.bias),
            pack(matching.memory_key.weight, matching.memory_key.bias),
        )
        self._gather, self._to_tokens = _packed_conv(gather, relu=True), _packed_conv(to_tokens)

    def forward(self, template_detail: Tensor, memory: Tensor, search_detail: Tensor) -> tuple[Tensor, Tensor]:
        similarities = []
        for template, tokens, search in zip(
            _pixels(template_detail), memory.numpy(), _pixels(search_detail), strict=True
        ):
            keys = linear(_rows(template[1:-1, 1:-1]), *self._key), linear(_rows(tokens), *self._memory_key)
            similarity = cosines(linear(_rows(search), *self._key), np.concatenate(keys))
            similarities.append(similarity.reshape(*search.shape[:2], -1))
        evidence = convolve(np.array(similarities), *self._gather)
        return _maps(evidence), _tokens(convolve(evidence, *self._to_tokens))


class FusedNeck(nn.Module):
    """Its first batch norm is folded into the three maps before it. The second must have been folded."""

    def __init__(self, neck: DetailNeck) -> None:
        super().__init__()
        from_detail, from_evidence, blend = _convolutions(neck)
        norm = next(part for part in neck.modules() if isinstance(part, nn.BatchNorm2d))
        gain = norm.weight * (norm.get_buffer("running_var") + norm.eps).rsqrt()
        biases = sum(layer.get_parameter("bias") for layer in (neck.upsample, from_detail, from_evidence))
        bias = (biases - norm.get_buffer("running_mean")) * gain + norm.bias
        # A transposed convolution whose kernel is its stride is a linear map from each token to a block of pixels.
        self._upsample = pack((neck.upsample.weight.permute(2, 3, 1, 0) * gain[:, None]).flatten(0, 2))
        self._from_detail = pack(from_detail.weight.flatten(1) * gain[:, None], bias)
        self._from_evidence = pack(from_evidence.weight.flatten(1) * gain[:, None])
        self._blend = _packed_conv(blend, relu=True)

    def forward(self, tokens: Tensor, detail: Tensor, evidence: Tensor) -> Tensor:
        batch, _, rows, columns = tokens.shape
        joined = linear(_rows(_pixels(detail)), *self._from_detail).reshape(batch, rows, 2, columns, -1)
        joined += linear(_rows(_pixels(evidence)), *self._from_evidence).reshape(joined.shape)
        joined += linear(_rows(_pixels(tokens)), *self._upsample).reshape(batch, rows, columns, 2, -1).swapaxes(2, 3)
        return _maps(convolve(np.maximum(joined, 0).reshape(batch, 2 * rows, 2 * columns, -1), *self._blend))


class FusedHead(nn.Module):
    """The three branches side by side, as one. Their batch norms must have been folded."""

    def __init__(self, head: CentreHead) -> None:
        super().__init__()
        self._layers = []
        for number in range(1, head.depth + 1):
            branches = [head.get_submodule(f"conv{number}_{name}") for name in ("ctr", "size", "offset")]
            layers = [_convolutions(branch)[0] for branch in branches]
            inputs = layers[0].in_channels
            # After the first layer each branch reads only its own third.
            weights = [
                F.pad(layer.weight, (0, 0, 0, 0, index * inputs, (2 - index) * inputs)) if number > 1 else layer.weight
                for index, layer in enumerate(layers)
            ]
            bias = torch.cat([layer.get_parameter("bias") for layer in layers])
            shape = layers[0].kernel_size[0], 1, int(layers[0].padding[0])
            self._layers.append((*shape, *pack(torch.cat(weights), bias, relu=number < head.depth)))

    def forward(self, features: Tensor) -> Maps:
        pixels = _pixels(features)
        for layer in self._layers:
            pixels = convolve(pixels, *layer)
        outputs = torch.from_numpy(pixels.transpose(0, 3, 1, 2).copy())
        shares = outputs[:, :3].sigmoid().clamp_(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)
        return Maps(shares[:, 0], shares[:, 1:], outputs[:, 3:])
