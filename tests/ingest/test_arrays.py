import itertools
import pickle

import numpy as np
import pytest

import evtrack
from evtrack.errors import RecordingError, SettingsError
from evtrack.ingest.live import event_buffer
from support.data import RING_PATH, random_events, read_all, ring_box, ring_events, ring_recording, same_events

SENSOR = 160, 120
# As tonic and Metavision lay them out.
FOREIGN = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")])


def foreign(events):
    table = np.zeros(len(events), FOREIGN)
    table["t"], table["x"], table["y"], table["p"] = (events[name] for name in ("t_us", "x", "y", "on"))
    return table


def test_an_array_reads_like_a_file_and_is_left_unchanged():
    events = random_events()
    table = foreign(events)
    with evtrack.open(table, flip_x=True) as recording:
        assert np.array_equal(read_all(recording)["x"], 345 - events["x"]) and np.array_equal(table, foreign(events))
        assert "us is assumed" in " ".join(recording.assumptions)
    assert same_events(read_all(pickle.loads(pickle.dumps(evtrack.open(table)))), events)


@pytest.mark.parametrize("cuts", [[], [1, 1, 2, 4000], range(700, 14_000, 700)])
def test_an_array_an_iterator_and_a_file_give_the_same_rows(tmp_path, cuts):
    table, options = foreign(ring_events(RING_PATH)), {"box": ring_box(RING_PATH[20]), "at": "200ms"}
    wanted = list(evtrack.track(ring_recording(tmp_path), **options))
    assert list(evtrack.track(table, read={"sensor": SENSOR}, **options)) == wanted
    with evtrack.open(iter(np.split(table, cuts)), sensor=SENSOR) as source:
        assert list(evtrack.track(source, **options)) == wanted


def test_an_iterator_whose_unit_stays_unclear_is_asked_about():
    chunks = np.split(foreign(random_events(600, length_us=20_000)), 6)
    with pytest.raises(RecordingError, match=r"600 events.*time-unit"):
        evtrack.open(iter(chunks), sensor=(346, 260))


def test_an_iterator_may_fill_one_array_again_and_again():
    def refilled():
        for part in np.split(foreign(events), 50):
            buffer[:] = part
            yield buffer

    events, buffer = random_events(), np.zeros(100, FOREIGN)
    assert same_events(read_all(evtrack.open(refilled(), sensor=(346, 260))), events)


def endless(pulled):
    events = ring_events([80 + 60j + 30 * np.exp(2j * np.pi * step / 100) for step in range(100)])
    for lap in itertools.count():
        pulled.append(lap)
        later = events.copy()
        later["t_us"] += lap * 1_000_000
        yield later


def test_an_endless_iterator_is_read_only_as_far_as_needed(monkeypatch):
    monkeypatch.setattr(event_buffer, "KEPT_US", 1_200_000)
    pulled = []
    source = evtrack.open(endless(pulled), sensor=SENSOR)
    rows = list(evtrack.track(source, ring_box(110 + 60j), window="20ms", end="3.5s"))
    assert (len(rows), len(pulled), rows[-1].state) == (175, 4, "tracking")
    with pytest.raises(SettingsError, match="no longer kept"):
        read_all(source, 0, 1000)


def test_what_is_no_table_of_events_is_refused():
    events = random_events()
    for source, options, kind, cause in (
        (np.zeros((9, 4)), {}, RecordingError, "structured array"),
        (events[["x", "y"]], {}, RecordingError, "name its fields"),
        (5, {}, SettingsError, "is no source"),
        ([events], {}, SettingsError, "pass its size"),
        ([events, events], {"sensor": (346, 260)}, RecordingError, "not in time order"),
        ([[1, 2]], {"sensor": (346, 260)}, RecordingError, "structured array"),
    ):
        with pytest.raises(kind, match=cause):
            read_all(evtrack.open(source, **options))
