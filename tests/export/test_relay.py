import threading

from evtrack.export.relay import REPLAY_BACKLOG, Relay
from support.data import wait_for


def test_a_replay_waits_for_a_slow_consumer_and_drops_nothing():
    taken, backlogs, go_on = [], [], threading.Event()

    def consume(number):
        go_on.wait()
        taken.append(number)

    def produce():
        for number in range(3 * REPLAY_BACKLOG):
            relay.put(number)
            backlogs.append(number - len(taken))

    relay, producer = Relay(consume, live=False), threading.Thread(target=produce)
    producer.start()
    wait_for(lambda: len(backlogs) > REPLAY_BACKLOG)
    go_on.set()
    producer.join()
    relay.close()
    assert taken == list(range(3 * REPLAY_BACKLOG)) and max(backlogs) == REPLAY_BACKLOG


def test_a_consumer_that_fails_holds_nothing_up():
    relay = Relay(lambda number: 1 / 0, live=False)
    for number in range(3 * REPLAY_BACKLOG):
        relay.put(number)
    relay.close()
    assert isinstance(relay.error, ZeroDivisionError)


def test_a_consumer_may_close_its_relay():
    closed = []
    relay = Relay(lambda number: closed.append(relay.close()), live=False)
    relay.put(0)
    wait_for(lambda: closed or relay.error)
    assert relay.error is None
