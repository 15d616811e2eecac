import numpy as np
import pytest

import evtrack
from evtrack.events import join_events, make_events
from evtrack.models.mambaevt.tracker import MambaEVTTracker
from evtrack.models.sttrack.tracker import STTrackTracker
from evtrack.pipeline.follower import Follower
from support.data import line, ring_box, ring_events, write_aedat4

pytestmark = pytest.mark.parametrize("model", ["mambaevt", "sttrack"])
STOP = 80 + 60j


def track(folder, centres, model, others=(), **options):
    events = join_events([ring_events(centres), *others])
    path = write_aedat4(folder / "scene.aedat4", events[np.argsort(events["t_us"], kind="stable")], 160, 120)
    return list(evtrack.track(path, ring_box(centres[0]), window="10ms", model=model, **options))


def bar_events(xs, first_step):
    """A tall bar that sweeps across the whole view."""
    steps, rows, sides = np.meshgrid(range(len(xs)), range(5, 115), (0, 1, 8, 9), indexing="ij")
    x = np.array(xs)[steps] + sides
    events = make_events((first_step + steps).ravel() * 10_000 + 5000, x.ravel(), rows.ravel(), True)
    return events[(events["x"] >= 0) & (events["x"] < 160)]


def test_a_resting_target_is_held_while_something_passes_and_is_taken_up_again(tmp_path, model, monkeypatch):
    windows, learned, step = [], set(), Follower.step
    monkeypatch.setattr(Follower, "step", lambda self, seen: windows.append(seen.window) or step(self, seen))
    for kind in (MambaEVTTracker, STTrackTracker):

        def noting(*arguments, learn=kind.learn):
            learned.add(windows[-1].t_start_us // 10_000)
            learn(*arguments)

        monkeypatch.setattr(kind, "learn", noting)
    centres = line(30 + 60j, STOP, 25) + [STOP] * 120 + line(STOP + 2, 130 + 90j, 25)
    rows = track(tmp_path, centres, model, [bar_events(range(-10, 170, 3), 40)])
    resting = rows[28:145]
    assert {(row.state, row.box) for row in resting} == {("resting", resting[0].box)}
    assert resting[0].box.iou(ring_box(STOP)) > 0.6
    assert all(
        row.state == "tracking" and row.box.iou(ring_box(centre)) > 0.5
        for row, centre in zip(rows[147:], centres[147:], strict=True)
    )
    assert min(learned) < 28 and max(learned) >= 145
    assert learned.isdisjoint(range(28, 145)), "the templates are left alone while it rests"


def test_a_target_that_fades_for_a_moment_beside_flicker_is_not_left_behind(tmp_path, model):
    centres = line(30 + 60j, 130 + 60j, 60)
    steps, x, y = np.mgrid[:60, 10:150, 78:81].reshape(3, -1)
    flicker = make_events(steps * 10_000 + 5000, x, y, True)
    rows = track(tmp_path, centres[:20] + [None] * 3 + centres[23:], model, [flicker])
    assert rows[22].state == "resting"
    assert all(
        row.state == "tracking" and row.box.iou(ring_box(centre)) > 0.5
        for row, centre in zip(rows[24:], centres[24:], strict=True)
    )


def test_a_target_that_leaves_is_lost_and_is_found_where_it_returns(tmp_path, model):
    centres = line(100 + 60j, 180 + 60j, 30) + [None] * 50 + line(40 - 12j, 50 + 70j, 30)
    rows = track(tmp_path, centres, model)
    assert {(row.state, row.box) for row in rows[32:80]} == {("lost", None)}
    assert all(
        row.state == "tracking" and row.box.iou(ring_box(centre)) > 0.5
        for row, centre in zip(rows[95:], centres[95:], strict=True)
    )


def test_a_target_that_stops_at_the_border_rests(tmp_path, model):
    rows = track(tmp_path, line(110 + 60j, 146 + 60j, 25) + [146 + 60j] * 20, model)
    assert rows[-1].state == "resting"


def test_a_box_round_a_still_object_waits_for_it(tmp_path, model):
    centres = [STOP] * 30 + line(STOP + 2, 130 + 90j, 25)
    rows = track(tmp_path, centres, model, start="100ms")
    assert {row.state for row in rows[:20]} == {"resting"}
    assert rows[-1].box.iou(ring_box(centres[-1])) > 0.5


def test_raw_gives_a_box_on_every_row(tmp_path, model):
    rows = track(tmp_path, line(100 + 60j, 180 + 60j, 30) + [None] * 10, model, raw=True)
    assert all(row.state == "tracking" and row.box for row in rows)
