"""Which column of a table is which, and what unit its times have. Where two readings are plausible, this asks."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError

UNIT_WORDS = {"s": "s|secs?|seconds?", "ms": "ms|milliseconds?", "us": "[uµμ]s|microseconds?", "ns": "ns|nanoseconds?"}
US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
COLUMN_NAMES = (
    rf"(t|ts|times?|time ?stamps?)( float| int)?( ({'|'.join(UNIT_WORDS.values())}))?",
    r"(xs?|x (pos|coord|addr)\w*)( (px|pixels?))?",
    r"(ys?|y (pos|coord|addr)\w*)( (px|pixels?))?",
    r"ps?|pols?|polarity|polarities|on",
)
# Unix times from 2001 to 2096, in seconds.
UNIX_SECONDS = (1e9, 4e9)
SLOWEST_EVENTS_PER_S, LONG_S = 200, 120


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.partition("@")[0].lower()))


def match_names(names: Iterable[str]) -> list[int] | None:
    """The places of t, x, y and polarity among these names.

    >>> match_names(["X", "Y", "Polarity", "Timestamp [us]"])
    [3, 0, 1, 2]
    """
    words = [_words(name) for name in names]
    places = [[place for place, name in enumerate(words) if re.fullmatch(pattern, name)] for pattern in COLUMN_NAMES]
    return [found[0] for found in places] if all(places) else None


def unit_in(text: str) -> str | None:
    """The time unit that a column's name or an attribute ends with."""
    return next((unit for unit, words in UNIT_WORDS.items() if re.search(rf"(^| )({words})$", _words(text))), None)


def parse_order(order: str, count: int) -> list[int]:
    """The places of t, x, y and polarity, from the `columns` option."""
    names = re.split(r"[,;\s]+", order.strip()) if re.search(r"[,;\s]", order) else list(order)
    places = match_names(names)
    if places is None or max(places) >= count:
        raise SettingsError(f"columns={order} does not place t, x, y and p among {count} columns; try columns=t,x,y,p.")
    return places


def infer_order(sample: NDArray[Any], subject: str) -> tuple[list[int], str]:
    """From (rows, columns) values: the places of t, x, y and polarity, and the assumption to report."""
    columns = sample.astype(np.float64).T[:4]
    polarities = [place for place, values in enumerate(columns) if np.isin(values, (-1, 0, 1)).all()]
    times = [place for place, values in enumerate(columns) if _rises(values) and place not in polarities]
    # Times that run over a second's fraction, or far beyond any sensor, cannot be a coordinate that happens to rise.
    times = [place for place in times if (columns[place] % 1).any() or columns[place].max() > 8192] or times
    if len(columns) == 4 and len(times) == len(polarities) == 1:
        places = [times[0], *sorted({0, 1, 2, 3} - {times[0], polarities[0]}), polarities[0]]
        order = ",".join("txyp"[places.index(place)] for place in range(4))
        return places, f"The columns have no names; by their values they are {order}."
    cause = (
        "none holds only 0/1 or −1/+1 as a polarity would" if not polarities else "their values do not tell them apart"
    )
    raise RecordingError(
        f"The columns of {subject} have no names, and {cause}; give their order with --read columns=t,x,y,p."
    )


def _rises(values: NDArray[np.float64]) -> bool:
    steps = np.diff(values)
    return bool(np.count_nonzero(steps < 0) <= 0.1 * np.count_nonzero(steps > 0) and (steps > 0).any())


def infer_unit(sample: NDArray[Any], span: float, rows: int, subject: str) -> str:
    """From some stored times and the `span` of all `rows`. Fractions mean seconds, whole numbers microseconds."""
    middle, has_fractions = float(np.median(sample)), bool(sample.dtype.kind == "f" and (sample % 1).any())
    low, high = UNIX_SECONDS
    if low * 1e9 < middle < high * 1e9:
        return "ns"
    if low * 1e6 < middle < high * 1e6:
        return "us"
    if has_fractions and low < middle < high:
        return "s"
    unit, other = ("s", "ms or us") if has_fractions else ("us", "ns")
    span_s = span * US_PER_UNIT[unit] / 1e6
    in_thousands = not has_fractions and not (sample % 1000).any() and len(np.unique(sample)) > 20
    too_slow = span_s > LONG_S and rows / span_s < SLOWEST_EVENTS_PER_S * (100 if in_thousands else 1)
    # No camera sends two thousand million events a second, and no clock has been on for two weeks short of 2001.
    if too_fast := rows > 1000 and (rows > 2e9 * span_s or low * 1e3 < middle < high * 1e3):
        other = "ms or s"
    if too_slow or too_fast:
        raise RecordingError(
            f"The time unit of {subject} is unclear: in {unit} its {rows:,} events would last {span_s:.3g} s from "
            f"{sample[0]}, so it may be {other}; state it with --read time-unit=s|ms|us|ns."
        )
    return unit
