import numpy as np
import pytest

import evtrack
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.models.loading import load_model
from evtrack.pipeline.run import make_engine, run
from evtrack.pipeline.track_manager import TrackManager
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Detect, Filters, ModelChoice
from support.data import line, ring_box, ring_events
from support.scenes import SENSOR, ious, merged

UPPER, LOWER = line(25 + 25j, 135 + 30j, 40), line(135 + 95j, 25 + 90j, 40)
TWO_RINGS = merged(ring_events(UPPER), ring_events(LOWER, seed=1))


def batches(boxes, manager, events=TWO_RINGS, is_live=False, raw=False, steps=40):
    source = EventBuffer(*SENSOR) if is_live else evtrack.open(events, sensor=SENSOR)
    reader = WindowReader(source, Filters())

    def windows():
        """A live source gets each window's events only when that is due."""
        for t_us in range(0, steps * 10_000, 10_000):
            if is_live and len(due := events[events["t_us"] // 10_000 == t_us // 10_000]):
                source.add_events(due, 0)
            yield reader.at(t_us, t_us + 10_000, engine.lookback_windows)

    engine = make_engine(load_model(ModelChoice(), "cpu"), reader, raw)
    return run(engine, windows(), boxes, manager)


def by_target(batches):
    rows = [row for batch in batches for row in batch]
    assert [row.t_us for row in rows] == sorted(row.t_us for row in rows)
    return {name: [row for row in rows if row.target == name] for name in dict.fromkeys(row.target for row in rows)}


def steps_of(rows):
    return [row.t_start_us // 10_000 for row in rows]


@pytest.mark.parametrize("raw", [False, True])
def test_targets_begin_and_end_at_their_times_and_the_run_outlasts_them(raw):
    manager = TrackManager()
    manager.add("upper", ring_box(UPPER[5]), 50_000)
    manager.add("lower", ring_box(LOWER[12]), 120_000)
    manager.end("upper", 200_000)
    manager.end("lower", 250_000)
    manager.add("again", ring_box(UPPER[30]), 300_000)
    rows = by_target(batches({}, manager, raw=raw))
    for name, path, steps in (("upper", UPPER, (5, 20)), ("lower", LOWER, (12, 25)), ("again", UPPER, (30, 40))):
        assert steps_of(rows[name]) == list(range(*steps))
        assert ious(rows[name], path[slice(*steps)]).min() > 0.6


def test_a_new_target_waits_behind_the_rows_that_another_holds_back():
    gappy = ring_events(UPPER)
    gappy = gappy[(gappy["t_us"] < 150_000) | (gappy["t_us"] >= 180_000)]
    manager = TrackManager()
    manager.add("lower", ring_box(LOWER[16]), 160_000)
    rows = by_target(batches({"upper": ring_box(UPPER[0])}, manager, merged(gappy, ring_events(LOWER, seed=1))))
    assert steps_of(rows["upper"]) == list(range(40)) and steps_of(rows["lower"]) == list(range(16, 40))


@pytest.mark.parametrize("raw", [False, True])
def test_live_a_box_from_the_past_joins_at_the_present_and_an_ended_target_says_so(raw):
    manager, seen = TrackManager(), []
    for step, batch in enumerate(batches({"upper": ring_box(UPPER[0])}, manager, is_live=True, raw=raw)):
        seen.append(batch)
        if step == 19:
            manager.add("lower", ring_box(LOWER[2]), 20_000)
        if step == 29:
            manager.end("upper")
    rows = by_target(seen)
    assert steps_of(rows["lower"]) == list(range(20, 40)) and ious(rows["lower"], LOWER[20:]).min() > 0.6
    assert steps_of(rows["upper"]) == list(range(31))
    assert [row.state for row in rows["upper"][-2:]] == ["tracking", "lost"]


def test_a_new_box_replaces_the_target_of_that_name():
    manager = TrackManager()
    manager.add("one", ring_box(LOWER[20]), 200_000)
    rows = by_target(batches({"one": ring_box(UPPER[0])}, manager))["one"]
    assert steps_of(rows) == list(range(40)) and ious(rows, UPPER[:20] + LOWER[20:]).min() > 0.6


@pytest.mark.parametrize("is_live", [False, True])
def test_detect_leaves_the_operators_object_and_names_alone(is_live):
    manager = TrackManager(Detect(), taken=["target 2"])
    rows = by_target(batches({"target 1": ring_box(UPPER[0])}, manager, is_live=is_live))
    assert list(rows) == ["target 1", "target 3"] and manager.detected == {"target 3"}
    steps = steps_of(rows["target 3"])
    assert steps[0] <= (8 if is_live else 1) and steps[-1] == 39
    assert np.median(ious(rows["target 3"], LOWER[steps[0] :])) > 0.7


def test_detect_leaves_alone_what_is_tracked_outside_the_run():
    rows = by_target(
        batches({}, TrackManager(Detect(), occupied=lambda t_us: [ring_box(LOWER[min(t_us // 10_000, 39)])]))
    )
    assert list(rows) == ["target 1"] and rows["target 1"][-1].box.iou(ring_box(UPPER[-1])) > 0.6
