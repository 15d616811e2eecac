"""Packets are joined until they complete a window, and no longer."""

from types import SimpleNamespace

import numpy as np
import pytest

from evtrack.events import join_events, make_events, make_triggers
from evtrack.ingest.live import gathering
from evtrack.ingest.live.device import Batch
from evtrack.ingest.live.gathering import EVERY_MOMENT, Gatherer, WindowEnds
from support.data import same_events

ENDS = WindowEnds(105_000, 5000)


def packet(*times_us, **more):
    return Batch(make_events(times_us, 0, 0, True), **more)


@pytest.fixture
def gathered(monkeypatch):
    """For polls a millisecond apart: each batch's times, the poll of its arrival, and the poll that hands it on."""
    host = SimpleNamespace(poll=0, perf_counter=lambda: host.poll / 1000)
    monkeypatch.setattr(gathering, "time", host)

    def run(packets, ends=ENDS):
        batches = []
        gatherer = Gatherer(lambda batch, arrival_s: batches.append((batch, round(1000 * arrival_s), host.poll)))
        for host.poll, one in enumerate(packets):
            gatherer.add(one, ends)
        gatherer.flush()
        sent = [one.events for one in packets if one]
        assert same_events(join_events([batch.events for batch, *_ in batches]), join_events(sent))
        return [(batch.events["t_us"].tolist(), *polls) for batch, *polls in batches]

    return run


def test_a_window_is_handed_on_in_one_batch_by_the_packet_that_completes_it(gathered):
    packets = [packet(t_us + 500, reached_us=t_us + 1000) for t_us in range(0, 15_000, 1000)]
    assert [(len(times), *polls) for times, *polls in gathered(packets)] == [
        (1, 0, 0),
        (4, 4, 4),
        (5, 9, 9),
        (5, 14, 14),
    ]
    assert [polls for _, *polls in gathered(packets, EVERY_MOMENT)] == [[poll, poll] for poll in range(15)]


def test_a_windows_last_event_keeps_its_own_arrival(gathered):
    assert gathered([packet(0), packet(1000), packet(2000), None, packet(5100)])[1:] == [
        ([1000, 2000], 2, 4),
        ([5100], 4, 4),
    ]


@pytest.mark.parametrize(
    "other",
    [packet(900), packet(2000, overflowed=True), packet(2000, triggers=make_triggers([2000], 1)), packet(40_000)],
)
def test_no_step_back_loss_trigger_or_hole_is_hidden_within_a_batch(gathered, other):
    batches = gathered([packet(0), packet(1000), other], WindowEnds(0, 100_000))
    assert [len(times) for times, *_ in batches] == [1, 1, 1]


def test_nothing_is_held_for_long(gathered):
    assert gathered([packet(0), packet(1000), *[None] * 30])[1] in [([1000], 1, 11), ([1000], 1, 12)]
    packets = [packet(t_us) for t_us in range(0, 100_000, 4000)]
    assert max(np.ptp(times) for times, *_ in gathered(packets, WindowEnds(0, 100_000))) == 8000
