"""Detect in a session, and sessions that are built from finished rows."""

import pytest

import evtrack
from evtrack.results import as_table
from evtrack.session.blocks import encode
from evtrack.session.building import state_from_rows, state_from_runs
from evtrack.session.document import write_session
from evtrack.session.state import SessionState
from evtrack.settings import Detect, Settings
from support.data import line, ring_box, ring_events, wait_for, write_aedat4
from support.scenes import ious, merged
from support.sessions import LOW_PATH, WINDOW, description, draw, finish, results_of, show

VISITOR = [None] * 10 + line(100 + 25j, 190 + 25j, 30) + [None] * 10


@pytest.fixture
def session(tmp_path, open_session):
    events = merged(ring_events(LOW_PATH), ring_events(VISITOR, seed=1))
    session = open_session(write_aedat4(tmp_path / "two.aedat4", events, 160, 120))
    session.change_settings(windowing=WINDOW)
    return session


def tables(work):
    return [encode(target.table()) for target in work.targets]


def detect_until_held(session, gate, rows):
    gate.allow(rows)
    session.detect(Detect())
    wait_for(gate.is_holding)
    session.tick(0)


def test_detect_gives_the_librarys_targets_as_one_step(session, tmp_path, open_session):
    before = description(session.work)
    session.detect(Detect())
    finish(session)
    ring, visitor = session.work.targets
    rows = results_of(ring)
    assert len(rows) >= 45 and ious(rows, LOW_PATH[-len(rows) :]).min() > 0.6
    assert 80_000 <= visitor.start_us <= 160_000 and 300_000 <= visitor.end_us <= 400_000
    assert (ring.boxes, ring.colour, visitor.colour, session.is_complete) == ([], 0, 1, True)

    library = evtrack.track(session.source.path, detect=True, window="10ms")
    built = state_from_rows(session.work, Settings(WINDOW), library, {"target 1", "target 2"})
    assert description(built) == description(session.work)
    write_session(tmp_path / "built.evtrack", session.source, built)
    opened = open_session(tmp_path / "built.evtrack")
    assert (description(opened.work), opened.is_complete) == (description(built), True)
    session.undo()
    assert description(session.work) == before
    session.redo()
    assert (description(session.work), session.progress) == (description(built), None)


def test_edits_undo_and_a_pause_in_mid_run_lose_no_detections(session, step_gate):
    session.detect(Detect())
    finish(session)
    wanted = tables(session.work)
    session.undo()
    detect_until_held(session, step_gate, 5)
    session.rename_target("first")
    session.cancel_tracking()
    step_gate.allow()
    session.mark_absent(0, 1)
    assert (session.progress, session.is_complete) == (None, False)
    session.resume_tracking()
    finish(session)
    assert (session.target.name, session.target.end_us, tables(session.work)[1:]) == ("first", 500_000, wanted[1:])
    session.undo()
    session.undo()
    finish(session)
    assert (session.target.name, tables(session.work)) == ("target 1", wanted)


def test_a_target_that_is_corrected_while_detect_follows_it_is_tracked_to_the_end(session, step_gate):
    detect_until_held(session, step_gate, 8)
    session.cancel_tracking()
    step_gate.allow()
    draw(session, 6, ring_box(LOW_PATH[6]))
    assert ious(results_of(session.target)[-44:], LOW_PATH[6:]).min() > 0.6


def test_detect_again_keeps_edited_targets_and_replaces_the_others_as_it_goes(session, step_gate):
    session.detect(Detect())
    finish(session)
    session.active = 1
    session.rename_target("visitor")
    ring, visitor = session.work.targets
    detect_until_held(session, step_gate, 10)
    old, _, new = session.work.targets
    assert old.start_us > ring.start_us and new.end_us >= old.start_us and old.end_us == ring.end_us
    step_gate.allow()
    finish(session)
    kept, new = session.work.targets
    assert (kept, session.target, new.name, new.end_us) == (visitor, visitor, "target 1", ring.end_us)


def test_a_detected_target_that_is_started_earlier_is_tracked_back(session):
    session.set_range(200_000, None)
    session.detect(Detect())
    finish(session)
    session.set_range(None, None)
    session.active = next(index for index, one in enumerate(session.work.targets) if one.keyframes[0].box.y > 60)
    show(session, 50_000)
    session.start_here()
    finish(session)
    assert ious(results_of(session.target), LOW_PATH[5:]).min() > 0.6


def test_runs_with_holes_make_a_finished_target_that_is_absent_between_them(session):
    draw(session, 0, ring_box(LOW_PATH[0]))
    draw(session, 30, ring_box(LOW_PATH[30]))
    rows, (first, second) = results_of(session.target), session.target.keyframes
    runs = [("fly", first, as_table(rows[:20:2])), ("fly", second, as_table(rows[30:40]))]
    (target,) = state_from_runs(SessionState(), runs).targets
    assert (target.is_complete, target.absent, target.life_us) == (True, ((190_000, 300_000),), (0, 400_000))
    assert [row for row in results_of(target) if row.box] == rows[:20:2] + rows[30:40]
