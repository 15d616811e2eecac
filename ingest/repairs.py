"""Mend a stream's timestamps: counter wraps, clock resets, stale stamps and small steps back."""

from collections import Counter
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Times: TypeAlias = NDArray[np.int64]

MAX_TIME_US = 2**60
# Cameras deliver packets a little out of order. A longer step back is a wrap, a reset or a stale stamp.
MAX_STEP_BACK_US = 100_000
WRAP_PERIODS_US = (2**24, 2**31, 2**32)
MAX_PAUSE_AT_WRAP_US = 2_000_000
# A run of wrong stamps, after which time carries on from where it was.
MAX_STALE_RUN = 4096
MAX_PAUSE_AT_STALE_US = 1_000_000
# What a device's buffer may still hold from an earlier run.
MAX_STALE_START = 8
STALE_START_GAP_US = 60_000_000
# In one block. More than this, or this many steps back by this much, and the events were never sorted.
MAX_JUMPS_BACK = 100
UNSORTED_SHARE, UNSORTED_LAG_US = 0.2, 5000
# Anyone may have rearranged a table. Its repairs may move this share of a block's rows by more than this.
MAX_MOVED_SHARE, MAX_JITTER_US = 0.05, 1000

WRAPS, RESETS, STALE, STEPS_BACK = "counter wraps", "clock resets", "stale timestamps", "small steps back"


class Disordered(ValueError):
    """Time runs back too often to be a camera's clock."""


class Jump(NamedTuple):
    """A wrap or a reset of the clock, just before a row."""

    row: int
    fall_us: int
    rise_us: int
    """What is added to all later times."""

    @property
    def is_wrap(self) -> bool:
        return self.rise_us in WRAP_PERIODS_US


def first_step_back(times_us: Times, before_us: int) -> int:
    """The index of the first time that is earlier than the one before it; the length if there is none."""
    if len(times_us) and times_us[0] < before_us:
        return 0
    steps_back = times_us[1:] < times_us[:-1]
    return int(steps_back.argmax()) + 1 if steps_back.any() else len(times_us)


def begins_steadily(first_us: int, count: int, before_us: int | None) -> bool:
    """Whether `count` times from `first_us` need no mending, whatever follows, if no step is back or long."""
    if before_us is None:
        return count >= 3 * MAX_STALE_START
    return 0 <= first_us - before_us <= MAX_STEP_BACK_US


def mend_jumps(times_us: Times, count: int, before_us: int | None) -> tuple[list[Jump], Counter[str]]:
    """Mends the long jumps in the first `count` times, in place; any further ones are a look ahead.

    `before_us` is the time before these, or None at the stream's start. Returns the jumps that shift all later
    times, and the repairs.
    """
    repairs: Counter[str] = Counter()
    if before_us is None:
        if stale := _stale_start(times_us):
            times_us[:stale] = times_us[stale]
            repairs[STALE] += min(stale, count)
        before_us = int(times_us[0])
    steps_us = np.diff(times_us, prepend=before_us)
    jumps = np.flatnonzero(np.abs(steps_us) > MAX_STEP_BACK_US)
    backward = jumps[steps_us[jumps] < 0]
    if len(backward) > MAX_JUMPS_BACK:
        raise Disordered
    shifts: list[Jump] = []
    done = 0
    for back in backward.tolist():
        if back < done:
            continue
        if run := _stale_run(times_us, steps_us, jumps[(jumps >= done) & (abs(jumps - back) <= MAX_STALE_RUN)], back):
            if run.start < count:
                times_us[run] = times_us[run.start] - steps_us[run.start]
                repairs[STALE] += min(run.stop, count) - run.start
            done = run.stop + 1
        elif back < count:
            fall_us = -int(steps_us[back])
            periods_us = [p for p in WRAP_PERIODS_US if -MAX_STEP_BACK_US < p - fall_us < MAX_PAUSE_AT_WRAP_US]
            rise_us = periods_us[0] if periods_us else fall_us + 1
            times_us[back:] += rise_us
            shifts.append(Jump(back, fall_us, rise_us))
            done = back + 1
            repairs[WRAPS if periods_us else RESETS] += 1
    return shifts, repairs


def raise_steps_back(times_us: Times, floor_us: int, ceiling_us: int) -> int:
    """Puts the times in order between these bounds, in place. Returns how many changed."""
    ordered_us = np.maximum.accumulate(times_us.clip(floor_us, ceiling_us))
    changed = int(np.count_nonzero(ordered_us != times_us))
    is_shuffled = np.count_nonzero(times_us[1:] < times_us[:-1]) > max(MAX_JUMPS_BACK, UNSORTED_SHARE * len(times_us))
    if is_shuffled and np.mean(ordered_us - times_us) > UNSORTED_LAG_US:
        raise Disordered
    times_us[:] = ordered_us
    return changed


def check_few_moved(times_us: Times, floor_us: int | None, stale: int) -> None:
    """Raises Disordered if putting these times in order, after `stale` of them were replaced, would move too many."""
    latest_us = np.maximum.accumulate(times_us if floor_us is None else np.maximum(times_us, floor_us))
    if stale + np.count_nonzero(latest_us - times_us > MAX_JITTER_US) > max(1, MAX_MOVED_SHARE * len(times_us)):
        raise Disordered


def _stale_start(times_us: Times) -> int:
    """How many of the first times belong to another clock than all the rest."""
    if len(times_us) < 3 * MAX_STALE_START:
        return int(len(times_us) > 2 and times_us[0] - times_us[1] > MAX_STEP_BACK_US and times_us[0] > times_us[-1])
    steps_us = np.diff(times_us[: 3 * MAX_STALE_START])
    wraps = [abs(steps_us + period_us) < MAX_STEP_BACK_US for period_us in WRAP_PERIODS_US]
    jumps = np.flatnonzero(((steps_us < -MAX_STEP_BACK_US) & ~np.any(wraps, axis=0)) | (steps_us > STALE_START_GAP_US))
    return int(jumps[-1]) + 1 if len(jumps) and jumps[-1] < MAX_STALE_START else 0


def _stale_run(times_us: Times, steps_us: Times, jumps: NDArray[np.intp], back: int) -> slice | None:
    """A run, holding the backward jump, that time jumps into and out of, to carry on where it was."""
    exits = jumps[jumps >= back]
    for entry in jumps[jumps <= back][::-1][:4].tolist():
        pauses_us = times_us[exits] - (times_us[entry] - steps_us[entry])
        in_place = (pauses_us > -MAX_STEP_BACK_US) & (pauses_us < MAX_PAUSE_AT_STALE_US)
        both_jump = np.minimum(abs(steps_us[exits]), abs(steps_us[entry])) > 2 * abs(pauses_us)
        if len(found := exits[in_place & both_jump & (exits > entry)]):
            return slice(entry, int(found[0]))
    return None
