"""Turn a trained network into a quicker one that gives the same answers, and can no longer learn or be saved."""

import copy
import platform
from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from evtrack.nn.gpu import layers as gpu_layers


class ThreadedLinear(nn.Module):
    """For large layers: oneDNN uses every core, and on AMD processors is twice as fast as PyTorch's usual MKL."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach()), layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(tokens.contiguous(), self._weight, self._bias, "none", [], "")


def fused_for_cpu(network: nn.Module, is_compact: bool) -> nn.Module:
    """In float32."""
    return _folded(network) if is_compact else _replaced(_folded(network), _large_layer)


def fused_for_gpu(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    return fused_as(_replaced(_folded(network), gpu_layers.stand_in), dtype)


def fused_as(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """With its matrices in `dtype`, so that autocast need not convert them on every step."""
    fused = _folded(network)
    for layer in fused.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            for name, parameter in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(parameter.to(dtype), requires_grad=False))
    return fused


def _folded(network: nn.Module) -> nn.Module:
    """A copy that shares the tensors, with each batch norm that follows a convolution folded into it."""

    def fold(module: nn.Module) -> nn.Module | None:
        match list(module) if isinstance(module, nn.Sequential) else None:
            case [nn.Conv2d() as convolution, nn.BatchNorm2d() as norm, *rest]:
                return nn.Sequential(fuse_conv_bn_eval(convolution, norm), *rest)
        return None

    shared = {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())}
    return _replaced(copy.deepcopy(network, shared), fold)


def _replaced(module: nn.Module, stand_in: Callable[[nn.Module], nn.Module | None]) -> nn.Module:
    if (replacement := stand_in(module)) is not None:
        return replacement.eval()
    for name, child in module.named_children():
        setattr(module, name, _replaced(child, stand_in))
    return module


def _large_layer(module: nn.Module) -> nn.Module | None:
    has_onednn = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
    return ThreadedLinear(module) if has_onednn and isinstance(module, nn.Linear) else None
