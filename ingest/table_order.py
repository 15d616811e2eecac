"""Tell a table's clock wraps and resets from rows that were grouped, or joined from several parts."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from evtrack.events import Events, join_events
from evtrack.ingest.repairs import MAX_STEP_BACK_US, Jump

NEIGHBOUR_ROWS = 4096
MIN_GROUP_ROWS = 20
# After a reset the clock counts from zero, and a running sensor soon fires.
MAX_RESTART_US = 1_000_000


class JumpCause(Enum):
    CLOCK = auto()
    GROUPED_ROWS = auto()
    UNKNOWN = auto()


def explain_jumps(jumps: list[tuple[int, Jump]], block_count: int, read_block: Callable[[int], Events]) -> JumpCause:
    """Why time jumps back. `read_block` gives the events with their stored times.

    It is the clock only if nothing else fits: runs that overlap, or that sorting would join, may be one recording.
    """
    for block, jump in jumps:
        events = read_block(block)
        earlier = [read_block(block - 1)[-NEIGHBOUR_ROWS:]] if block and jump.row < NEIGHBOUR_ROWS else []
        before = join_events([*earlier, events[: jump.row]])[-NEIGHBOUR_ROWS:]
        after = events[jump.row : jump.row + NEIGHBOUR_ROWS]
        if _are_grouped(before, after):
            return JumpCause.GROUPED_ROWS
        if jump.is_wrap:
            # A part that merely lasts about as long as the counter's period would leave a pause at the wrap.
            longest_step_us = max(np.diff(run["t_us"]).max(initial=0) for run in (before, after))
            is_clock = jump.rise_us - jump.fall_us <= max(MAX_STEP_BACK_US, 2 * longest_step_us)
        else:
            first_us, last_us = read_block(0)["t_us"][:1], read_block(block_count - 1)["t_us"][-1:]
            is_apart = bool(len(first_us) and len(last_us) and first_us[0] - last_us[0] > MAX_RESTART_US)
            is_clock = len(jumps) == 1 and 0 <= after["t_us"][0] < MAX_RESTART_US and is_apart
        if not is_clock:
            return JumpCause.UNKNOWN
    return JumpCause.CLOCK


def _are_grouped(before: Events, after: Events) -> bool:
    """Whether the rows next to a jump share no polarity, no column or no row with those on its other side."""
    if min(len(before), len(after)) < MIN_GROUP_ROWS:
        return False
    return any(not np.isin(before[field], after[field]).any() for field in ("on", "x", "y"))
