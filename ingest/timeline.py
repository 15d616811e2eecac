"""Where each block of a file lies on one rising clock. It is settled on opening, so a seek equals a straight read."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.repairs import (
    MAX_JITTER_US,
    MAX_STALE_RUN,
    MAX_STEP_BACK_US,
    MAX_TIME_US,
    STALE,
    STEPS_BACK,
    Disordered,
    Jump,
    Times,
    begins_steadily,
    check_few_moved,
    mend_jumps,
    raise_steps_back,
)

MAX_BLOCKS_AHEAD = 8
MAX_JUMPING_BLOCKS = 2000
MAX_CHECKED_STEPS_BACK = 8


class Timeline:
    def __init__(
        self,
        spans_us: NDArray[np.int64],
        stored_times: Callable[[int], Times],
        longest_step_us: Callable[[Times], int],
        is_table: bool = False,
    ) -> None:
        """spans_us: (blocks, 2), each block's first and last time as stored. Raises Disordered.

        Only blocks near a jump back are read, the last, and the first two, where a reset need not show in the spans.
        A table's rows need not be in a camera's order, so it is allowed less disorder.
        """
        self._stored_times, self._longest_step_us = stored_times, longest_step_us
        self._is_table = is_table
        self.jumps: list[tuple[int, Jump]] = []
        """Each wrap and reset, after its block."""
        spans_us = spans_us.astype(np.int64)
        self.shifts_us = np.zeros(len(spans_us) + 1, np.int64)
        """Added to the times at the start of each block, and after the last."""
        self._corrections: dict[int, tuple[NDArray[np.intp], Times]] = {}
        self._repairs: dict[tuple[int, bool], Counter[str]] = {}
        steps_us = spans_us.ravel()[1:] - spans_us.ravel()[:-1]
        (falls,) = (steps_us < -MAX_STEP_BACK_US).nonzero()
        if len(falls) > MAX_JUMPING_BLOCKS:
            raise Disordered
        near_jumps = {block for fall in falls.tolist() for block in range(fall // 2 - 1, (fall + 1) // 2 + 1)}
        if is_table:
            steps_back = np.flatnonzero(steps_us < -MAX_JITTER_US)[:MAX_CHECKED_STEPS_BACK]
            near_jumps |= {step // 2 + later for step in steps_back.tolist() for later in (0, 1)}
        for block in sorted(near_jumps | {0, 1, len(spans_us) - 1}):
            if 0 <= block < len(spans_us):
                self._settle(block, spans_us)
        # A block may reach up to the next one's start, in case its own last time has stepped back.
        before_next_us = np.append(spans_us[1:, 0] - 1, spans_us[-1:, 1])
        self.ends_us = np.maximum.accumulate(np.maximum(spans_us.max(1, initial=-(2**62)), before_next_us))
        """No time in a block is later than this, nor earlier than the entry before."""
        self.first_us = int(spans_us[0, 0]) if len(spans_us) else None

    @property
    def repairs(self) -> Counter[str]:
        """In the blocks read so far."""
        return sum(list(self._repairs.values()), Counter())

    def is_untouched(self, block: int, first_us: int, last_us: int) -> bool:
        """Whether a block whose stored times are in order can be used as it is."""
        inside = first_us >= self._floor_us(block) and last_us <= self.ends_us.item(block)
        return inside and not self.shifts_us.item(block) and block not in self._corrections

    def repair(self, block: int, times_us: Times) -> None:
        """From the block's stored times to the final ones, in place."""
        times_us += self.shifts_us[block]
        repairs: Counter[str] = Counter()
        if block in self._corrections:
            changes = np.zeros(len(times_us), np.int64)
            np.put(changes, *self._corrections[block], mode="clip")
            times_us += changes.cumsum()
        else:
            jumps, repairs = mend_jumps(times_us, len(times_us), self._floor_us(block))
            if jumps:
                raise Disordered
            if self._is_table:
                check_few_moved(times_us, self._floor_us(block), repairs[STALE])
        repairs[STEPS_BACK] = raise_steps_back(times_us, self._floor_us(block), int(self.ends_us[block]))
        self._repairs[block, False] = repairs

    def place(self, stored_us: Times, blocks: NDArray[np.intp]) -> Times:
        """Frame or trigger times, each found in the file near this block, on the mended clock."""
        if not self.shifts_us.any():
            return stored_us
        blocks = blocks.clip(0, len(self.ends_us) - 1)
        nearby = (blocks + np.arange(3)[:, None]).clip(0, len(self.ends_us))
        candidates_us = stored_us + self.shifts_us[nearby]
        starts_us = np.append(self.first_us or 0, self.ends_us)[blocks]
        distances_us = np.abs(candidates_us - candidates_us.clip(starts_us, self.ends_us[blocks]))
        return np.take_along_axis(candidates_us, distances_us.argmin(0)[None], 0)[0]

    def _floor_us(self, block: int) -> int:
        return self.ends_us.item(block - 1) if block else self.first_us or 0

    def _settle(self, block: int, spans_us: NDArray[np.int64]) -> None:
        stored_us, shift_us = self._stored_times(block), self.shifts_us.item(block)
        if not len(stored_us):
            return
        before_us = int(spans_us[block - 1].max()) if block else None
        first_us, last_us = stored_us.item(0) + shift_us, stored_us.item(-1) + shift_us
        if (
            begins_steadily(first_us, len(stored_us), before_us)
            and -MAX_TIME_US <= first_us <= last_us <= MAX_TIME_US
            and self._longest_step_us(stored_us) <= MAX_STEP_BACK_US
            and not (self._is_table and block and spans_us[:block].max() > first_us)
        ):
            spans_us[block] = first_us, last_us
            return
        stored_us = stored_us.clip(-MAX_TIME_US, MAX_TIME_US) + shift_us
        pieces = [stored_us]
        for later in range(block + 1, min(block + MAX_BLOCKS_AHEAD, len(spans_us))):
            if sum(map(len, pieces[1:])) >= MAX_STALE_RUN:
                break
            pieces.append(self._stored_times(later)[:MAX_STALE_RUN].clip(-MAX_TIME_US, MAX_TIME_US) + shift_us)
        times_us = np.concatenate(pieces)
        jumps, repairs = mend_jumps(times_us, len(stored_us), before_us)
        times_us = times_us[: len(stored_us)]
        if self._is_table:
            check_few_moved(times_us, int(spans_us[:block].max()) if block else None, repairs[STALE])
        self.jumps += [(block, jump) for jump in jumps]
        rise_us = sum(jump.rise_us for jump in jumps)
        if repairs:
            changes = np.diff(times_us - stored_us, prepend=0)
            self._corrections[block] = np.flatnonzero(changes), changes[changes != 0]
            self._repairs[block, True] = repairs
        spans_us[block] = times_us[0], times_us.max()
        spans_us[block + 1 :] += rise_us
        self.shifts_us[block + 1 :] += rise_us
