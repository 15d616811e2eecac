"""Rows stay until new ones replace them."""

import shutil

import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning, WeightsError
from evtrack.session import autosave
from evtrack.session.blocks import encode
from evtrack.session.document import read_document
from evtrack.settings import ByDuration, ModelChoice
from evtrack.tracking.engine import Engine
from evtrack.weights import bundled_weights
from support.data import RING_PATH, csv_rows, ring_box, wait_for
from support.sessions import draw, export, finish, show, stop_early, stored_document

ELSEWHERE = Box(120, 5, 20, 20)


def stored_table(path):
    return read_document(path).work.targets[0].table()


def assert_same_rows(table, wanted):
    assert encode(table) == encode(wanted)


@pytest.fixture
def unfinished(session, step_gate):
    """A session's file with 30 rows of 50."""
    show(session, 0)
    stop_early(session, step_gate, lambda: session.place_box(ring_box(RING_PATH[0])), 30)
    session.save(path := session.source.path.with_suffix(".evtrack"))
    return path


def test_reopen_resume_and_stop_keeps_every_row(unfinished, session, open_session, step_gate, tmp_path):
    reopened = open_session(unfinished)
    before = reopened.target.table()
    stop_early(reopened, step_gate, reopened.resume_tracking, 5)
    assert_same_rows(reopened.target.table(), before)
    assert reopened.target.result_at(250_000).box == Box(*before["box"][25])
    export(reopened, tmp_path / "track.csv")
    assert len(csv_rows(tmp_path / "track.csv")) == 30
    reopened.save(unfinished)

    again = open_session(unfinished)
    assert_same_rows(again.target.table(), before)
    again.resume_tracking()
    session.resume_tracking()
    finish(again)
    wait_for(lambda: session.progress is None)
    assert again.is_complete and len(session.target.table()) == 50
    assert again.target.table().tobytes() == session.target.table().tobytes()


def test_resuming_with_other_weights_can_be_undone(unfinished, open_session):
    with stored_document(unfinished) as document:
        (box,) = document["targets"][0]["boxes"]
        present_sha256, box["weights_sha256"], box["box"] = box["weights_sha256"], "0", ring_box(RING_PATH[0], 14)
    session = open_session(unfinished)
    before = session.target.table()
    with pytest.warns(EvtrackWarning, match="rows may differ"):
        session.resume_tracking()
        finish(session)
    assert session.target.table()["box"][3].tolist() != before["box"][3].tolist()
    assert session.target.keyframes[0].weights_sha256 == present_sha256
    session.undo()
    assert session.progress is None and not session.has_unsaved_work
    assert session.target.table().tobytes() == before.tobytes()


@pytest.mark.parametrize(
    ("at_us", "action"),
    [
        (200_000, lambda session: session.track_again()),
        (0, lambda session: session.place_box(ring_box(RING_PATH[0], 14))),
        (200_000, lambda session: session.place_box(ring_box(RING_PATH[20], 14))),
        (200_000, lambda session: session.change_settings(model=ModelChoice("sttrack"))),
        (0, lambda session: session.change_settings(raw=True)),
    ],
    ids=["track again", "first box", "correction", "model", "setting"],
)
def test_a_run_that_is_stopped_replaces_only_the_rows_it_made(session, step_gate, tmp_path, at_us, action):
    draw(session, 0)
    before, session.tracks_backwards = session.target.table(), False
    show(session, at_us)
    rows = stop_early(session, step_gate, lambda: action(session), 5)
    after, made = session.target.table(), session.target.segments[-1].keyframe.t_start_us // 10_000 + rows
    assert rows < 15 and after["t_us"].tolist() == before["t_us"].tolist()
    assert_same_rows(after[made:], before[made:])
    assert not session.is_complete and len(session.target.table(with_earlier=False)) == made
    session.save(tmp_path / "a.evtrack")
    (stored,) = read_document(tmp_path / "a.evtrack").work.targets
    assert_same_rows(stored.table(), after)
    assert len(stored.table(with_earlier=False)) == made
    session.undo()
    assert session.target.table().tobytes() == before.tobytes()


@pytest.mark.parametrize("length_us", [4000, 25_000])
def test_rows_of_another_window_are_replaced_in_time_order(session, step_gate, length_us):
    draw(session, 0)
    show(session, 0)
    stop_early(session, step_gate, lambda: session.change_settings(windowing=ByDuration(length_us, length_us)), 6)
    table = session.target.table()
    assert (np.diff(table["t_us"]) > 0).all() and (np.diff(table["t_start_us"]) > 0).all()
    assert table["t_start_us"][6] - table["t_us"][5] in range(-9999, 10_000) and table["t_us"][-1] == 500_000
    session.resume_tracking()
    finish(session)
    assert set(np.diff(session.target.table()["t_us"])) == {length_us}


def test_a_setting_changed_before_the_first_new_row_keeps_the_operators_box(session, step_gate):
    draw(session, 0)
    step_gate.allow(0)
    show(session, 200_000)
    session.place_box(ELSEWHERE)
    session.change_settings(raw=True)
    step_gate.allow()
    assert session.target.segments[-1].keyframe.box == ELSEWHERE


def test_undo_and_redo_in_mid_run_keep_its_rows(session, step_gate):
    show(session, 0)
    stop_early(session, step_gate, lambda: session.place_box(ring_box(RING_PATH[0])), 30)
    before = session.target.table()
    session.undo()
    stop_early(session, step_gate, session.redo, 5)
    assert_same_rows(session.target.table(), before)


def test_closing_in_mid_run_autosaves_every_row(unfinished, open_session, step_gate):
    session = open_session(unfinished)
    stop_early(session, step_gate, session.resume_tracking, 5)
    session.close(keep_autosave=True)
    (kept,) = autosave.abandoned_work()
    assert_same_rows(stored_table(kept), stored_table(unfinished))


def test_a_run_that_fails_keeps_the_rows_after_it(session, monkeypatch):
    draw(session, 0)
    before, step = session.target.table(), Engine.advance

    def failing(engine, observation):
        if observation.window.t_start_us == 100_000:
            raise MemoryError
        return step(engine, observation)

    monkeypatch.setattr(Engine, "advance", failing)
    session.track_again()
    wait_for(lambda: session.errors and session.progress is None)
    assert_same_rows(session.target.table(), before)


def test_one_targets_failure_leaves_the_others_running(session, open_session, step_gate, tmp_path):
    shutil.copy(bundled_weights("mambaevt"), weights := tmp_path / "own.safetensors")
    session.change_settings(model=ModelChoice(weights=str(weights)))
    show(session, 0)
    stop_early(session, step_gate, lambda: session.place_box(ring_box(RING_PATH[0])), 4)
    session.save(path := tmp_path / "a.evtrack")
    weights.unlink()

    reopened = open_session(path)
    reopened.add_target()
    reopened.change_settings(model=ModelChoice())
    show(reopened, 100_000)
    stop_early(reopened, step_gate, lambda: reopened.place_box(ring_box(RING_PATH[10])), 4)
    reopened.resume_tracking()
    wait_for(lambda: reopened.progress is None)
    assert [type(error) for error in reopened.errors] == [WeightsError]
    assert [len(target.table()) for target in reopened.work.targets] == [4, 50]
