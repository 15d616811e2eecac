"""Where a network runs."""

import re
import warnings
from collections.abc import Callable
from typing import TypeVar

import torch

from evtrack.errors import EvtrackWarning, SettingsError

Made = TypeVar("Made")

CPU = torch.device("cpu")
# PyTorch raises a plain RuntimeError for most of them.
GPU_FAULT = re.compile("cuda|cublas|cudnn", re.IGNORECASE)
MAX_CAUSE_LETTERS = 200


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA if there is a GPU that works, else the CPU. See `device_trial` for which of them is faster."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", name):
        raise SettingsError(f"There is no device {name!r}; choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if not torch.cuda.is_available():
        raise SettingsError("PyTorch finds no CUDA device; use --device cpu, or install a CUDA build of PyTorch.")
    if (index := int(name.partition(":")[2] or 0)) >= torch.cuda.device_count():
        raise SettingsError(f"There is no {name}; choose cuda:0 to cuda:{torch.cuda.device_count() - 1}.")
    return run_on(torch.device("cuda", index), _tried, may_fall_back=name == "auto")


def run_on(device: torch.device, work: Callable[[torch.device], Made], may_fall_back: bool) -> Made:
    """`work(device)`. If a GPU is too old, full or broken for it: SettingsError, or a warning and `work(CPU)`."""
    try:
        return work(device)
    except RuntimeError as error:
        if device.type != "cuda" or not GPU_FAULT.search(str(error)):
            raise
        if not may_fall_back:
            raise SettingsError(f"The GPU fails ({brief_cause(error)}); use --device cpu.") from error
        warnings.warn(f"The GPU fails ({brief_cause(error)}); going on with the CPU.", EvtrackWarning, stacklevel=2)
    return work(CPU)


def brief_cause(error: Exception) -> str:
    """A driver's or a compiler's error, on one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:MAX_CAUSE_LETTERS]}"


def half_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where it is native, because it cannot overflow."""
    if has_fast_bfloat16(device):
        return torch.bfloat16
    if device.type == "cpu":
        raise SettingsError("This processor has no bfloat16, so half precision would be slower; leave out --precision.")
    return torch.float16


def has_fast_bfloat16(device: torch.device) -> bool:
    """Elsewhere it is emulated, and many times slower than float32."""
    if device.type == "cuda":
        # PyTorch answers for the current device.
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _tried(device: torch.device) -> torch.device:
    """PyTorch also lists a GPU that it has no kernels for, or whose memory is all taken."""
    square = torch.ones(8, 8, dtype=torch.float32, device=device)
    (square @ square).cpu()
    return device
