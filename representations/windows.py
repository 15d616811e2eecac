"""Cut a stream of event chunks into windows. Where the chunks happen to end never changes a window."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from evtrack.events import EARLIEST_US, LATEST_US, Events, count_before, join_events

# A pause or a clock jump of hours would otherwise make millions of empty windows.
MAX_SILENCE_US = 60_000_000
MAX_KNOWN_POSITIONS = 256


@dataclass(frozen=True)
class Window:
    """The events of [t_start_us, t_end_us), and the earlier ones that a representation asked for.

    Both are views into the source's chunks, oldest first: joining them would cost more than drawing them.
    """

    t_start_us: int
    t_end_us: int
    pieces: tuple[Events, ...]
    history: tuple[Events, ...] = ()

    @property
    def duration_us(self) -> int:
        return self.t_end_us - self.t_start_us

    @property
    def event_count(self) -> int:
        return sum(len(piece) for piece in self.pieces)

    @property
    def events(self) -> Events:
        return join_events(self.pieces)


class Backlog:
    """The stretch of a stream that windows still need, read on demand."""

    def __init__(self, chunks: Iterable[Events], first_us: int = EARLIEST_US) -> None:
        """`chunks` has every event from `first_us` on."""
        self.keep_from_us = LATEST_US
        """Events from this time on are not forgotten."""
        self._first_us, self._has_ended = first_us, False
        self._unread = (chunk for chunk in chunks if len(chunk))
        self._chunks: deque[Events] = deque()
        self._forgotten = 0
        self._positions: dict[int, int] = {}
        self.events_read = 0
        self.t_latest_us: int | None = None

    def read_chunk(self) -> bool:
        chunk = next(self._unread, None)
        if chunk is None:
            self._has_ended = True
            return False
        self._chunks.append(chunk)
        self._positions.clear()
        self.events_read += len(chunk)
        self.t_latest_us = int(chunk["t_us"][-1])
        return True

    def read_until(self, t_us: int, keep_from_us: int) -> None:
        """Read every event before `t_us`, forgetting on the way the chunks that end before `keep_from_us`."""
        self.forget_before(keep_from_us)
        while (self.t_latest_us is None or self.t_latest_us < t_us) and self.read_chunk():
            if len(self._chunks) == 1:
                self.forget_before(keep_from_us)

    def forget_before(self, t_us: int) -> None:
        while self._chunks and (last_us := self._chunks[0]["t_us"].item(-1)) < min(t_us, self.keep_from_us):
            self._forgotten += len(self._chunks.popleft())
            self._first_us = last_us + 1
            self._positions.clear()

    def can_slice(self, start_us: int, end_us: int) -> bool:
        """Whether all events of [start_us, end_us) are held. For a span near the first of them, it reads on."""
        if start_us < self._first_us:
            return False
        if start_us - self._first_us <= end_us - start_us:
            self.read_until(end_us, keep_from_us=EARLIEST_US)
        return self._has_ended or (self.t_latest_us is not None and self.t_latest_us >= end_us)

    def next_time_us(self, t_us: int) -> int | None:
        """Of the first event at or after `t_us`, among those read."""
        position = self.position(t_us)
        pieces = self.pieces(position, position + 1)
        return int(pieces[0]["t_us"][0]) if pieces else None

    def window(self, start_us: int, end_us: int, past_us: int) -> Window | None:
        """With history from `past_us`; None once the stream's final event is before `start_us`."""
        self.read_until(end_us, keep_from_us=past_us)
        if self.t_latest_us is None or self.t_latest_us < start_us:
            return None
        return self.slice(start_us, end_us, past_us)

    def slice(self, start_us: int, end_us: int, past_us: int) -> Window:
        """The same from the events that are held."""
        first = self.position(start_us)
        history = self.pieces(self.position(past_us), first) if past_us < start_us else ()
        return Window(start_us, end_us, self.pieces(first, self.position(end_us)), history)

    def position(self, t_us: int) -> int:
        """Index in the whole stream of the first kept event at or after `t_us`."""
        # One window's end is the next one's start, and later bounds a history.
        if t_us in self._positions:
            return self._positions[t_us]
        if len(self._positions) == MAX_KNOWN_POSITIONS:
            self._positions.clear()
        position = self._forgotten
        for chunk in self._chunks:
            earlier = count_before(chunk, t_us)
            position += earlier
            if earlier < len(chunk):
                break
        self._positions[t_us] = position
        return position

    def pieces(self, first: int, stop: int) -> tuple[Events, ...]:
        """Views of the events with stream indices in [first, stop)."""
        pieces, offset = [], self._forgotten
        for chunk in self._chunks:
            if offset >= stop:
                break
            if first < stop and first < offset + len(chunk):
                pieces.append(chunk[first - offset if first > offset else 0 : stop - offset])
            offset += len(chunk)
        return tuple(pieces)


def history_us(duration_us: int, lookback_windows: float) -> int:
    """How far before its start a window looks, if it is to reach back `lookback_windows` durations from its end."""
    return max(0, round(duration_us * (lookback_windows - 1)))


def windows_over(
    backlog: Backlog, spans_us: Iterable[tuple[int, int]], lookback_windows: float = 1
) -> Iterator[Window]:
    """One window for each (start, end) of `spans_us`, whose starts and ends must not fall.

    Empty windows are yielded too. The last is the last that starts at or before the stream's final event.
    """
    past_us = EARLIEST_US
    for start_us, end_us in spans_us:
        # A long window after short ones must not reach for events that may already be forgotten.
        past_us = max(past_us, start_us - history_us(end_us - start_us, lookback_windows))
        if (window := backlog.window(start_us, end_us, past_us)) is None:
            return
        yield window


def windows_by_duration(
    backlog: Backlog, start_us: int, duration_us: int, stride_us: int | None = None, lookback_windows: float = 1
) -> Iterator[Window]:
    """Windows of `duration_us` that begin every `stride_us` (by default, back to back) from `start_us`.

    Empty windows are yielded too, but of a silence longer than a minute only the first and the last.
    """
    stride_us = stride_us or duration_us
    while window := backlog.window(
        start_us, start_us + duration_us, start_us - history_us(duration_us, lookback_windows)
    ):
        yield window
        start_us += stride_us
        next_us = None if window.pieces else backlog.next_time_us(window.t_end_us)
        if next_us is not None and next_us - window.t_end_us > MAX_SILENCE_US:
            start_us += max(0, (next_us - window.t_end_us) // stride_us - 1) * stride_us


def single_window(chunks: Iterable[Events], start_us: int, end_us: int, lookback_windows: float = 1) -> Window:
    """The window [start_us, end_us), even if the stream ends before it."""
    past_us, history, pieces = start_us - history_us(end_us - start_us, lookback_windows), [], []
    for chunk in chunks:
        past, start, end = (count_before(chunk, t_us) for t_us in (past_us, start_us, end_us))
        if past < start:
            history.append(chunk[past:start])
        if start < end:
            pieces.append(chunk[start:end])
        if end < len(chunk):
            break
    return Window(start_us, end_us, tuple(pieces), tuple(history))


def windows_by_count(
    backlog: Backlog, start_us: int, event_count: int, lookback_windows: float = 1
) -> Iterator[Window]:
    """Back-to-back windows of `event_count` events from `start_us`; the last may hold fewer.

    A window ends 1 µs after its last event, so neighbours that split a timestamp overlap by that microsecond.
    History goes back `lookback_windows - 1` times `event_count` events, and no further than `start_us`.
    """
    backlog.read_until(start_us, keep_from_us=start_us)
    origin = backlog.position(start_us)
    history_count = max(0, round(event_count * (lookback_windows - 1)))
    for first in count(origin, event_count):
        while backlog.events_read < first + event_count and backlog.read_chunk():
            pass
        pieces = backlog.pieces(first, first + event_count)
        if not pieces:
            return
        history = backlog.pieces(max(origin, first - history_count), first)
        start_us, end_us = min(start_us, int(pieces[0]["t_us"][0])), int(pieces[-1]["t_us"][-1]) + 1
        yield Window(start_us, end_us, pieces, history)
        backlog.forget_before(int((history or pieces)[0]["t_us"][0]))
        start_us = end_us
