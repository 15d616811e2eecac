"""Which column of a table is which. Where two readings are plausible, this asks."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.ingest.sensors import known_sensor

UNIT_WORDS = {"s": "s|secs?|seconds?", "ms": "ms|milliseconds?", "us": "[uµμ]s|microseconds?", "ns": "ns|nanoseconds?"}
US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
COLUMN_NAMES = (
    rf"(t|ts|times?|time ?stamps?)( float| int)?( ({'|'.join(UNIT_WORDS.values())}))?",
    r"(xs?|x (pos|coord|addr)\w*)( (px|pixels?))?",
    r"(ys?|y (pos|coord|addr)\w*)( (px|pixels?))?",
    r"ps?|pols?|polarity|polarities|on",
)
WRAPPED_MINUS_ONES = [float(2**bits - 1) for bits in (8, 16, 32, 64)]
# The order of unnamed columns is judged on pieces from all over the table: its start may be one instant.
SAMPLE_PIECES, PIECE_ROWS = 16, 256
# Event sensors end well below this, so a column that goes further is no coordinate.
MAX_USUAL_COORDINATE = 2048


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
        raise SettingsError(
            f"columns={order} does not place t, x, y and p among {count} columns; name each once, in their order, "
            "with - for a column to skip."
        )
    return places


def format_order(places: Sequence[int]) -> str:
    """The `columns` option for these places of t, x, y and polarity.

    >>> format_order([4, 0, 1, 3])
    'x,y,-,p,t'
    """
    return ",".join("txyp"[places.index(place)] if place in places else "-" for place in range(max(places) + 1))


def signed_polarity(values: NDArray[Any], is_start: bool = True) -> NDArray[Any]:
    """Undoes the wrap of −1 in an unsigned type, also where the values have since gone into text or another type.

    255 may as well mean ON, so at a table's start it counts only beside a 1.
    """
    largest = values.max(initial=0)
    if float(largest) not in WRAPPED_MINUS_ONES or (is_start and largest == 255 and not (values == 1).any()):
        return values
    return np.where(values == largest, -1.0, values)


def is_polarity(values: NDArray[Any]) -> bool:
    """Whether the values are all 0/1, or all −1/+1."""
    values = signed_polarity(values)
    return bool(((values == 0) | (values == 1)).all() or (abs(values.astype(np.float64)) == 1).all())


def is_on_its_side(shape: tuple[int, ...]) -> bool:
    """Whether a matrix is a column or a table of four with its rows along the second axis, as MATLAB's often are."""
    return len(shape) == 2 and shape[0] in (1, 4) and shape[1] > 4


def sample_rows(rows: int, read: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
    """Pieces of a (rows, columns) table for `infer_order`, without the damaged ones."""
    pieces = [read(slice(0, 0))]
    for first in range(0, rows, max(PIECE_ROWS, rows // SAMPLE_PIECES)):
        with suppress(OSError):
            pieces.append(read(slice(first, min(rows, first + PIECE_ROWS))))
    return np.concatenate(pieces)


def infer_order(sample: NDArray[Any], subject: str, numbers: Sequence[int] | None = None) -> tuple[list[int], str]:
    """From (rows, columns) values: the places of t, x, y and polarity, and the assumption to report.

    `numbers` are the sample's columns' own places, where the table has others between them.
    """
    if sample.dtype.kind == "f":
        sample = sample[np.isfinite(sample[:, :4]).all(axis=1)]
    numbers = numbers or range(sample.shape[1])
    polarities = [place for place, values in enumerate(sample.T) if is_polarity(values)]
    if not polarities:
        raise RecordingError(
            f"No column of {subject} holds only 0/1 or −1/+1, as a polarity would; save the events with such a column."
        )
    columns = {place: values.astype(np.float64) for place, values in enumerate(sample.T) if place not in polarities}
    times = _time_columns({place: values for place, values in columns.items() if place < 4})
    own_polarities = [place for place in polarities if place < 4]
    # Columns after the fourth are labels or the like, unless the first four begin with a row number.
    is_numbered = sample.shape[1] > 4 and len(times) == 1 and _is_regular(columns[times[0]])
    if len(times) == len(own_polarities) == 1 and not is_numbered:
        places = [times[0], *sorted({0, 1, 2, 3} - {times[0], own_polarities[0]}), own_polarities[0]]
        places = [numbers[place] for place in places]
        return places, f"The columns have no names; by their values they are {format_order(places)}."
    likely = [numbers[place] for place in _likely_order(columns, polarities)]
    raise RecordingError(
        f"The columns of {subject} have no names, and their values do not tell them apart; give their order, which "
        f"may be --read columns={format_order(likely)}."
    )


def _time_columns(columns: dict[int, NDArray[np.float64]]) -> list[int]:
    """The places that may hold the time. In a table that is sorted by pixel, it is a coordinate that rises."""
    large = [place for place, values in columns.items() if values.max() > MAX_USUAL_COORDINATE]
    fractional = [place for place, values in columns.items() if (values % 1).any()]
    rising = [place for place, values in columns.items() if _rises(values)]
    likely = [place for place in rising if place in large + fractional]
    if len(rising) > 1:
        # Simulators order each instant's events by pixel, so a coordinate mostly rises too.
        rising = [place for place in rising if _leaves_a_sensor(columns, place)] or rising
    return likely or large or (fractional if len(fractional) == 1 else rising)


def _leaves_a_sensor(columns: dict[int, NDArray[np.float64]], time: int) -> bool:
    """Whether this column never falls, while the other two nearly fill a common sensor."""
    others = [values.max() for place, values in columns.items() if place != time]
    return len(others) == 2 and bool(known_sensor(*others)) and not (np.diff(columns[time]) < 0).any()


def _is_regular(values: NDArray[np.float64]) -> bool:
    """Whether the column is a constant or a row number."""
    steps = np.diff(values)
    return bool((steps == 0).all() or np.count_nonzero(steps == 1) > 0.99 * len(steps))


def _likely_order(columns: dict[int, NDArray[np.float64]], polarities: list[int]) -> list[int]:
    """The best guess at the places of t, x, y and polarity, for a message."""
    times = sorted(
        _time_columns(columns),
        key=lambda place: (_is_regular(columns[place]), np.count_nonzero(np.diff(columns[place]) < 0)),
    )
    rest = [place for place in range(len(columns) + len(polarities)) if place != polarities[-1]]
    time = times[0] if times else rest[0]
    rest.remove(time)
    rest.sort(key=lambda place: place not in columns or _is_regular(columns[place]))
    return [time, *sorted(rest[:2]), polarities[-1]]


def _rises(values: NDArray[np.float64]) -> bool:
    steps = np.diff(values)
    return bool(np.count_nonzero(steps < 0) <= 0.1 * np.count_nonzero(steps > 0) and (steps > 0).any())
