"""Durations, lengths, boxes and windows as people type them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from datetime import timedelta
from typing import Any, Literal, TypeAlias

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.settings import (
    MAX_WINDOW_EVENTS,
    MAX_WINDOW_US,
    MIN_WINDOW_US,
    ByCount,
    ByDuration,
    ByFrame,
    Windowing,
)

UNITS_US = {"s": 1_000_000, "ms": 1000, "us": 1}
DURATION = re.compile(r"(\d{1,15}(?:\.\d*)?(?:e[+-]?\d)?|\.\d+)\s*(us|[µμ]s|ms|s)")
LengthUnit: TypeAlias = Literal["nm", "um", "mm", "cm", "dm", "m", "km", "in", "ft", "yd", "mi"]
UNITS_MM: dict[LengthUnit, float] = {
    "nm": 1e-6,
    "um": 1e-3,
    "mm": 1,
    "cm": 10,
    "dm": 100,
    "m": 1e3,
    "km": 1e6,
    "in": 25.4,
    "ft": 304.8,
    "yd": 914.4,
    "mi": 1_609_344,
}
UNIT_SPELLINGS: dict[LengthUnit, str] = {
    "nm": "nanomet(re|er)s?",
    "um": "[µμ]m|microns?|micromet(re|er)s?",
    "mm": "|millimet(re|er)s?",
    "cm": "centimet(re|er)s?",
    "dm": "decimet(re|er)s?",
    "m": "met(re|er)s?",
    "km": "kilomet(re|er)s?",
    "in": 'inch(es)?|"',
    "ft": "foot|feet|'",
    "yd": "yards?",
    "mi": "miles?",
}
LENGTH = re.compile(r"(\d{1,9}(?:[.,]\d{0,9})?|[.,]\d{1,9})\s*(\D*)")
AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
"""Such as 12,345 or 12.345, where the mark may be decimal or for thousands."""
NUMBER = re.compile(r"\s*[-+.\deE]+\s*")
MAX_TARGETS = 256


def parse_duration_us(duration: str | timedelta) -> int:
    """
    >>> parse_duration_us("1.4s"), parse_duration_us("500 US")
    (1400000, 500)
    """
    if isinstance(duration, timedelta) and duration >= timedelta(0):
        return duration // timedelta(microseconds=1)
    if duration in (0, "0"):
        return 0
    match = DURATION.fullmatch(str(duration).strip().lower())
    if not match:
        raise SettingsError(f"{duration!r} is not a duration; give a number and us, ms or s, such as 20ms or 1.4s.")
    return round(min(float(match[1]) * UNITS_US.get(match[2], 1), 2**58))


def parse_span_us(start: str | timedelta, end: str | timedelta | None) -> tuple[int, int | None]:
    """`--start` and `--end`."""
    start_us, end_us = parse_duration_us(start), None if end is None else parse_duration_us(end)
    if end_us is not None and end_us <= start_us:
        raise SettingsError(f"--end {format_duration(end_us)} is not after --start; both count from the first event.")
    return start_us, end_us


def format_duration(duration_us: float) -> str:
    """
    >>> format_duration(20_000), format_duration(1_400_000), format_duration(250)
    ('20ms', '1.4s', '250us')
    """
    unit = next((unit for unit, size_us in UNITS_US.items() if abs(duration_us) >= size_us), "s")
    return f"{duration_us / UNITS_US[unit]:.10g}{unit}"


def parse_length(text: str) -> tuple[float, LengthUnit]:
    """A bare number is in millimetres.

    >>> parse_length("4.5 m"), parse_length("2,5CM"), parse_length("50")
    ((4.5, 'm'), (2.5, 'cm'), (50.0, 'mm'))
    """
    match = LENGTH.fullmatch(text.strip().lower())
    units = [unit for unit, others in UNIT_SPELLINGS.items() if match and re.fullmatch(f"{unit}|{others}", match[2])]
    if not match or not units or not (value := float(match[1].replace(",", "."))):
        raise SettingsError(f"{text!r} is not a length; give a number and one of {', '.join(UNITS_MM)}, such as 4.5 m.")
    if "," in match[1] and AMBIGUOUS_NUMBER.fullmatch(match[1]):
        raise SettingsError(f"The comma in {text!r} may be decimal or for thousands; write it without one.")
    return value, units[0]


def parse_box(box: str | Sequence[float]) -> Box:
    """
    >>> parse_box("10, 20.5, 30, 40")
    Box(x=10.0, y=20.5, w=30.0, h=40.0)
    """
    try:
        parts = re.split(r"\s*[,;]\s*|\s+", box.strip(" \t\r\n()[]")) if isinstance(box, str) else box
        parsed = Box(*map(float, parts))
    except (TypeError, ValueError):
        parsed = None
    if parsed is None or not all(map(math.isfinite, parsed)):
        raise SettingsError(f"{box!r} is not a box; give X,Y,W,H: its top-left corner and its size in pixels.")
    if min(parsed.w, parsed.h) < 1:
        raise SettingsError(f"The box is {parsed.w:g}×{parsed.h:g}; its width and height must be at least one pixel.")
    return parsed


def parse_boxes(boxes: str | Sequence[Any] | Mapping[str, Any]) -> dict[str, Box]:
    """One box, a list of them, or a dictionary, by target name.

    >>> list(parse_boxes((1, 2, 3, 4))), list(parse_boxes(["1,2,3,4", (5, 6, 7, 8)]))
    (['target 1'], ['target 1', 'target 2'])
    """
    if not isinstance(boxes, Mapping):
        parts = list(boxes) if isinstance(boxes, Iterable) and not isinstance(boxes, str) else []
        is_list = any(
            not NUMBER.fullmatch(part) if isinstance(part, str) else isinstance(part, Sized) for part in parts
        )
        boxes = {f"target {number}": box for number, box in enumerate(parts if is_list else [parts or boxes], 1)}
    if not 1 <= len(boxes) <= MAX_TARGETS:
        raise SettingsError(f"There are {len(boxes):,} boxes; give from 1 to {MAX_TARGETS}.")
    return {str(name): parse_box(box) for name, box in boxes.items()}


def parse_windowing(
    window: str | timedelta | None, stride: str | timedelta | None = None, scale: float = 1
) -> Windowing | None:
    """`window` is a duration, a count such as `5000ev`, `frames`, or `auto`. `scale` lengthens it, not the stride."""
    text = "auto" if window is None else str(window).strip().lower()
    count = re.fullmatch(r"(\d{1,15})\s*(ev|events)", text)
    if count or text in ("auto", "frame", "frames"):
        if stride is not None or scale != 1:
            raise SettingsError("--stride and --window-scale need a window length; add one, such as --window 20ms.")
        if count and not 1 <= int(count[1]) <= MAX_WINDOW_EVENTS:
            raise SettingsError(f"A window holds from 1 to {MAX_WINDOW_EVENTS:,} events; choose another count.")
        return ByCount(int(count[1])) if count else None if text == "auto" else ByFrame()
    assert window is not None
    base_us = parse_duration_us(window)
    length_us, stride_us = base_us * scale, base_us if stride is None else parse_duration_us(stride)
    for name, value_us, shortest_us in (("window", length_us, MIN_WINDOW_US), ("stride", stride_us, 1)):
        if not shortest_us <= value_us <= MAX_WINDOW_US:
            raise SettingsError(
                f"A {name} of {format_duration(value_us)} is out of range; choose from "
                f"{format_duration(shortest_us)} to {format_duration(MAX_WINDOW_US)}."
            )
    return ByDuration(round(length_us), stride_us)


def format_windowing(windowing: Windowing | None) -> str:
    """The `window` that `parse_windowing` takes."""
    if isinstance(windowing, ByDuration):
        return format_duration(windowing.length_us)
    return f"{windowing.events}ev" if isinstance(windowing, ByCount) else "frames" if windowing else "auto"
