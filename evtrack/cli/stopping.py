"""Ctrl-C, a polite kill and a closed terminal all stop a command the same way: by KeyboardInterrupt."""

import _thread
import signal
import sys
import threading
from types import FrameType
from typing import Any

from evtrack.interrupts import STOP_SIGNALS

INTERRUPTED = 130
RETRY_AFTER_S = 0.01

_received: list[signal.Signals] = []


def handle_stop_signals() -> None:
    """A signal that the caller ignores, as `nohup` does, stays ignored."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    sys.unraisablehook = _interrupt_again


def ignore_stop_signals() -> None:
    """For when the work is done, and only the exit status is left to give."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def was_interrupted() -> bool:
    return bool(_received)


def _interrupt(number: int, frame: FrameType | None) -> None:
    _received.append(signal.Signals(number))
    raise KeyboardInterrupt


def _interrupt_again(unraisable: Any) -> None:
    """Python drops an exception that is raised in a destructor or a callback, and the command would run on."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt) and _received:
        retry = threading.Timer(RETRY_AFTER_S, _thread.interrupt_main, [_received[-1]])
        retry.daemon = True
        retry.start()
    elif not _received:
        # After an interrupt, half-made objects may fail in their destructors, which tells the user nothing.
        sys.__unraisablehook__(unraisable)
