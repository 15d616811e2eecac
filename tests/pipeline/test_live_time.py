"""Stalls, bursts, pauses, gaps and restarts, through a real socket."""

import time
from itertools import pairwise
from threading import Event

import numpy as np
import pytest

import evtrack
from evtrack.events import make_events
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.live.gaps import Gaps
from evtrack.ingest.live.source import LiveSource
from evtrack.tracking.engine import Engine
from support.data import line, read_all, ring_box, ring_events, ring_recording, write_aedat4
from support.faulty_stream import Fault, faulty_stream
from support.scenes import SENSOR, merged, slowing
from support.streams import serving

# A lap in two seconds: in half a second the ring is two of its own widths away.
CIRCLE = [80 + 60j + 38 * np.exp(2j * np.pi * step / 200) for step in range(400)]


def on_target(row, centres, shift_us=0):
    return row.box is not None and row.box.iou(ring_box(centres[(row.t_start_us - shift_us) // 10_000])) > 0.5


def tracked(events, faults, boxes):
    """The rows, and how far the clock was shifted in the end. A fault with a cue lasts until it has had a row."""
    with faulty_stream(events, SENSOR, faults) as address, evtrack.track(address, boxes, window="10ms") as track:
        rows = []
        for row in track:
            rows.append(row)
            for fault in faults:
                if fault.cue and row.t_us >= fault.at_us:
                    fault.cue.set()
    return rows, track.source.t_last_us - int(events["t_us"][-1])


@pytest.mark.parametrize("seed", range(2))
def test_no_fault_of_a_stream_passes_for_rest_and_the_track_ends_on_the_target(seed):
    rng, centres = np.random.default_rng(seed), CIRCLE + CIRCLE[:200]
    kinds = rng.permutation(["stall", "pause", "drop", "break", "restart"])
    faults = [
        Fault(400_000 + 1_050_000 * index + int(rng.integers(150_000)), kind, int(rng.integers(300_000, 550_000)))
        for index, kind in enumerate(kinds)
    ]
    rows, shift_us = tracked(ring_events(centres, seed=seed), faults, ring_box(centres[0]))
    assert all(earlier.t_us < later.t_us for earlier, later in pairwise(rows))
    assert {row.state for row in rows} == {"tracking", "uncertain", "lost"}
    assert rows[-1].state == "tracking" and on_target(rows[-1], centres, shift_us)


@pytest.mark.parametrize("kind", ["stall", "pause"])
def test_a_stall_is_told_by_an_uncertain_row_and_nothing_is_lost(kind):
    rows, shift_us = tracked(ring_events(CIRCLE[:120]), [Fault(400_000, kind, 400_000, Event())], ring_box(CIRCLE[0]))
    assert [row.state for row in rows if row.t_us == 400_000] == ["uncertain"]
    assert (shift_us, {row.state for row in rows}) == (0, {"tracking", "uncertain"})
    assert all(on_target(row, CIRCLE) for row in rows if row.state == "tracking")
    assert rows[-1].state == "tracking"


def test_two_alike_targets_keep_their_names_across_a_gap():
    paths = {"upper": line(20 + 25j, 140 + 25j, 160), "lower": line(140 + 95j, 20 + 95j, 160)}
    events = merged(*(ring_events(path, seed=seed) for seed, path in enumerate(paths.values())))
    rows, _ = tracked(events, [Fault(400_000, "drop", 600_000)], {name: ring_box(p[0]) for name, p in paths.items()})
    assert "resting" not in {row.state for row in rows}
    assert [(row.target, on_target(row, paths[row.target])) for row in rows[-2:]] == [("upper", True), ("lower", True)]


def test_a_resting_target_that_leaves_in_a_gap_is_found_again():
    centres = slowing(30 + 30j, 60 + 30j, 40) + [60 + 30j] * 40 + line(60 + 30j, 140 + 100j, 100)
    rows, _ = tracked(ring_events(centres), [Fault(750_000, "break", 600_000)], ring_box(centres[0]))
    assert "resting" in {row.state for row in rows if row.t_us < 750_000}
    assert "resting" not in {row.state for row in rows if row.t_us > 750_000}
    assert on_target(rows[-1], centres)


def test_our_own_server_tells_stillness_from_a_stall_without_any_noise(tmp_path):
    centres = slowing(30 + 30j, 60 + 30j, 40) + [60 + 30j] * 50 + line(60 + 30j, 80 + 30j, 20)
    with serving(write_aedat4(tmp_path / "a.aedat4", ring_events(centres, noise=0), *SENSOR)) as address:
        rows = list(evtrack.track(address, ring_box(centres[0]), window="10ms"))
    assert "resting" in {row.state for row in rows if 500_000 < row.t_us < 900_000}
    assert on_target(rows[-1], centres)


def test_a_slow_reader_gets_the_newest_rows_and_the_target_is_followed_meanwhile(tmp_path):
    rows = []
    with serving(ring_recording(tmp_path, CIRCLE[:200])) as address:
        for row in evtrack.track(address, ring_box(CIRCLE[0]), window="10ms"):
            rows.append(row)
            time.sleep(0.5)
    assert all(later.t_us - earlier.t_us >= 400_000 for earlier, later in pairwise(rows[:-1]))
    assert sum(1 + row.timing.skipped_windows for row in rows) == rows[-1].t_us // 10_000
    assert all(on_target(row, CIRCLE) for row in rows)


def test_a_tracker_that_was_held_up_for_seconds_jumps_to_the_present_and_finds_the_target(monkeypatch):
    advance, held_up = Engine.advance, []

    def slow_advance(engine, row):
        if isinstance(engine.source, LiveSource) and row.t_us >= 400_000 and not held_up:
            held_up.append(engine.source.wait_until(3_700_000, Event()))
        return advance(engine, row)

    monkeypatch.setattr(Engine, "advance", slow_advance)
    rows, _ = tracked(ring_events(centres := CIRCLE + CIRCLE[:50]), [], ring_box(CIRCLE[0]))
    assert max(row.timing.skipped_windows for row in rows) > 300 and "resting" not in {row.state for row in rows}
    assert on_target(rows[-1], centres)


def test_a_stream_that_returns_with_another_sensor_fails_the_recording_and_keeps_it(cli):
    events = ring_events(CIRCLE[:100])
    with faulty_stream(events, SENSOR, [Fault(200_000, "resize", 0)]) as address:
        status, _, said = cli("record", address, "--out", "r.aedat4", "--end", "8s")
    assert status == 1 and "Gaps: 1" in said and "came back with a 320×120 sensor, after a 160×120 sensor" in said
    with evtrack.open("r.aedat4") as recording:
        assert len(read_all(recording)) == (events["t_us"] < 200_000).sum()


def test_a_run_ends_on_time_although_its_stream_stays_silent():
    with faulty_stream(ring_events(CIRCLE[:50]), SENSOR, [Fault(200_000, "stall", 10**9)]) as address:
        rows = list(evtrack.track(address, ring_box(CIRCLE[0]), window="10ms", end="400ms"))
    assert (rows[-1].t_us, rows[-1].state) == (200_000, "uncertain")


def test_holes_between_clumps_and_in_sparse_noise_are_not_doubted():
    def doubted(starts_us, count):
        source, gaps = EventBuffer(8, 8), Gaps()
        for t_us in starts_us:
            gaps.resume(source, t_us, [])
            source.add_events(make_events(np.full(count, t_us), 0, 0, True), 0)
        return [end_us for end_us in starts_us if gaps.end_us(end_us - 1, end_us)]

    assert doubted([0, 40_000, 80_000, 120_000, 500_000], 100) == [40_000, 500_000]
    assert doubted([0, 40_000, 300_000], 3) == []
