"""Boxes are tracked backwards too, and those that were drawn together are tracked together."""

import gc
import json

import numpy as np
import pytest

import evtrack
from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning
from evtrack.results import Result
from evtrack.session import rows
from evtrack.session.document import read_document
from evtrack.session.joining import Junction
from evtrack.tracking.engine import Engine
from support.data import FIXTURES, RING_PATH, csv_rows, line, ring_box, ring_events, write_aedat4
from support.scenes import ious, merged
from support.sessions import HIGH_PATH, LOW_PATH, WINDOW, draw, export, finish, results_of, show, stop_early


def boxes_and_states(results):
    return [(row.t_us, row.box, row.state) for row in results]


def test_a_box_in_the_middle_gives_the_librarys_whole_track_also_when_saved(session, tmp_path, open_session, cli):
    draw(session, 30)
    wanted = evtrack.track(session.source.path, ring_box(RING_PATH[30]), at="300ms", window="10ms")
    assert boxes_and_states(results_of(session.target)) == boxes_and_states(wanted)
    assert session.target.result_at(55_000).response is not None
    session.save(tmp_path / "a.evtrack")
    export(open_session(tmp_path / "a.evtrack"), tmp_path / "window.csv")
    assert cli("track", tmp_path / "a.evtrack")[0] == 0
    assert len(csv_rows(tmp_path / "a.csv")) == 50 and csv_rows(tmp_path / "a.csv") == csv_rows(tmp_path / "window.csv")


def test_an_empty_box_is_warned_of_once(session):
    with pytest.warns(EvtrackWarning, match="Nothing moves") as caught:
        draw(session, 45, Box(5, 95, 20, 20))
    assert sum("Nothing moves" in str(warning.message) for warning in caught) == 1


def test_backwards_can_be_switched_off(session):
    session.tracks_backwards = False
    draw(session, 30)
    assert len(session.target.table()) == 20 and session.target.result_at(55_000) is None


def test_a_later_box_mends_the_track_before_it(tmp_path, open_session):
    path = line(20 + 30j, 60 + 30j, 20) + [None] * 5 + line(60 + 95j, 140 + 95j, 25)
    decoy = [None] * 20 + line(62 + 30j, 140 + 30j, 30)
    events = merged(ring_events(path), ring_events(decoy, seed=1))
    session = open_session(write_aedat4(tmp_path / "a.aedat4", events, 160, 120))
    session.change_settings(windowing=WINDOW)
    draw(session, 0, ring_box(path[0]))
    before = results_of(session.target)
    assert ious(before[25:], path[25:]).max() == 0
    draw(session, 45, ring_box(path[45]))
    after = results_of(session.target)
    assert after[:20] == before[:20] and ious(after[25:], path[25:]).min() > 0.6
    assert any(row.is_doubtful for row in after[20:26]), "the seam is flagged"
    session.undo()
    assert results_of(session.target) == before


def test_a_box_that_agrees_with_the_track_changes_nothing_before_it(session):
    draw(session, 0)
    before = session.target.table()
    draw(session, 30)
    assert session.target.table()[:30].tobytes() == before[:30].tobytes()


def test_each_row_goes_to_the_direction_with_fewer_doubts():
    def track(x, doubtful):
        return [Result(t, t + 1, Box(x, 0, 9, 9), 1, "uncertain" if t in doubtful else "tracking") for t in range(20)]

    forward = rows.Rows()
    for row in track(0, {6, 7}):
        forward.append(row)
    junction = Junction(forward.table)
    for row in reversed(track(50, {2, 3})):
        junction.add(row)
    kept = junction.kept()
    assert junction.is_decided and (kept[0].t_start_us, kept[-1].state) == (19, "uncertain")
    assert kept[-1].t_start_us in range(4, 7)


def test_backward_rows_stay_until_an_earlier_box_has_replaced_them(session, step_gate, tmp_path):
    draw(session, 40)
    before = session.target.table()
    show(session, 200_000)
    made = stop_early(session, step_gate, lambda: session.place_box(ring_box(RING_PATH[20])), 5)
    assert made < 10
    session.save(tmp_path / "a.evtrack")
    for target in (session.target, read_document(tmp_path / "a.evtrack").work.targets[0]):
        assert target.table()["t_us"].tolist() == before["t_us"].tolist()
        assert np.allclose(np.delete(target.table()["box"] - before["box"], range(20, 20 + made), 0), 0, atol=6e-4)
    session.resume_tracking()
    finish(session)
    assert session.is_complete and len(session.target.table(with_earlier=False)) == 50


def test_boxes_on_one_window_are_tracked_together_on_one_clock(two_rings, tmp_path, cli):
    session, boxes = two_rings, [ring_box(LOW_PATH[20]), ring_box(HIGH_PATH[20]).scaled(1.1)]
    draw(session, 20, boxes[0])
    session.add_target()
    draw(session, 20, boxes[1])
    keyframe = session.target.segments[0].keyframe
    times = {"at": f"{keyframe.t_start_us}us", "window": f"{keyframe.settings.windowing.length_us}us"}
    wanted = list(evtrack.track(session.source.path, boxes, **times))
    for index, target in enumerate(session.work.targets):
        assert boxes_and_states(results_of(target)) == boxes_and_states(wanted[index::2])
    session.save(tmp_path / "a.evtrack")
    export(session, tmp_path / "window.csv")
    assert cli("track", tmp_path / "a.evtrack")[0] == 0
    assert csv_rows(tmp_path / "a.csv") == csv_rows(tmp_path / "window.csv")


def test_corrections_keep_no_trackers_and_few_rows_and_maps_share_a_budget(open_session, session, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROWS_WITH_MAPS", 30)
    for step in range(0, 48, 4):
        draw(session, step)
    gc.collect()
    assert not [thing for thing in gc.get_objects() if type(thing) is Engine and thing.source is session.source]
    assert sum(len(run.rows.table) + len(run.earlier) for run in session.target.runs) <= 50 + 12
    with_maps = [t_us for t_us in range(0, 500_000, 10_000) if session.target.result_at(t_us).response]
    assert len(with_maps) <= 30 and 490_000 in with_maps


def test_a_stored_backward_track_opens_whole(open_session):
    path = FIXTURES / "session-format-2-backwards.evtrack"
    (box,) = json.loads(path.read_text())["targets"][0]["boxes"]
    session = open_session(path)
    lines = box["backward"]["rows"] + box["rows"]
    assert session.is_complete and len(box["backward"]["rows"]) > 0
    assert session.target.table()["t_us"].tolist() == [int(text.split(",")[1]) for text in lines]
