import threading

from evtrack.export.sinks import REPLAY_BACKLOG, DirectSink, Sink
from support.data import wait_for


def test_a_replay_waits_for_a_slow_consumer_and_drops_nothing():
    taken, backlogs, go_on = [], [], threading.Event()

    def consume(number):
        go_on.wait()
        taken.append(number)

    def produce():
        for number in range(3 * REPLAY_BACKLOG):
            sink.put(number)
            backlogs.append(number - len(taken))

    sink, producer = Sink(consume, live=False), threading.Thread(target=produce)
    producer.start()
    wait_for(lambda: len(backlogs) > REPLAY_BACKLOG)
    go_on.set()
    producer.join()
    sink.close()
    assert taken == list(range(3 * REPLAY_BACKLOG)) and max(backlogs) == REPLAY_BACKLOG


def test_a_consumer_that_fails_holds_nothing_up():
    sink = Sink(lambda number: 1 / 0, live=False)
    for number in range(3 * REPLAY_BACKLOG):
        sink.put(number)
    sink.close()
    assert isinstance(sink.error, ZeroDivisionError)


def test_a_direct_sink_delivers_at_once_until_it_is_closed_or_its_consumer_fails():
    taken = []
    closed, failed = (DirectSink(lambda number: taken.append(1 / number)) for _ in range(2))
    closed.put(1)
    assert taken == [1]
    closed.close()
    for sink, number in ((closed, 2), (failed, 0), (failed, 4)):
        sink.put(number)
    assert (taken, closed.error, type(failed.error)) == ([1], None, ZeroDivisionError)


def test_a_consumer_may_close_its_relay():
    closed = []
    sink = Sink(lambda number: closed.append(sink.close()), live=False)
    sink.put(0)
    wait_for(lambda: closed or sink.error)
    assert sink.error is None
