"""The unit of a table's times, where the file states none.

Units lie a factor of 1,000 apart, so a wrong one makes the recording faster than a sensor can be, or quieter than its
own noise. The usual unit stands only where the events rule out its neighbours. Another replaces it only on overwhelming
evidence, and everything in between is asked about.
"""

from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX
from evtrack.ingest.columns import US_PER_UNIT
from evtrack.ingest.options import NeedsOption

# Unix times from 2001 to 2096, in seconds.
MIN_UNIX_S, MAX_UNIX_S = 1e9, 4e9
# A table below either count was typed or scripted rather than recorded, and its statistics say nothing.
MIN_EVENTS, MIN_ACTIVE_PIXELS = 200, 32
# Scripts also crowd a few hundred events into a millisecond, or many into a few pixels.
MIN_FAST_EVENTS = 1001
MIN_OVERRULED_EVENTS, MIN_OVERRULED_RATE_HZ = 2000, 1e7
# Their numbers fit into 16 bits.
MAX_SAMPLE_EVENTS = 2**16
# A cut-out of a scene is busier, pixel for pixel, than the sensor that it came from.
MIN_SENSOR_PIXELS = 128 * 128

# A camera's link saturates near this mean: 12 million events a second on a DAVIS346, about 100 million at 1280×720.
MAX_PIXEL_RATE_HZ = 100
# A pixel needs some tens of microseconds to fire again.
REFRACTORY_US = 30
MAX_REPEAT_SHARE = 0.05
MIN_REFRACTORY_EVENTS = 20_000
# Older sensors report some events twice over. More repeats pass as that, up to a rate of one event to a microsecond.
MAX_CHATTER_SHARE, MAX_CHATTER_RATE_HZ = 0.3, 1e6
MIN_LENGTH_US = 5000
# Below this length, pixels that fire again within a few hundred ticks would do so as readily in milliseconds.
MIN_BUSY_LENGTH_US, BUSY_REPEAT_US, MIN_BUSY_SHARE = 30_000, 300, 0.01

# A sensor's background noise alone is of this order.
NOISE_PIXEL_RATE_HZ = 0.1
# A passing edge makes a pixel fire repeatedly. A quiet recording that has such bursts was merely denoised.
BURST_US = 1000 * REFRACTORY_US
MIN_RATE_HZ = 500
# A quiet recording is doubted from this length, because a thousandth of less is hardly a recording.
MIN_DOUBTED_LENGTH_US = 30_000_000
MIN_OVERRULED_LENGTH_US = 1_000_000_000
# Nothing can be tracked in less. Without this bound, every small table might be in a finer unit.
MIN_POSSIBLE_LENGTH_US = 1000
# Any table is also that of a scene a thousand times slower, so quiet needs a bound: a recording may be as sparse as it
# likes for two minutes, and go on for ten at this rate.
MAX_SPARSE_LENGTH_US, MAX_QUIET_LENGTH_US, MIN_QUIET_RATE_HZ = 120_000_000, 600_000_000, 200
# Sensors send a row's events together. Events this far apart in the table share a row only as the scene makes them.
MIN_READOUT_PAIRS, UNRELATED_LAG = 100, 64


class TimeSample(NamedTuple):
    """What is known of a table's times, in their stored unit."""

    rows: int
    length: float
    """The time that all rows cover, without the longest pauses."""
    times: NDArray[np.float64]
    """Of some consecutive events, sorted, from zero."""
    pixel_intervals: NDArray[np.float64]
    """For those of them that follow an earlier event at the same pixel: the time between."""
    active_pixels: int
    sensor_pixels: float
    shows_readout: bool
    """Whether the clock is fine enough to give a sensor's rows their own stamps, which takes microseconds."""

    def length_us(self, unit: str) -> float:
        return self.length * US_PER_UNIT[unit]

    def rate_hz(self, unit: str) -> float:
        return 1e6 * self.rows / self.length_us(unit)

    def repeat_share(self, within_us: float, unit: str) -> float:
        """The share of events that come this soon after the last at their pixel."""
        return int(np.count_nonzero(self.pixel_intervals * US_PER_UNIT[unit] < within_us)) / len(self.times)

    def breaks_refractory_time(self, unit: str) -> bool:
        allowed = MAX_CHATTER_SHARE if self.rate_hz(unit) < MAX_CHATTER_RATE_HZ else MAX_REPEAT_SHARE
        return self.repeat_share(REFRACTORY_US, unit) > allowed

    def exceeds_bandwidth(self, unit: str) -> bool:
        return self.rate_hz(unit) > MAX_PIXEL_RATE_HZ * self.sensor_pixels

    def is_slow_enough(self, unit: str) -> bool:
        return self.length_us(unit) >= MIN_POSSIBLE_LENGTH_US and not self.exceeds_bandwidth(unit)

    def is_too_brief(self, unit: str, min_length_us: int = MIN_LENGTH_US) -> bool:
        """Only where events share their stamps: a counter that numbers the rows is as brief, and means no unit."""
        share_stamps = int(np.count_nonzero(self.times[1:] != self.times[:-1])) < 0.9 * len(self.times)
        return share_stamps and self.length_us(unit) < min_length_us

    def is_too_fast(self, unit: str) -> bool:
        return self.exceeds_bandwidth(unit) or self.breaks_refractory_time(unit) or self.is_too_brief(unit)

    def is_below_noise(self, unit: str) -> bool:
        is_quiet = self.rate_hz(unit) < NOISE_PIXEL_RATE_HZ * self.sensor_pixels
        return is_quiet and self.repeat_share(BURST_US, unit) <= MAX_REPEAT_SHARE

    def is_too_slow(self, unit: str) -> bool:
        is_sparse = self.rate_hz(unit) < MIN_RATE_HZ or self.is_below_noise(unit)
        return is_sparse and self.length_us(unit) > MIN_DOUBTED_LENGTH_US

    def is_ordinary(self, unit: str) -> bool:
        return not self.is_too_fast(unit) and not self.is_too_slow(unit)

    def shows_dead_time(self) -> bool:
        """Whether pixels that fire again and again rest for some hundred ticks, as they do for microseconds."""
        soon, later = (self.repeat_share(within_us, "us") for within_us in (BUSY_REPEAT_US, 10 * BUSY_REPEAT_US))
        # By chance alone, a tenth of the repeats would come in a tenth of the time.
        return later > 0.2 and soon < later / 30

    def shows_refractory_time(self) -> bool:
        """Whether most events are a busy pixel's repeats, yet next to none comes within a sensor's refractory time."""
        soon, later = (self.repeat_share(within_us, "us") for within_us in (REFRACTORY_US, 100 * REFRACTORY_US))
        # By chance alone, a hundredth of the repeats would: here a hundred or more.
        return len(self.times) >= MIN_REFRACTORY_EVENTS and later > 0.5 and soon < later / 1000

    def may_be_quiet_milliseconds(self) -> bool:
        if self.shows_readout or self.shows_refractory_time() or self.length_us("ms") > MAX_QUIET_LENGTH_US:
            return False
        is_brief = self.length_us("ms") <= MAX_SPARSE_LENGTH_US
        return is_brief or (self.rate_hz("ms") >= MIN_QUIET_RATE_HZ and not self.shows_dead_time())

    def ticks_in_milliseconds(self, unit: str) -> bool:
        """Whether the times fall, unevenly, on whole milliseconds: what a microsecond clock looks like, read 1,000×."""
        times_ms = self.times * US_PER_UNIT[unit] / 1000
        ticks = np.rint(times_ms)
        steps = np.diff(ticks)
        on_ticks = np.mean(abs(times_ms - ticks) < 0.01) > 0.99
        return bool(on_ticks and np.count_nonzero(steps) > 20 and (steps == 1).any() and np.ptp(steps))

    def is_impossible(self, unit: str) -> bool:
        """Whether two independent signs speak against the unit."""
        if self.rows < MIN_OVERRULED_EVENTS:
            return False
        if self.exceeds_bandwidth(unit) and self.rate_hz(unit) > MIN_OVERRULED_RATE_HZ:
            return self.repeat_share(REFRACTORY_US / 3, unit) > MAX_REPEAT_SHARE
        is_endless = self.length_us(unit) > MIN_OVERRULED_LENGTH_US
        return is_endless and self.is_below_noise(unit) and self.ticks_in_milliseconds(unit)


def usual_unit(times: NDArray[Any]) -> str:
    """That of a Unix time in s, µs or ns; else seconds for fractions, and microseconds for whole numbers."""
    for unit in ("ns", "us"):
        if _is_unix_time(times, unit):
            return unit
    return "s" if _has_fractions(times) else "us"


def infer_unit(columns: list[NDArray[Any]], edges: NDArray[Any], rows: int, layout: str | None, subject: str) -> str:
    """Returns the unit, or raises NeedsOption.

    columns: the finite t, x and y of the first block. edges: (blocks, 2), each block's first and last time.
    `layout` is the unit that files of this layout have.
    """
    times = columns[0]
    usual = layout or usual_unit(times)
    sample = _take_sample(columns, edges, rows)
    others = [unit for unit in (("ms", "us", "s") if _has_fractions(times) else ("ms", "ns", "us")) if unit != usual]
    is_recorded = sample.rows >= MIN_EVENTS and sample.active_pixels >= MIN_ACTIVE_PIXELS and sample.length > 0
    fitting = [unit for unit in others if is_recorded and sample.is_ordinary(unit)]
    overruling: dict[str, str] = {}
    if not layout and _is_unix_time(times, "ms"):
        # They may also be microseconds, on a machine that has been running for weeks.
        if fitting == ["ms"] and not sample.is_ordinary(usual):
            return "ms"
    elif not sample.length:
        return usual
    elif layout or _is_unix_time(times, usual):
        # Fractional microseconds reach the size of Unix seconds in a quarter of an hour.
        may_be_uptime = usual == "s" and sample.is_slow_enough("us") and not sample.is_ordinary(usual)
        if not sample.is_impossible(usual) and not may_be_uptime:
            return usual
    elif not _may_be_coarser(sample, usual) and not _may_be_finer(sample, usual):
        return usual
    elif sample.is_impossible(usual) and len(fitting) == 1:
        if (usual, *fitting) != ("us", "ms"):
            return fitting[0]
        # Whole seconds from a slower scene would look the same.
        overruling = {"time_unit": "ms"}
    is_slow = usual == "us" and sample.length > 0 and not _may_be_coarser(sample, usual)
    rival = "ns" if is_slow and not _is_unix_time(times, "ms") else (fitting or others)[0]
    is_likely = sample.length > 0 and sample.is_ordinary(usual) and not sample.ticks_in_milliseconds(usual)
    choices = "|".join(dict.fromkeys([usual if is_likely else rival, rival, usual, *US_PER_UNIT]))
    raise NeedsOption.usually(
        f"The time unit of {subject} is unclear: its {rows:,} events would last "
        f"{sample.length_us(usual) / 1e6:.3g} s if it is {usual}, and {sample.length_us(rival) / 1e6:.3g} s if it is "
        f"{rival}; state it with --read time-unit={choices}.",
        overruling,
        time_unit=usual,
    )


def _may_be_coarser(sample: TimeSample, usual: str) -> bool:
    """Whether times in whole numbers may be milliseconds, and so perhaps seconds. Nothing is coarser than seconds."""
    if usual != "us":
        return False
    is_busy = sample.repeat_share(BUSY_REPEAT_US, usual) > MIN_BUSY_SHARE
    is_fast = sample.is_too_fast(usual) or (is_busy and sample.is_too_brief(usual, MIN_BUSY_LENGTH_US))
    return (is_fast and sample.rows >= MIN_FAST_EVENTS) or sample.may_be_quiet_milliseconds()


def _may_be_finer(sample: TimeSample, usual: str) -> bool:
    """Whether the times may be in the next smaller unit: they are too slow, or a sensor could give them in that."""
    finer = {"s": "ms", "us": "ns"}[usual]
    is_like_sensor = not sample.breaks_refractory_time(finer) or sample.ticks_in_milliseconds(usual)
    return sample.is_too_slow(usual) or (sample.is_slow_enough(finer) and is_like_sensor)


def _has_fractions(times: NDArray[Any]) -> bool:
    return times.dtype.kind == "f" and any((part != np.floor(part)).any() for part in (times[:99], times))


def _is_unix_time(times: NDArray[Any], unit: str) -> bool:
    if unit == "s" and not _has_fractions(times):
        return False
    return MIN_UNIX_S < float(median(times[:99].tolist())) * US_PER_UNIT[unit] / 1e6 < MAX_UNIX_S


def _take_sample(columns: list[NDArray[Any]], edges: NDArray[Any], rows: int) -> TimeSample:
    times = columns[0].astype(np.float64, copy=False)
    # The block's middle, because a camera that has just started floods or stalls.
    first = max(0, len(times) - MAX_SAMPLE_EVENTS) // 2
    t, x, y = (column[first : first + MAX_SAMPLE_EVENTS] for column in (times, *columns[1:]))
    if (t[1:] < t[:-1]).any():
        order = np.argsort(t, kind="stable")
        t, x, y = t[order], x[order], y[order]
    x, y = (column.clip(0, np.int16(MAX_SENSOR_SIDE_PX)).astype(np.uint16) for column in (x, y))
    # Sorting numbers that end with each row's number is several times faster than `lexsort`.
    keys = (y.astype(np.int64) << 16 | x) << 16 | np.arange(len(t))
    keys.sort()
    is_repeat, intervals = keys[1:] ^ keys[:-1] < MAX_SAMPLE_EVENTS, np.diff(t.take(keys & MAX_SAMPLE_EVENTS - 1))
    return TimeSample(
        rows,
        _usual_length(times, edges, rows),
        t - t[0],
        # Simulators and coarse clocks give a pixel several events at one instant.
        intervals.compress(is_repeat & (intervals > 0)),
        len(t) - int(np.count_nonzero(is_repeat)),
        max(MIN_SENSOR_PIXELS, (1.0 + x.max()) * (1.0 + y.max())),
        _shows_readout(t, x, y),
    )


def _shows_readout(times: NDArray[np.float64], x: NDArray[np.uint16], y: NDArray[np.uint16]) -> bool:
    steps, is_same_row = np.diff(times), np.diff(y) == 0
    # A pixel's own repeats are in one row on any clock.
    is_pair = (steps == 0) & ~(is_same_row & (np.diff(x) == 0))
    # A simulator's frames are in row order too, but are many ticks apart.
    if np.count_nonzero(is_pair) < MIN_READOUT_PAIRS or not (steps == 1).any():
        return False
    by_chance = np.mean(y[UNRELATED_LAG:] == y[:-UNRELATED_LAG])
    return bool(is_same_row[is_pair].mean() > max(0.4, 3 * by_chance))


def _usual_length(times: NDArray[np.float64], edges: NDArray[Any], rows: int) -> float:
    """The time that all rows cover, less the longest jumps: a pause or a stale stamp says nothing of the unit."""
    if ((steps := np.diff(times)) < 0).any():
        steps = np.diff(times := np.sort(times))
    left_out = min(4, int(np.count_nonzero(steps > 0)) // 20)
    for _ in range(left_out):
        steps[steps.argmax()] = 0
    # The last block is usually short.
    lengths = np.diff(edges[1:-1].astype(np.float64), axis=1).ravel()
    length = median([steps.sum(), *lengths[lengths > 0]]) * rows / len(times)
    # In a table that is not sorted by time, every block covers the whole length.
    return float(min(length, np.ptp(np.append(times[[0, -1]], edges[np.isfinite(edges)]))))
