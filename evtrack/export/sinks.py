"""Hand each result to a consumer, in such a way that a live tracker never waits for it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from evtrack.results import Result

Consumer = Callable[[Result], object]

# Live, an old result is worth less than none. A burst while catching up still fits.
LIVE_BACKLOG = 32
# A result holds its maps, so a replay waits for a slow consumer rather than fill the memory.
REPLAY_BACKLOG = 256


class DirectSink:
    """Calls a consumer that never waits, at once. Waking a thread would take longer, and sometimes milliseconds."""

    dropped_results = 0

    def __init__(self, consumer: Consumer) -> None:
        self.error: Exception | None = None
        """What the consumer raised, after which it is called no more."""
        self._consumer, self._is_closed, self._lock = consumer, False, threading.RLock()

    def put(self, result: Result) -> None:
        with self._lock:
            if self.error or self._is_closed:
                return
            try:
                self._consumer(result)
            except Exception as error:
                self.error = error

    def close(self) -> None:
        """Waits for a call that another thread has begun."""
        with self._lock:
            self._is_closed = True


class Sink:
    """Calls one consumer on a thread of its own. Live, it drops the oldest results that the consumer cannot take."""

    def __init__(self, consumer: Consumer, live: bool, targets: int = 1) -> None:
        self.dropped_results = 0
        self.error: Exception | None = None
        """What the consumer raised, after which it is called no more."""
        self._consumer, self._live, self._is_closing = consumer, live, False
        self._backlog = LIVE_BACKLOG * targets if live else REPLAY_BACKLOG
        # No Condition or Queue: their methods are Python code, in which Ctrl-C can leave a lock held for good.
        self._waiting = SimpleQueue[Result | None]()
        """None ends the thread."""
        self._progress = SimpleQueue[None]()
        """Has an item when something has changed that a waiting `put` should look at."""
        self._thread = threading.Thread(target=self._run, name="evtrack sink", daemon=True)
        self._thread.start()

    def put(self, result: Result) -> None:
        while not (self.error or self._is_closing):
            if self._waiting.qsize() < self._backlog:
                self._waiting.put(result)
                return
            if self._live:
                self._drop_oldest()
            else:
                self._progress.get()

    def close(self) -> None:
        """Waits until a replay's consumer has had everything, and a second at most for a live one."""
        self._is_closing = True
        self._progress.put(None)
        self._waiting.put(None)
        # The consumer itself may close the track.
        if threading.current_thread() is not self._thread:
            self._thread.join(1 if self._live else None)
        while not self._waiting.empty():
            self._drop_oldest()
        self._waiting.put(None)

    def _drop_oldest(self) -> None:
        with suppress(Empty):
            self.dropped_results += self._waiting.get_nowait() is not None

    def _run(self) -> None:
        while not self.error and (result := self._waiting.get()) is not None:
            self._tell_progress()
            try:
                self._consumer(result)
            except Exception as error:
                self.error = error
                self._tell_progress()

    def _tell_progress(self) -> None:
        if self._progress.empty():
            self._progress.put(None)
