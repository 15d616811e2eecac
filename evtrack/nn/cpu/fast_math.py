"""What the Numba kernels share. Numba's cache does not notice edits here: delete `__pycache__` after one."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from evtrack.jit import cached_njit, inner_njit

if TYPE_CHECKING:
    from torch import Tensor

Floats: TypeAlias = NDArray[np.float32]

LOG2_E = np.float32(np.log2(np.e))
# Decays below 2^-60 are as good as zero, and smaller ones would breed denormals, which are slow.
MIN_EXPONENT = np.float32(-60)
# Everything but the no-NaN and no-infinity promises, so that a diverged run still shows as NaN.
FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
allocating_kernel = cached_njit(nogil=True, fastmath=FAST_MATH, error_model="numpy")
kernel = cached_njit(nogil=True, fastmath=FAST_MATH, error_model="numpy", _nrt=False)


def _bit_cast(signature: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda typing_context, value: (signature, generate))


# As a number's `view`, which is slow to compile.
bits_of, from_bits = _bit_cast(types.int32(types.float32)), _bit_cast(types.float32(types.int32))


@inner_njit
def exp2(x: np.float32) -> np.float32:
    """2^x for x ≤ 0, within 2e-7 relative. libm's version would stop the loop from vectorising."""
    x = x if x > MIN_EXPONENT else MIN_EXPONENT
    whole = np.rint(x)
    f = x - whole
    # A degree-5 fit on [−½, ½] that is exact at 0, where errors would pile up over a long sequence.
    p = np.float32(1.32647272e-3) * f + np.float32(9.67151265e-3)
    p = p * f + np.float32(5.55073374e-2)
    p = p * f + np.float32(2.40222421e-1)
    p = p * f + np.float32(6.93146978e-1)
    return (p * f + np.float32(1)) * from_bits((np.int32(whole) + 127) << 23)


@inner_njit
def sigmoid(x: np.float32) -> np.float32:
    small = exp2(-abs(x) * LOG2_E)
    return (np.float32(1) if x > 0 else small) / (np.float32(1) + small)


@inner_njit
def softplus(x: np.float32) -> np.float32:
    small = exp2(-abs(x) * LOG2_E)
    # log(1 + s) = 2·atanh(z), whose series is exact to float32 by z^13, as z ≤ ⅓.
    z = small / (np.float32(2) + small)
    square = z * z
    series = (np.float32(2 / 13) * square + np.float32(2 / 11)) * square + np.float32(2 / 9)
    series = ((series * square + np.float32(2 / 7)) * square + np.float32(2 / 5)) * square + np.float32(2 / 3)
    return (np.float32(0) if x < 0 else x) + z * (series * square + np.float32(2))


def as_arrays(*tensors: "Tensor") -> list[Floats]:
    return [tensor.detach().float().contiguous().numpy() for tensor in tensors]
