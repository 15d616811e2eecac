"""Triton kernels for a pair of selective scans, with softplus, the exponential of A, the skip and the gate fused in.

A program takes one scan of one sequence, and a few channels with all their states. It goes through the tokens in
chunks, and scans each chunk in parallel. Tiles are (steps, states, channels), because Triton spreads its threads over
the last axis first: with enough channels, each thread then scans and sums in its own registers.
The letters are the reference's.

`first` and `second` are each scan's u, Δ logit, A log, B, C and D. `strides` lie between the tokens of u, of the
Δ logit, of B and C, and of the gate. Every other tensor is dense, with the scan as its first axis.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _chain(decay: tl.tensor, state: tl.tensor, later_decay: tl.tensor, drive: tl.tensor) -> tuple[tl.tensor, ...]:
    return decay * later_decay, state * later_decay + drive


@triton.jit
def _this_scan(first: tl.tuple, second: tl.tuple) -> tuple[tl.tensor, ...]:
    u, logit, a_log, B, C, D = first
    if tl.program_id(2) == 1:
        u, logit, a_log, B, C, D = second
    return u, logit, a_log, B, C, D


@triton.jit
def _rows(steps: tl.tensor, length: int, reversed_scans: int) -> tl.tensor:
    """(steps, 1): the tokens that this program meets at those steps, counted through the batch."""
    is_reversed = (reversed_scans >> tl.program_id(2)) & 1 == 1
    return (tl.program_id(0).to(tl.int64) * length + tl.where(is_reversed, length - 1 - steps, steps))[:, None]


@triton.jit
def _load(pointers: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(pointers, inside, 0).to(tl.float32)


@triton.jit
def _delta(logit: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """Softplus; zero past the end, where the state then stands still."""
    x = tl.exp2(tl.abs(logit) * -LOG2_E)
    # log(1 + x) / x, fitted on [0, 1] to a relative error of 3e-7. It is quicker than a logarithm, and keeps its digits
    # where Δ is near 0.001.
    high = 0.176874767 + x * (-0.106850029 + x * (0.043493900 + x * -0.008371153))
    ratio = 0.999999781 + x * (-0.499971745 + x * (0.332719284 + x * (-0.244747742 + x * high)))
    return tl.where(inside, tl.maximum(logit, 0) + x * ratio, 0)


@triton.jit
def _decay(delta: tl.tensor, A: tl.tensor) -> tl.tensor:
    """exp(Δ·A). With base 2 it is one instruction, and the factor is applied to A only once."""
    return tl.exp2(delta[:, None, :] * (A * LOG2_E))


@triton.jit
def _at_step(tile: tl.tensor, step: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where((tl.arange(0, tile.shape[0]) == step)[:, None, None], tile, -0.0), 0)


@triton.jit
def scan_forward(
    first: tl.tuple,
    second: tl.tuple,
    gates: tl.tensor,
    ys: tl.tensor,
    starts: tl.tensor,
    length: int,
    channels: int,
    states: int,
    strides: tl.tuple,
    reversed_scans: int,
    STEPS: tl.constexpr,
    CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """`starts`, unless None, receives the state before each chunk: (2, batch, chunks, states, channels)."""
    us, logits, a_logs, Bs, Cs, Ds = _this_scan(first, second)
    e, n = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS), tl.arange(0, STATES)
    cell, has_cell = n[:, None] * channels + e, (n < states)[:, None] & (e < channels)
    A, D = -tl.exp(_load(a_logs + e * states + n[:, None], has_cell)), _load(Ds + e, e < channels)
    earlier_sequences, chunks = tl.program_id(2).to(tl.int64) * tl.num_programs(0), tl.cdiv(length, STEPS)
    state = tl.zeros((STATES, CHANNELS), tl.float32)
    for chunk in tl.range(chunks, num_stages=STAGES):
        if starts is not None:
            place = (earlier_sequences + tl.program_id(0)) * chunks + chunk
            tl.store(starts + place * channels * states + cell, state, has_cell)
        steps = chunk * STEPS + tl.arange(0, STEPS)
        rows = _rows(steps, length, reversed_scans)
        has_e, has_n = (steps < length)[:, None] & (e < channels), (steps < length)[:, None] & (n < states)
        u, delta = _load(us + rows * strides[0] + e, has_e), _delta(_load(logits + rows * strides[1] + e, has_e), has_e)
        B, C = _load(Bs + rows * strides[2] + n, has_n), _load(Cs + rows * strides[2] + n, has_n)
        drive = (delta * u)[:, None, :] * B[:, :, None]
        kept, h = tl.associative_scan((_decay(delta, A), drive), 0, _chain)
        h += kept * state
        state = _at_step(h, STEPS - 1)
        y = tl.sum(h * C[:, :, None], 1) + D * u
        if gates is not None:
            gate = _load(gates + rows * strides[3] + e, has_e)
            y *= gate * tl.sigmoid(gate)
        tl.store(ys + (earlier_sequences * length + rows) * channels + e, y, has_e)


@triton.jit
def scan_backward(
    first: tl.tuple,
    second: tl.tuple,
    gates: tl.tensor,
    dys: tl.tensor,
    starts: tl.tensor,
    gradients: tl.tuple,
    dgates: tl.tensor,
    length: int,
    channels: int,
    states: int,
    strides: tl.tuple,
    reversed_scans: int,
    STEPS: tl.constexpr,
    CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """`gradients` are in a scan's order. Those of A and D are per sequence; those of B and C must start at zero."""
    us, logits, a_logs, Bs, Cs, Ds = _this_scan(first, second)
    dus, dlogits, da_logs, dBs, dCs, dDs = gradients
    e, n = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS), tl.arange(0, STATES)
    cell, has_cell = n[:, None] * channels + e, (n < states)[:, None] & (e < channels)
    A, D = -tl.exp(_load(a_logs + e * states + n[:, None], has_cell)), _load(Ds + e, e < channels)
    earlier_sequences, chunks = tl.program_id(2).to(tl.int64) * tl.num_programs(0), tl.cdiv(length, STEPS)
    sequence = earlier_sequences + tl.program_id(0)
    later_dh, dA = tl.zeros((STATES, CHANNELS), tl.float32), tl.zeros((STATES, CHANNELS), tl.float32)
    dD = tl.zeros((CHANNELS,), tl.float32)
    for done in tl.range(chunks, num_stages=STAGES):
        chunk = chunks - 1 - done
        steps = chunk * STEPS + tl.arange(0, STEPS)
        rows = _rows(steps, length, reversed_scans)
        dense_rows = earlier_sequences * length + rows
        has_e, has_n = (steps < length)[:, None] & (e < channels), (steps < length)[:, None] & (n < states)
        u, logit = _load(us + rows * strides[0] + e, has_e), _load(logits + rows * strides[1] + e, has_e)
        B, C = _load(Bs + rows * strides[2] + n, has_n), _load(Cs + rows * strides[2] + n, has_n)
        delta, dy = _delta(logit, has_e), _load(dys + dense_rows * channels + e, has_e)
        drive = (delta * u)[:, None, :] * B[:, :, None]
        kept, h = tl.associative_scan((_decay(delta, A), drive), 0, _chain)
        h += kept * _load(starts + (sequence * chunks + chunk) * channels * states + cell, has_cell)
        if gates is not None:
            gate = _load(gates + rows * strides[3] + e, has_e)
            opening, y = tl.sigmoid(gate), tl.sum(h * C[:, :, None], 1) + D * u
            tl.store(dgates + dense_rows * channels + e, dy * y * opening * (1 + gate * (1 - opening)), has_e)
            dy *= gate * opening
        # A state's gradient comes back to it through the next step's decay.
        has_next = (steps + 1 < length)[:, None] & (e < channels)
        next_logit = _load(logits + _rows(steps + 1, length, reversed_scans) * strides[1] + e, has_next)
        next_decay = _decay(_delta(next_logit, has_next), A)
        # Triton's own reverse scan shuffles every value between threads, also when each has all its steps.
        kept, dh = tl.associative_scan((tl.flip(next_decay, 0), tl.flip(dy[:, None, :] * C[:, :, None], 0)), 0, _chain)
        dh = tl.flip(dh + kept * later_dh, 0)
        later_dh = _at_step(dh, 0)
        dexponent, ddrive = dh * (h - drive), tl.sum(dh * B[:, :, None], 1)
        dA += tl.sum(dexponent * delta[:, None, :], 0)
        dD += tl.sum(dy * u, 0)
        ddelta = tl.sum(dexponent * A, 1) + ddrive * u
        tl.store(dus + dense_rows * channels + e, ddrive * delta + dy * D, has_e)
        tl.store(dlogits + dense_rows * channels + e, ddelta * tl.sigmoid(logit), has_e)
        tl.atomic_add(dBs + dense_rows * states + n, tl.sum(dh * (delta * u)[:, None, :], 2), has_n, "relaxed")
        tl.atomic_add(dCs + dense_rows * states + n, tl.sum(h * dy[:, None, :], 2), has_n, "relaxed")
    tl.store(da_logs + (sequence * channels + e) * states + n[:, None], dA * A, has_cell)
    tl.store(dDs + sequence * channels + e, dD, e < channels)
