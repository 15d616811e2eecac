"""The short convolution and SiLU as one Triton kernel. For inference."""

import triton
import triton.language as tl
from torch import Tensor

TOKENS, CHANNELS = 16, 128


@triton.jit
def conv_silu_kernel(
    tokens: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    length: int,
    channels: int,
    token_stride: int,
    LOOKBACK: tl.constexpr,
    TAPS: tl.constexpr,
    MIRRORED: tl.constexpr,
    COPIES: tl.constexpr,
    TOKENS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    first = tl.program_id(0).to(tl.int64) * length
    t = (tl.program_id(1) * TOKENS + tl.arange(0, TOKENS))[:, None]
    e = (tl.program_id(2) // COPIES * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    output = tl.program_id(2) % COPIES * channels + e
    total = tl.zeros((TOKENS, CHANNELS), tl.float32) + tl.load(bias + output, e < channels, 0)
    for k in tl.static_range(TAPS):
        source = t + (k - LOOKBACK)
        inside = (source >= 0) & (source < length) & (e < channels)
        tap = tl.load(weight + output * TAPS + (TAPS - 1 - k if MIRRORED else k), e < channels, 0)
        total += tap * tl.load(tokens + (first + source) * token_stride + e, inside, 0).to(tl.float32)
    tl.store(out + (first + t) * (COPIES * channels) + output, total * tl.sigmoid(total), (t < length) & (e < channels))


def evenly_spaced(tokens: Tensor) -> Tensor:
    """(batch, length, width) with dense tokens that lie one stride apart; a slice of wider tokens needs no copy."""
    batch_stride, token_stride, last_stride = tokens.stride()
    return tokens if last_stride == 1 and batch_stride == tokens.shape[1] * token_stride else tokens.contiguous()


def conv_silu_triton(tokens: Tensor, weight: Tensor, bias: Tensor, lookback: int, mirrored: bool) -> Tensor:
    """See `conv_silu`."""
    tokens, (batch, length, channels) = evenly_spaced(tokens), tokens.shape
    out, copies = tokens.new_empty(batch, length, len(weight)), len(weight) // channels
    sizes = length, channels, tokens.stride(1), lookback, weight.shape[-1], mirrored, copies, TOKENS, CHANNELS
    grid = batch, triton.cdiv(length, TOKENS), copies * triton.cdiv(channels, CHANNELS)
    conv_silu_kernel[grid](tokens, weight.contiguous(), bias, out, *sizes)
    return out
