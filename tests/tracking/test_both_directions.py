from dataclasses import replace

import numpy as np
import pytest

import evtrack
from evtrack.errors import SettingsError
from evtrack.events import CameraFrame
from evtrack.representations import reversal
from support.checkpoints import save_pictures
from support.data import RING_PATH, csv_rows, random_events, read_all, ring_box, ring_events, ring_recording
from support.scenes import ious, states, track

MIDDLE = ring_box(RING_PATH[30])


def test_a_reversed_source_has_every_event_mirrored_in_time(monkeypatch):
    monkeypatch.setattr(reversal, "SPAN_EVENTS", 300)
    events = random_events()
    mirrored = read_all(reversal.ReversedSource(evtrack.open(events)))[::-1]
    assert np.array_equal(-1 - mirrored["t_us"], events["t_us"]) and np.array_equal(~mirrored["on"], events["on"])
    assert np.array_equal(mirrored["x"], events["x"])
    part = read_all(reversal.ReversedSource(evtrack.open(events)), -90_000, -50_000)
    assert len(part) == ((events["t_us"] >= 50_000) & (events["t_us"] < 90_000)).sum()


@pytest.mark.parametrize("model", ["mambaevt", "sttrack"])
@pytest.mark.parametrize("raw", [False, True])
def test_a_box_in_the_middle_gives_the_whole_track(model, raw):
    rows = track(ring_events(RING_PATH), MIDDLE, at="300ms", model=model, raw=raw)
    assert [(row.t_start_us, row.t_us) for row in rows] == [(t, t + 10_000) for t in range(0, 500_000, 10_000)]
    assert (rows[30].box, rows[30].score, states(rows)) == (MIDDLE, 1, {"tracking"})
    assert ious(rows, RING_PATH).min() > 0.6
    forwards = track(ring_events(RING_PATH), MIDDLE, start="300ms", model=model, raw=raw)
    # The smoother also sees the earlier rows.
    assert [replace(row, velocity_px_s=None) for row in rows[30:]] == [
        replace(row, velocity_px_s=None) for row in forwards
    ]


def test_start_and_end_bound_it_on_the_command_line(tmp_path, cli, refusal):
    words = "track", ring_recording(tmp_path), "--box", ",".join(map(str, MIDDLE)), "--window", "10ms"
    assert cli(*words, "--at", "300ms", "--start", "95ms", "--end", "400ms")[0] == 0
    assert [int(row["t_us"]) for row in csv_rows("track.csv")] == list(range(110_000, 400_001, 10_000))
    assert "--at lies outside" in refusal(*words, "--at", "50ms", "--start", "95ms", "--out", "b.csv")
    assert "--at 9s is past the end" in refusal(*words, "--at", "9s", "--out", "b.csv")


@pytest.mark.parametrize("window", ["frames", "275ev"])
def test_other_kinds_of_window_join_up(tmp_path, window):
    frames = [CameraFrame(t_us, np.zeros((120, 160), np.uint8)) for t_us in range(10_000, 500_001, 10_000)]
    rows = list(evtrack.track(ring_recording(tmp_path, frames=frames), MIDDLE, at="300ms", window=window))
    gaps_us = np.array([row.t_start_us for row in rows[1:]]) - [row.t_us for row in rows[:-1]]
    assert np.abs(gaps_us).max() < 200 and rows[0].t_start_us < 10_000
    assert ious(rows, [RING_PATH[(row.t_start_us + row.t_us) // 20_000] for row in rows]).min() > 0.5


def test_several_targets_keep_their_order():
    rows = track(ring_events(RING_PATH), {"a": MIDDLE, "b": MIDDLE.scaled(1.2)}, at="300ms", end="320ms")
    assert [row.target for row in rows] == ["a", "b"] * 32


def test_an_image_folder_goes_backwards_too(tmp_path):
    events, pictures = ring_events(RING_PATH[:12]), np.full((12, 120, 160, 3), 255, np.uint8)
    pictures[events["t_us"] // 10_000, events["y"], events["x"]] = 220, 30, 30
    rows = list(evtrack.track(save_pictures(tmp_path / "pictures", pictures), ring_box(RING_PATH[8]), at="320ms"))
    assert [row.t_start_us for row in rows] == list(range(0, 480_000, 40_000))
    assert ious(rows, RING_PATH[:12]).min() > 0.6


def test_a_live_source_goes_forwards_only():
    with pytest.raises(SettingsError, match="forwards only"):
        evtrack.track("camera", MIDDLE, at="1s")
