"""Where a network runs."""

import re

import torch

from evtrack.errors import SettingsError


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA when there is one, else the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", name):
        raise SettingsError(f"There is no device {name!r}; choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise SettingsError("PyTorch finds no CUDA device; use --device cpu, or install a CUDA build of PyTorch.")
    if (index := int(name.partition(":")[2] or 0)) >= torch.cuda.device_count():
        raise SettingsError(f"There is no {name}; choose cuda:0 to cuda:{torch.cuda.device_count() - 1}.")
    return torch.device("cuda", index)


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
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
