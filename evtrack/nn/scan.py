"""The selective scan, on whichever implementation suits the tensors."""

from torch import Tensor

from evtrack.nn.kernel_tools import kernels_accept
from evtrack.nn.scan_cpu import selective_scan_cpu
from evtrack.nn.scan_reference import selective_scan_reference


def selective_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, reverse: bool = False
) -> Tensor:
    """See `selective_scan_reference` for the recurrence and the shapes."""
    scan = selective_scan_cpu if kernels_accept(u) else selective_scan_reference
    return scan(u, delta, A, B, C, D, reverse)
