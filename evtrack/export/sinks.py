"""Hand each result to a consumer on a thread of its own. A live tracker never waits for it."""

import threading
from collections import deque
from collections.abc import Callable

from evtrack.results import Result

Consumer = Callable[[Result], object]

# Live, an old result is worth less than none. A burst while catching up still fits.
LIVE_BACKLOG = 32
# A result holds its maps, so a replay waits for a slow consumer rather than fill the memory.
REPLAY_BACKLOG = 256


class Sink:
    """Calls one consumer on a thread of its own. Live, it drops the oldest results that the consumer cannot take."""

    def __init__(self, consumer: Consumer, live: bool, targets: int = 1) -> None:
        self.dropped_results = 0
        self.error: Exception | None = None
        """What the consumer raised, after which it is called no more."""
        self._consumer, self._live, self._closing = consumer, live, False
        self._waiting: deque[Result] = deque(maxlen=LIVE_BACKLOG * targets if live else None)
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="evtrack sink", daemon=True)
        self._thread.start()

    def put(self, result: Result) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._live or len(self._waiting) < REPLAY_BACKLOG or self.error or self._closing
            )
            self.dropped_results += len(self._waiting) == self._waiting.maxlen
            if not self.error:
                self._waiting.append(result)
            self._changed.notify_all()

    def close(self) -> None:
        """Waits until a replay's consumer has had everything, and a second at most for a live one."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        # The consumer itself may close the track.
        if threading.current_thread() is not self._thread:
            self._thread.join(1 if self._live else None)
        with self._changed:
            self.dropped_results += len(self._waiting)
            self._waiting.clear()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                result = self._waiting.popleft()
                self._changed.notify_all()
            try:
                self._consumer(result)
            except Exception as error:
                with self._changed:
                    self.error = error
                    self._changed.notify_all()
                return
