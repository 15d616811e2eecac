"""A pair of selective scans as a Triton kernel that is laid out for small batches. For inference.

A program is one warp, whose threads each keep some states in registers and take the steps in order. That is the least
work, but one sequence then fills only a small part of a GPU. So the sequence is cut into segments: a first launch finds
what each adds to the state, and the second starts each from what those before it leave. Tiles are (steps, states,
channels), and the letters are the reference's.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from evtrack.nn.gpu.scan import _laid_out
from evtrack.nn.gpu.scan_kernels import _chain, _delta, _load, _this_scan
from evtrack.nn.reference import ScanInputs

# 16 states for each of a warp's threads, 8 steps at a time.
TILE_STATES, STEPS = 512, 8
# About one for each warp scheduler of a large GPU.
WANTED_PROGRAMS = 600
MIN_SEGMENT_STEPS = 16
LOG2_E = tl.constexpr(1.4426950408889634)


def infer_scan_pair(first: ScanInputs, second: ScanInputs, gate: Tensor | None) -> tuple[Tensor, Tensor]:
    """See `scan_pair`."""
    (batch, length, channels), states = first.u.shape, first.a_log.shape[1]
    tile_states = triton.next_power_of_2(states)
    tile_channels = max(1, min(32, TILE_STATES // tile_states))
    blocks = triton.cdiv(channels, tile_channels)
    wanted_segments = max(1, WANTED_PROGRAMS // (2 * batch * blocks))
    segment_steps = max(MIN_SEGMENT_STEPS, STEPS * triton.cdiv(length, STEPS * wanted_segments))
    segments = triton.cdiv(length, segment_steps)
    ys = first.u.new_empty(2, batch, length, channels)
    # For each segment: the states at its end if they start from zero, and then the sum of Δ.
    shape = 2, batch, segments, blocks, tile_states + 1, tile_channels
    summaries = first.u.new_empty(shape, dtype=torch.float32) if segments > 1 else None
    inputs, strides = _laid_out(gate, [*first[:-1], *second[:-1]])
    sizes = length, segment_steps, first.reverse + 2 * second.reverse, channels, states, *strides
    for out in [None] * (segments > 1) + [ys]:
        scan_segments[batch * segments, blocks, 2](
            *inputs, out, summaries, *sizes, STEPS, tile_states, tile_channels, num_warps=1
        )
    return ys[0], ys[1]


@triton.jit
def _advance(state: tl.tensor, delta: tl.tensor, drive: tl.tensor, rate: tl.tensor) -> tuple[tl.tensor, ...]:
    """The states after each step, and after the last. A thread holds all steps, so the selections cost nothing."""
    steps, decay = tl.arange(0, drive.shape[0])[:, None, None], tl.exp2(delta[:, None, :] * rate)
    _, h = tl.associative_scan((decay, tl.where(steps == 0, drive + decay * state, drive)), 0, _chain)
    return h, tl.sum(tl.where(steps == drive.shape[0] - 1, h, -0.0), 0)


# Wide loads of the summaries would spread the steps over the threads.
@triton.jit(
    do_not_specialize=["length", "segment_steps", "reversed_scans"], do_not_specialize_on_alignment=["summaries"]
)
def scan_segments(
    first: tl.tuple,
    second: tl.tuple,
    gates: tl.tensor,
    ys: tl.tensor,
    summaries: tl.tensor,
    length: int,
    segment_steps: int,
    reversed_scans: int,
    channels: tl.constexpr,
    states: tl.constexpr,
    u_stride: tl.constexpr,
    logit_stride: tl.constexpr,
    state_stride: tl.constexpr,
    gate_stride: tl.constexpr,
    STEPS: tl.constexpr,
    STATES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Writes `summaries` if `ys` is None. Otherwise it reads them, unless they are None too, and writes `ys`."""
    us, logits, a_logs, Bs, Cs, Ds = _this_scan(first, second)
    scan, segments = tl.program_id(2), tl.cdiv(length, segment_steps)
    sequence, segment = (tl.program_id(0) // segments).to(tl.int64), tl.program_id(0) % segments
    own, n, tile_steps = tl.arange(0, CHANNELS), tl.arange(0, STATES), tl.arange(0, STEPS)
    e = tl.program_id(1) * CHANNELS + own
    has_cell = (e < channels)[None, :] & (n < states)[:, None]
    rate = -LOG2_E * tl.exp(_load(a_logs + e[None, :] * states + n[:, None], has_cell))
    state, elapsed = tl.zeros((STATES, CHANNELS), tl.float32), tl.zeros((STEPS, CHANNELS), tl.float32)
    if summaries is not None:
        size, cells = (STATES + 1) * CHANNELS, n[:, None] * CHANNELS + own[None, :]
        first_segment = scan * tl.num_programs(0) + sequence * segments
        summaries += (first_segment * tl.num_programs(1) + tl.program_id(1)) * size
        if ys is not None:
            for start in range(0, segment, STEPS):
                earlier = (start + tile_steps)[:, None]
                places, is_earlier = summaries + earlier * tl.num_programs(1) * size, earlier < segment
                ends = _load(places[:, :, None] + cells, is_earlier[:, :, None])
                _, state = _advance(state, _load(places + STATES * CHANNELS + own, is_earlier), ends, rate)
    is_reversed, end = (reversed_scans >> scan) & 1 == 1, tl.minimum(length, (segment + 1) * segment_steps)
    for start in range(segment * segment_steps, end, STEPS):
        steps = (start + tile_steps)[:, None]
        rows = sequence * length + tl.where(is_reversed, length - 1 - steps, steps)
        has_e, has_n = (steps < end) & (e < channels), (steps < end) & (n < states)
        u, logit = _load(us + rows * u_stride + e, has_e), _load(logits + rows * logit_stride + e, has_e)
        B = _load(Bs + rows * state_stride + n, has_n)
        if ys is not None:
            C = _load(Cs + rows * state_stride + n, has_n)
            if gates is not None:
                gate = _load(gates + rows * gate_stride + e, has_e)
        delta = _delta(logit, has_e)
        h, state = _advance(state, delta, (delta * u)[:, None, :] * B[:, :, None], rate)
        if ys is None:
            elapsed += delta
        else:
            y = tl.sum(h * C[:, :, None], 1) + _load(Ds + e, e < channels) * u
            if gates is not None:
                y *= gate * tl.sigmoid(gate)
            tl.store(ys + (scan * (tl.num_programs(0) // segments) * length + rows) * channels + e, y, has_e)
    if ys is None:
        summaries += segment * tl.num_programs(1) * size
        tl.store(summaries + cells, state)
        tl.store(summaries + STATES * CHANNELS + own, tl.sum(elapsed, 0))
