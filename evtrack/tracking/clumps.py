"""Finds the period of events that come in clumps, as those made from video do. A shorter window would be empty."""

import numpy as np

from evtrack.representations.window_reader import WindowReader

MAX_PERIOD_US = 110_000
SAMPLE_PERIODS, SAMPLE_EVENTS = 3.1, 300_000
MIN_PERIOD_US, MIN_CLUMP_EVENTS = 100, 10
# The gaps take up at least this share of the time, and the clumps come this evenly.
GAP_SHARE, MAX_UNEVENNESS = 0.5, 0.25


def clump_period_us(reader: WindowReader, start_us: int) -> int | None:
    """From one clump to the next, for the whole sensor's events from `start_us` on. None if they flow steadily."""
    parts, count = [], 0
    for chunk in reader.events(start_us, start_us + round(SAMPLE_PERIODS * MAX_PERIOD_US)):
        parts.append(chunk["t_us"][: SAMPLE_EVENTS - count])
        if (count := count + len(parts[-1])) == SAMPLE_EVENTS:
            break
    if count < 3 * MIN_CLUMP_EVENTS:
        return None
    times_us = np.concatenate(parts)
    gaps_us = np.diff(times_us)
    # Half of the time lies in gaps at least as long as this one.
    longest_us = np.sort(gaps_us[gaps_us >= GAP_SHARE * MIN_PERIOD_US])[::-1]
    middle = int(longest_us.cumsum().searchsorted(GAP_SHARE * (times_us[-1] - times_us[0])))
    if middle == len(longest_us):
        return None
    onsets_us = times_us[1:][gaps_us > longest_us[middle] / 2]
    if not 2 <= len(onsets_us) <= count / MIN_CLUMP_EVENTS:
        return None
    low_us, period_us, high_us = np.percentile(np.diff(onsets_us), [15, 50, 85])
    is_even = high_us - low_us <= MAX_UNEVENNESS * period_us
    return round(period_us) if is_even and MIN_PERIOD_US <= period_us <= MAX_PERIOD_US else None
