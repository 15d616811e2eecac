"""A thread that belongs to a session."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable


class Background(ABC):
    """Runs `_run` on a thread from the moment it is made; so call this `__init__` last."""

    def __init__(self, name: str) -> None:
        self._changed, self._is_closing = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name=f"evtrack {name}", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Waits for the thread to end."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join()

    def _wait(self, has_work: Callable[[], object] = bool, timeout_s: float | None = None) -> bool:
        """Waits for work or for the timeout. Returns False if the thread is to end instead."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closing or has_work(), timeout_s)
            return not self._is_closing

    @abstractmethod
    def _run(self) -> None: ...
