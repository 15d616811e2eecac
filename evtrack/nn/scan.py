"""The selective scan and its convolution, on whichever back end is in use."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.errors import EvtrackWarning
from evtrack.nn.cpu.scan import selective_scan_cpu
from evtrack.nn.cpu.token_conv import conv_silu_cpu
from evtrack.nn.devices import brief_cause
from evtrack.nn.mamba_ssm_scan import selective_scan_mamba_ssm
from evtrack.nn.reference import ScanInputs, conv_silu_reference, selective_scan_reference
from evtrack.settings import ScanBackEnd

SINGLE_SCANS = {
    "numba": selective_scan_cpu,
    "mamba-ssm": selective_scan_mamba_ssm,
    "reference": selective_scan_reference,
}

_chosen: ContextVar[ScanBackEnd | None] = ContextVar("scan back end", default=None)


@cache
def usual_back_end(device: torch.device) -> ScanBackEnd:
    if device.type == "cpu":
        return "numba"
    if device.type != "cuda" or not find_spec("triton"):
        return "reference"
    try:
        with torch.cuda.device(device):
            try_triton(device)
    except Exception as error:  # Compilers fail in every way.
        message = f"Triton does not work ({brief_cause(error)}), so the GPU is slow; install a C compiler."
        warnings.warn(message, EvtrackWarning, stacklevel=2)
        return "reference"
    return "triton"


def try_triton(device: torch.device) -> None:
    """Runs one small scan. Triton is installed with PyTorch, but needs a C compiler and a recent GPU."""
    ones = torch.ones(1, 16, 16, dtype=torch.float32, device=device)
    inputs = ScanInputs(ones, ones, ones[0], ones, ones, ones[0, 0])
    with scanning_with("triton"):
        scan_pair(inputs, inputs)[0].cpu()


@contextmanager
def scanning_with(back_end: ScanBackEnd) -> Iterator[None]:
    """For this thread alone."""
    token = _chosen.set(back_end)
    try:
        yield
    finally:
        _chosen.reset(token)


def scan_pair(first: ScanInputs, second: ScanInputs, gate: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Two scans of one shape, each times SiLU(gate) if there is one. Every block of both networks has such a pair."""
    back_end = _back_end_for(first.u)
    if back_end == "triton":
        from evtrack.nn.gpu.scan import scan_pair_triton

        return scan_pair_triton(first, second, gate)
    y_first, y_second = (SINGLE_SCANS[back_end](*inputs.activated()) for inputs in (first, second))
    if gate is None:
        return y_first, y_second
    gate = F.silu(gate)
    return y_first * gate, y_second * gate


def conv_silu(tokens: Tensor, convolution: nn.Conv1d, lookback: int, mirrored: bool = False) -> Tensor:
    """`conv_silu_reference` with this layer's taps, in reverse order if `mirrored`.

    A layer with several times the tokens' channels convolves that many copies of them, side by side.
    """
    back_end, weight, bias = _back_end_for(tokens), convolution.weight, convolution.bias
    assert bias is not None
    if back_end == "triton" and not torch.is_grad_enabled():
        from evtrack.nn.gpu.token_conv import conv_silu_triton

        return conv_silu_triton(tokens, weight, bias, lookback, mirrored)
    convolve = conv_silu_cpu if back_end == "numba" else conv_silu_reference
    if (copies := len(weight) // tokens.shape[-1]) > 1:
        tokens = tokens.repeat(1, 1, copies)
    return convolve(tokens, weight.flip(-1) if mirrored else weight, bias, lookback)


def _back_end_for(tensor: Tensor) -> ScanBackEnd:
    # The kernels compute in float32, which would silently cost float64 its precision.
    return "reference" if tensor.dtype == torch.float64 else _chosen.get() or usual_back_end(tensor.device)
