"""Sets of times, each as a sorted tuple of spans that do not touch."""

from collections.abc import Iterable
from typing import TypeAlias

from evtrack.events import EARLIEST_US, LATEST_US

Span: TypeAlias = tuple[int, int]
"""[start, end) in microseconds on the source's clock. A row lies in it if its window begins there."""
Spans: TypeAlias = tuple[Span, ...]
ALWAYS: Span = (EARLIEST_US, LATEST_US)


def merged(spans: Iterable[Span]) -> Spans:
    """The union. Empty spans are left out."""
    union: list[Span] = []
    for start_us, end_us in sorted(span for span in spans if span[0] < span[1]):
        if union and start_us <= union[-1][1]:
            union[-1] = union[-1][0], max(union[-1][1], end_us)
        else:
            union.append((start_us, end_us))
    return tuple(union)


def clipped(spans: Spans, to: Span) -> Spans:
    parts = ((max(start_us, to[0]), min(end_us, to[1])) for start_us, end_us in spans)
    return tuple(part for part in parts if part[0] < part[1])


def without(spans: Spans, removed: Spans) -> Spans:
    for start_us, end_us in removed:
        spans = clipped(spans, (EARLIEST_US, start_us)) + clipped(spans, (end_us, LATEST_US))
    return spans
