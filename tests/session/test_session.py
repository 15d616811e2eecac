import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evtrack
from evtrack.errors import RecordingError, SettingsError
from evtrack.events import RISING_EDGE, TRIGGER_DTYPE
from evtrack.measuring.calibration import Calibration
from evtrack.results import STATES, as_table
from evtrack.session import autosave
from evtrack.session.rows import Rows
from evtrack.session.runs import Keyframe, Segment
from evtrack.session.state import SessionState
from evtrack.session.targets import Target
from evtrack.settings import ByDuration, ModelChoice, Settings
from evtrack.weights import bundled_weights
from support.data import RING_PATH, csv_rows, line, ring_box, ring_recording, wait_for
from support.sessions import WINDOW, draw, export, finish, show, stop_early, stored_document
from support.tables import table_of


def test_the_session_gives_the_librarys_rows(session):
    draw(session, 0)
    rows = list(evtrack.track(session.source.path, ring_box(RING_PATH[0]), window="10ms"))
    assert session.target.table().tobytes() == as_table(rows).tobytes()


def test_a_correction_is_tracked_only_up_to_the_next_box_and_can_be_undone(session):
    session.tracks_backwards = False
    draw(session, 0)
    draw(session, 30)
    before = session.target.table()
    draw(session, 10, ring_box(RING_PATH[10], 15))
    after = session.target.table()
    assert after["t_us"].tolist() == before["t_us"].tolist()
    assert np.flatnonzero((after["box"] != before["box"]).any(1)).tolist() == list(range(10, 30))
    assert len(session.target.segments[1].rows.table) in (20, 21)
    session.undo()
    assert np.array_equal(session.target.table(), before)
    session.redo()
    assert np.array_equal(session.target.table(), after)
    show(session, 150_000)
    session.remove_box()
    finish(session)
    assert np.array_equal(session.target.table(), before)


def test_cancelled_tracking_resumes_to_the_same_rows(session, step_gate):
    show(session, 0)
    session.change_settings(windowing=ByDuration(10_000, 2000))
    stop_early(session, step_gate, lambda: session.place_box(ring_box(RING_PATH[0])), 5)
    assert (session.progress, session.is_complete) == (None, False)
    session.resume_tracking()
    finish(session)
    rows = evtrack.track(session.source.path, ring_box(RING_PATH[0]), window="10ms", stride="2ms")
    assert session.target.table().tobytes() == as_table(rows).tobytes()


def test_the_next_doubtful_span(tmp_path, open_session):
    centres = line(100 + 60j, 180 + 60j, 30) + [None] * 10
    session = open_session(ring_recording(tmp_path, centres))
    session.change_settings(windowing=WINDOW)
    draw(session, 0, ring_box(centres[0]))
    session.seek(0)
    assert session.jump_to_doubt()
    assert session.target.result_at(session.position_us).state in ("uncertain", "lost")
    assert session.target.result_at(session.position_us - 1).state == "tracking"


def test_the_next_doubtful_span_is_any_targets_and_none_is_skipped(tmp_path, open_session):
    session = open_session(ring_recording(tmp_path))
    targets = []
    for name, doubtful in (("a", [30]), ("b", [10, 30]), ("c", [10])):
        table = table_of(np.full(40, 50 + 50j))
        table["state"][doubtful] = STATES.index("uncertain")
        keyframe = Keyframe(0, ring_box(50 + 50j), Settings(ByDuration(1000, 1000)), "")
        targets.append(Target(name, (Segment(keyframe, Rows(table), is_done=True),)))
    session.work, visited = SessionState(tuple(targets)), []
    session.seek(0)
    while session.jump_to_doubt():
        visited.append((session.target.name, session.position_us // 1000))
    assert visited == [("b", 10), ("c", 10), ("a", 30), ("b", 30)]


def test_the_timeline_has_a_rigs_pulses_but_not_the_frames_marks(tmp_path, open_session):
    triggers = np.array([(1000, RISING_EDGE), (2000, 6), (3000, 7)], TRIGGER_DTYPE)
    session = open_session(ring_recording(tmp_path, triggers=triggers))
    wait_for(lambda: len(session.trigger_times_us))
    assert session.trigger_times_us.tolist() == [1000]


def days_work(session):
    draw(session, 0)
    draw(session, 25)
    session.add_target()
    session.rename_target("  second  fly ")
    with pytest.raises(SettingsError, match="name of its own"):
        session.rename_target("target 1")
    shutil.copy(bundled_weights("sttrack"), weights := session.source.path.with_name("own.safetensors"))
    session.change_settings(model=ModelChoice(weights=str(weights)))
    draw(session, 40)
    session.set_calibration(Calibration(0.25))
    session.save(path := session.source.path.with_suffix(".evtrack"))
    return path


def test_a_session_moves_with_its_folder_and_reproduces_its_rows(session, open_session, tmp_path, cli):
    days_work(session)
    assert not session.has_unsaved_work
    export(session, tmp_path / "window.csv")
    moved = (tmp_path / "day").rename(tmp_path / "elsewhere") / "ring.evtrack"
    assert cli("track", moved)[0] == 0
    assert moved.with_suffix(".csv").read_text() == (tmp_path / "window.csv").read_text()
    assert {row["target"] for row in csv_rows(tmp_path / "window.csv")} == {"target 1", "second fly"}
    reopened = open_session(moved)
    assert (reopened.is_complete, reopened.has_unsaved_work, reopened.work.calibration.mm_per_px) == (True, False, 0.25)
    assert np.allclose(reopened.work.targets[0].table()["box"], session.work.targets[0].table()["box"], atol=5e-4)


def test_several_sessions_run_in_parallel_and_one_failure_spares_the_rest(session, tmp_path, cli, refusal):
    draw(session, 40)
    paths = [tmp_path / "day" / f"{name}.evtrack" for name in "abc"]
    for path in paths:
        session.save(path)
    paths[1].write_bytes(paths[1].read_bytes()[:300])
    status, _, said = cli("track", *paths, "--out", "results", "--jobs", "2")
    assert (status, "b.evtrack is not a readable session" in said) == (1, True)
    assert sorted(path.name for path in Path("results").glob("*.csv")) == ["a.csv", "c.csv"]
    assert len(csv_rows("results/a.csv")) == 50
    assert "leave out --window" in refusal("track", paths[0], "--window", "5ms")


def test_another_recording_a_newer_format_and_other_weights_are_noticed(session, tmp_path, open_session, cli):
    draw(session, 40)
    session.save(path := tmp_path / "a.evtrack")
    with stored_document(path) as document:
        document["targets"][0]["boxes"][0]["weights_sha256"] = "0"
    assert "rows may differ" in cli("track", path)[2]
    for change, message in (
        ({"format_version": 99}, "upgrade evtrack"),
        ({"source": document["source"] | {"width": 9}}, "has changed since"),
    ):
        with stored_document(path) as stored:
            stored |= document | change
        with pytest.raises(RecordingError, match=message):
            open_session(path)


def test_work_survives_a_kill(tmp_path, open_session):
    script = f"""
import time, pathlib, evtrack
from evtrack.session.replay_session import ReplaySession
session = ReplaySession(pathlib.Path({str(ring_recording(tmp_path))!r}))
session.place_box(evtrack.Box(18, 28, 24, 24))
time.sleep(999)
"""
    with subprocess.Popen([sys.executable, "-P", "-c", script]) as killed:
        try:
            wait_for(lambda: list(autosave.autosave_folder().glob("[!.]*.evtrack")))
            assert autosave.abandoned_work() == [], "a running program's work is not abandoned"
        finally:
            killed.send_signal(signal.SIGKILL)
    (found,) = autosave.abandoned_work()
    session = open_session(found)
    session.take_over(found)
    finish(session)
    assert (session.target.segments[0].keyframe.box, session.is_complete, session.has_unsaved_work) == (
        (18, 28, 24, 24),
        True,
        True,
    )
    assert autosave.abandoned_work() == []
