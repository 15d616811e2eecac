"""Ctrl-C may come between any two calls of the main thread, and must leave no lock held."""

import sys
import threading
from itertools import count

import pytest

from evtrack.export.sinks import Sink
from evtrack.ingest.live.event_buffer import EventBuffer
from support.data import PATIENCE_S, random_events, read_all


def is_interrupted(work, turn):
    """Raises KeyboardInterrupt at one of the places where Python looks for signals, if `work` has so many."""
    turns = count()

    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(turns) == turn:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def reading():
    buffer = EventBuffer(346, 260)
    buffer.add_events(random_events(10), 0)
    return lambda: (buffer.wait_briefly(2**60, 0.001), read_all(buffer), buffer.latest_frame(0)), buffer.finish


def sending():
    sink = Sink(lambda row: None, live=False)
    return lambda: sink.put(0), sink.close


# An interrupt in the clean-up of a generator is dropped, and reported.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("make", [reading, sending])
def test_another_thread_can_finish_wherever_the_main_one_was_interrupted(make):
    for turn in count():
        work, finish = make()
        was_interrupted, other = is_interrupted(work, turn), threading.Thread(target=finish, daemon=True)
        other.start()
        other.join(PATIENCE_S)
        assert not other.is_alive()
        if not was_interrupted:
            break
    assert turn > 3
