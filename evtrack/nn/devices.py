"""Where a network runs."""

import torch

from evtrack.errors import SettingsError


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA when there is one, else the CPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise SettingsError(f"There is no device {name!r}; choose auto, cpu or cuda.")
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise SettingsError("PyTorch finds no CUDA device; use --device cpu, or install a CUDA build of PyTorch.")
    return torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Elsewhere it is emulated, and many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
