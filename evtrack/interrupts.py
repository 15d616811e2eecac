"""Ctrl-C and other requests to stop, around code that would lose them or be harmed by them.

Python runs a signal's handler on the main thread, inside whatever Python code comes next. If that is a callback of a C
library, the KeyboardInterrupt may be dropped (h5py) or come out as another error (torch, Numba).
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from types import FrameType

# Windows has no SIGHUP. It alone has SIGBREAK, which is how one program asks another to stop there.
STOP_SIGNAL_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"
STOP_SIGNALS = tuple(getattr(signal, name) for name in STOP_SIGNAL_NAMES if hasattr(signal, name))


@contextmanager
def deferred() -> Iterator[None]:
    """Handles the stop signals that arrive in the block at its end instead. Keep the block short."""
    waiting: list[Callable[[], object]] = []
    try:
        with _intercepted(waiting.append):
            yield
    finally:
        for handle in waiting:
            handle()


@contextmanager
def never_lost() -> Iterator[None]:
    """Raises what a stop signal raised in the block, even if the block swallowed it or made another error of it."""
    raised: list[BaseException] = []

    def note(handle: Callable[[], object]) -> None:
        try:
            handle()
        except BaseException as error:
            # A copy has no traceback, which would keep alive the context managers that the signal has cut off.
            raised.append(copy(error))
            raise

    try:
        with _intercepted(note):
            yield
    except Exception:
        if not raised:
            raise
    if raised:
        raise raised.pop()


@contextmanager
def _intercepted(intercept: Callable[[Callable[[], object]], object]) -> Iterator[None]:
    """On a stop signal, `intercept` gets the call that would have handled it."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS} if on_main_thread else {}
    earlier = {number: handler for number, handler in handlers.items() if callable(handler)}
    is_active = True

    def handler(number: int, frame: FrameType | None) -> None:
        handle = partial(earlier[number], number, frame)
        # A signal can cut short the restoring below, and so leave this handler in place.
        if is_active:
            intercept(handle)
        else:
            handle()

    try:
        for number in earlier:
            signal.signal(number, handler)
        yield
    finally:
        is_active = False
        for number, restored in earlier.items():
            signal.signal(number, restored)
