"""Saving, finding and recovering sessions in the window."""

import pytest
from PySide6.QtTest import QTest

from evtrack.results import target_colour
from evtrack.session import autosave
from evtrack.session.document import read_document
from evtrack.session.replay_session import ReplaySession
from support.data import RING_PATH, line, ring_box, ring_recording
from support.operator import LEFT
from support.sessions import WINDOW, draw


@pytest.fixture
def other_window(tmp_path):
    """Another program's session, saved as ring.evtrack."""
    session = ReplaySession(ring_recording(tmp_path))
    session.change_settings(windowing=WINDOW)
    draw(session, 30)
    session.save(tmp_path / "ring.evtrack")
    yield session
    session.close()


def rename(operator, name):
    operator.will_answer(name)
    operator.press("F2")


def saved_name(path):
    return read_document(path).work.targets[0].name


def test_the_second_window_is_told_and_saves_a_copy(operator, other_window, tmp_path):
    operator.open(path := other_window.path)
    rename(operator, "mine")
    other_window.rename_target("theirs")
    other_window.save(path)
    operator.wait(lambda: "another program" in "".join(operator.errors()))
    operator.will_answer("Save", "Cancel")
    assert not operator.window.close()
    operator.will_answer("Save a copy")
    operator.press("Ctrl+S")
    assert (saved_name(path), saved_name(tmp_path / "ring-2.evtrack")) == ("theirs", "mine")
    assert operator.session.path == tmp_path / "ring-2.evtrack"
    assert operator.window.close()


def test_a_session_is_never_saved_over_a_recording(operator, tmp_path):
    before = (recording := ring_recording(tmp_path, name="other.aedat4")).read_bytes()
    operator.open(ring_recording(tmp_path))
    operator.will_answer(recording, "Yes")
    operator.press("Ctrl+Shift+S")
    assert "is a recording" in operator.dismiss_error()
    assert recording.read_bytes() == before


def test_a_moved_recording_is_chosen_and_another_one_is_asked_about(operator, other_window, tmp_path):
    (tmp_path / "archive").mkdir()
    moved = other_window.source.path.rename(tmp_path / "archive" / "fly.aedat4")
    namesake = ring_recording(tmp_path, line(30 + 80j, 130 + 40j, 50))
    for answers in ((namesake, "Cancel"), (moved,)):
        assert operator.session is None
        operator.window.documents.open(str(other_window.path))
        operator.wait(operator.errors)
        assert "is not the recording" in operator.errors()[0]
        operator.will_answer(*answers)
        operator.take_remedy("Choose the recording…")
    operator.settle()
    assert (operator.session.source.path, len(operator.session.target.table())) == (moved, 50)
    operator.press("Ctrl+S")
    assert read_document(other_window.path).source.path == "archive/fly.aedat4"


def test_rows_that_await_tracking_stay_on_the_timeline_but_paler(operator, other_window, step_gate):
    def is_full():
        return target_colour(0) in operator.lane_colours(0, 455_000)

    operator.open(other_window.path)
    operator.wait(is_full)
    step_gate.allow(0)
    operator.draw(ring_box(RING_PATH[30] + 1))
    operator.wait(lambda: step_gate.is_holding() and not is_full())
    assert len(set(operator.lane_colours(0, 455_000))) > 1 and len(operator.session.target.table()) == 50
    operator.press("Esc")
    button = operator.window.status.stop_or_resume
    assert button.text() == "Resume tracking"
    QTest.mouseClick(button, LEFT)
    step_gate.allow()
    operator.wait(lambda: operator.session.is_complete and is_full())


def test_work_that_one_window_recovers_is_not_offered_to_another(operator, other_window, monkeypatch):
    other_window.rename_target("unsaved")
    other_window.close(keep_autosave=True)
    offered_meanwhile = []
    monkeypatch.setattr(
        "evtrack.gui.dialogs.ask", lambda *_: offered_meanwhile.extend(autosave.abandoned_work()) or True
    )
    assert operator.window.documents.offer_recovery()
    offered_meanwhile += autosave.abandoned_work()
    operator.settle()
    assert (operator.session.target.name, offered_meanwhile, autosave.abandoned_work()) == ("unsaved", [], [])
