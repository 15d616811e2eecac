"""Wraps, resets, stale stamps and steps back, wherever they fall in a block."""

import numpy as np
import pytest

import evtrack
from evtrack.errors import RecordingError
from evtrack.events import RISING_EDGE, CameraFrame, make_triggers
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer
from support.data import random_events, read_all, same_events
from support.formats import WRITERS, use_small_blocks

BLOCK = 1000
TABLES = ["tum-vie", "npz", "eventvot"]
KINDS = ["aedat4", "aedat2", *TABLES]
PLACES = [1500, 3 * BLOCK - 1, 3 * BLOCK, 3 * BLOCK + 1, 5990]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    use_small_blocks(monkeypatch, BLOCK, 20_000)


def with_times(events, t_us):
    changed = events.copy()
    changed["t_us"] = t_us
    return changed


def check(path, name, stored, wanted, repair=None):
    WRITERS[name](path, stored)
    # A few seconds of sparse noise could as well be milliseconds on a nanosecond clock.
    with evtrack.open(path, **({"time_unit": "us"} if name in TABLES else {})) as recording:
        middle_us = int(wanted["t_us"][4000])
        assert same_events(read_all(recording, middle_us), wanted[wanted["t_us"] >= middle_us])
        assert same_events(read_all(recording), wanted)
        assert (recording.t_first_us, recording.t_last_us) == tuple(wanted["t_us"][[0, -1]])
        assert repair is None or repair in recording.assumptions


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("bits", [24, 31, 32])
@pytest.mark.parametrize("name", KINDS)
def test_a_counter_wraps(tmp_path, name, bits, place):
    events = random_events(6000, length_us=3_000_000)
    events["t_us"] += 2**bits - events["t_us"][place]
    check(tmp_path / "a", name, with_times(events, events["t_us"] % 2**bits), events, "Repaired counter wraps: 1.")


@pytest.mark.parametrize(
    ("name", "bits"), [("evt3", 24), ("evt2", 24), ("aedat2", 31), ("aedat3", 31), ("aedat3", 32), ("event stream", 24)]
)
def test_a_formats_own_counter_rolls_over(tmp_path, name, bits):
    events = random_events(6000, start_us=2**bits - 100_000)
    check(tmp_path / "a", name, events, events)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", KINDS)
def test_a_clock_reset_carries_on_a_microsecond_later(tmp_path, name, place):
    events = random_events(6000, start_us=5_000_000, length_us=3_000_000)
    t_us, later = events["t_us"], np.arange(6000) >= place
    wanted = with_times(events, t_us - later * (t_us[place] - t_us[place - 1] - 1))
    check(tmp_path / "a", name, with_times(events, t_us - later * t_us[place]), wanted, "Repaired clock resets: 1.")


@pytest.mark.parametrize("stale_us", [7, 4_000_000_000])
@pytest.mark.parametrize("place", [0, *PLACES])
@pytest.mark.parametrize("name", KINDS)
def test_a_stale_stamp_is_not_a_wrap(tmp_path, name, place, stale_us):
    events = random_events(6000, start_us=100_000_000)
    stored, wanted = events.copy(), events.copy()
    stored["t_us"][place], wanted["t_us"][place] = stale_us, events["t_us"][place - 1 if place else 1]
    check(tmp_path / "a", name, stored, wanted, "Repaired stale timestamps: 1.")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", KINDS)
def test_a_small_step_back_is_raised_and_counted(tmp_path, name, place):
    events = random_events(6000)
    events["t_us"][place] = events["t_us"][place - 1] - 50
    check(
        tmp_path / "a",
        name,
        events,
        with_times(events, np.maximum.accumulate(events["t_us"])),
        "Repaired small steps back: 1.",
    )


@pytest.mark.parametrize("name", KINDS)
def test_a_pause_of_an_hour_is_kept(tmp_path, name):
    events = random_events(6000)
    events["t_us"][2500:] += 3600 * 10**6
    check(tmp_path / "a", name, events, events)


def test_frames_and_triggers_follow_a_reset(tmp_path):
    with (tmp_path / "a").open("wb") as file, Aedat4Writer(file, 346, 260, "c", frames=True, triggers=True) as writer:
        for start_us in (5_000_000, 0):
            events = random_events(start_us=start_us)
            events["t_us"][[0, -1]] = start_us, start_us + 199_999
            writer.write_events(events)
            writer.write_frame(CameraFrame(start_us + 150_000, np.zeros((260, 346), np.uint8)))
            writer.write_triggers(make_triggers([start_us + 160_000], RISING_EDGE))
    with evtrack.open(tmp_path / "a") as recording:
        assert recording.frame_times_us == [5_150_000, 5_350_000]
        assert recording.triggers()["t_us"].tolist() == [5_160_000, 5_360_000]


@pytest.mark.parametrize("length_us", [80_000, 10**7])
def test_unsorted_events_are_refused(tmp_path, length_us):
    WRITERS["npz"](tmp_path / "a", np.random.default_rng(0).permutation(random_events(6000, length_us=length_us)))
    with pytest.raises(RecordingError, match="not in time order"), evtrack.open(tmp_path / "a") as recording:
        read_all(recording)
