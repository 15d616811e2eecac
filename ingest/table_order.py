"""Tell a table's clock wraps and resets from rows that were grouped, or joined from several parts."""

from collections.abc import Callable

import numpy as np

from evtrack.events import Events, join_events
from evtrack.ingest.repairs import LONGEST_STEP_BACK_US, Jump

NEIGHBOUR_ROWS = 4096
# After a reset the clock counts from zero, and a running sensor soon fires.
MAX_RESTART_US = 1_000_000


def are_clock_jumps(jumps: list[tuple[int, Jump]], block_count: int, read_block: Callable[[int], Events]) -> bool:
    """Whether only the clock explains the jumps back. `read_block` gives the events with their stored times.

    Runs that overlap in time, or that sorting would join, may as well be parts of one recording.
    """
    for block, jump in jumps:
        events = read_block(block)
        earlier = [read_block(block - 1)[-NEIGHBOUR_ROWS:]] if block and jump.row < NEIGHBOUR_ROWS else []
        before = join_events([*earlier, events[: jump.row]])[-NEIGHBOUR_ROWS:]
        after = events[jump.row : jump.row + NEIGHBOUR_ROWS]
        if not len(before) or _are_grouped(before, after):
            return False
        if jump.is_wrap:
            # A part that merely lasts about as long as the counter's period would leave a pause at the wrap.
            longest_step_us = max(np.diff(run["t_us"]).max(initial=0) for run in (before, after))
            if jump.rise_us - jump.fall_us > max(LONGEST_STEP_BACK_US, 2 * longest_step_us):
                return False
        elif len(jumps) > 1 or not 0 <= after["t_us"][0] < MAX_RESTART_US:
            return False
        else:
            first_us, last_us = read_block(0)["t_us"][:1], read_block(block_count - 1)["t_us"][-1:]
            if not (len(first_us) and len(last_us) and first_us[0] - last_us[0] > MAX_RESTART_US):
                return False
    return True


def _are_grouped(before: Events, after: Events) -> bool:
    """Whether the two runs share no polarity, no column or no row."""
    if min(len(before), len(after)) < 20:
        return False
    return any(not np.isin(before[field], after[field]).any() for field in ("on", "x", "y"))
