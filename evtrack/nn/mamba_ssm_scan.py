"""The scan of the optional mamba-ssm package. Only its public function is used, which Vim's fork leaves alone."""

from collections.abc import Callable

from torch import Tensor

from evtrack.errors import SettingsError


def load_selective_scan_fn() -> Callable[..., Tensor]:
    try:
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
    except ImportError as error:
        raise SettingsError(
            f"mamba-ssm cannot be loaded ({error}); pip install --no-build-isolation mamba-ssm, or leave out --scan."
        ) from error
    return selective_scan_fn


def selective_scan_mamba_ssm(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, reverse: bool = False
) -> Tensor:
    """`selective_scan_reference`. mamba-ssm has the tokens last, all in one type, and A and D in float32."""
    dtype = u.dtype
    u, delta, B, C = ((part.flip(1) if reverse else part).mT.to(dtype).contiguous() for part in (u, delta, B, C))
    y = load_selective_scan_fn()(u, delta, A.float(), B, C, D.float()).mT
    return y.flip(1) if reverse else y
