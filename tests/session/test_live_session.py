"""A live session, as the window drives it."""

import json
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.errors import OutputError
from evtrack.measuring.calibration import Calibration
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession
from evtrack.settings import ByDuration, Detect, ModelChoice
from support.data import csv_rows, line, ring_box, ring_events, wait_for, write_aedat4
from support.faulty_stream import Fault, faulty_stream
from support.scenes import SENSOR, bar_events, merged, slowing
from support.streams import serving, udp_receiver

LAP = np.exp(2j * np.pi * np.arange(200) / 200)
CIRCLES = {"left": 40 + 60j + 20 * LAP, "right": 120 + 60j - 20 * LAP}


@contextmanager
def live(address):
    with closing(LiveSession(address, "cpu")) as session:
        session.change_settings(windowing=ByDuration(10_000, 10_000))
        until(session, lambda: session.view)
        yield session
    assert not session.errors


@pytest.fixture
def circling(tmp_path):
    events = merged(*(ring_events(path, seed=seed) for seed, path in enumerate(CIRCLES.values())))
    events["t_us"][-1] = 1_999_999
    with serving(write_aedat4(tmp_path / "a.aedat4", events, *SENSOR), loop=True) as address, live(address) as session:
        until(session, lambda: session.models.device_name)
        yield session


def until(session, condition):
    result = wait_for(lambda: session.tick(0.01) or session.errors or condition())
    assert not session.errors
    return result


def truth(name, t_us):
    return ring_box(complex(CIRCLES[name][t_us // 10_000 % 200]))


def add(session, name):
    now_us = session.source.t_last_us
    until(session, lambda: session.view.t_start_us > now_us)
    session.place_box(truth(name, session.view.t_start_us), new_target=True)
    session.rename_target(name)


def wait_for_rows(session, count):
    """Until each target has so many more."""

    def counts():
        return np.array([len(target.table()) for target in session.work.targets])

    before = counts()
    until(session, lambda: (counts() >= before + count).all())


def last_box(target):
    row = target.table()[-1]
    return Box(*row["box"]), int(row["t_start_us"])


def test_a_recorded_run_becomes_a_session_with_its_targets_and_rows_under_one_name(circling):
    add(circling, "left")
    wait_for_rows(circling, 10)
    unrecorded = circling.track_path
    circling.toggle_recording()
    add(circling, "right")
    wait_for_rows(circling, 20)
    circling.set_calibration(Calibration(0.5))
    circling.add_zone("pen", [(0, 0), (80, 0), (80, 120)])
    circling.place_box(truth("right", circling.view.t_start_us))
    circling.rename_target("moth")
    wait_for_rows(circling, 20)
    circling.toggle_recording()
    path = until(circling, circling.take_finished_session)
    assert {one.name for one in path.parent.glob(f"{path.stem}.*")} == {
        f"{path.stem}.{suffix}" for suffix in ("aedat4", "csv", "csv.json", "evtrack")
    } and unrecorded.stem != path.stem
    rows = csv_rows(path.with_suffix(".csv"))
    # Also the rows from before the scale was drawn.
    assert all(
        float(row["centre_x_mm"]) == pytest.approx(float(row["centre_x"]) / 2, abs=0.01) for row in rows if row["x"]
    )
    with closing(ReplaySession(path)) as replay:
        left, moth = replay.work.targets
        assert (left.name, moth.name, replay.is_complete, replay.has_unsaved_work) == ("left", "moth", True, False)
        assert (replay.work.calibration, replay.work.zones) == (Calibration(0.5), circling.work.zones)
        assert ([one.origin for one in left.keyframes], len(moth.boxes)) == (["tracker"], 2)
        span_us = replay.source.t_first_us, replay.source.t_last_us
        recorded = [
            int(row["t_us"])
            for row in rows
            if row["target"] == "left" and span_us[0] <= int(row["t_us"]) - 10_000 <= span_us[1]
        ]
        assert left.table()["t_us"].tolist() == recorded and len(recorded) >= 30
        box, t_us = last_box(moth)
        assert box.iou(truth("right", t_us)) > 0.5


def test_detect_zones_and_a_removal_reach_a_rig(circling):
    with udp_receiver() as (address, receive):
        circling.outlets.start("JSON lines", address)
        circling.add_zone("upper", [(0, 0), (160, 0), (160, 60), (0, 60)])
        circling.detect(Detect())
        until(circling, lambda: len(circling.work.tracked) == 2)
        crossings, speeds = set(), []
        while len(crossings) < 4:
            message = json.loads(receive())
            if "zone" in message:
                crossings.add((message["target"], message["kind"]))
            elif message["vx_px_s"]:
                speeds.append(np.hypot(message["vx_px_s"], message["vy_px_s"]))
        assert crossings == {(f"target {number}", kind) for number in (1, 2) for kind in ("entry", "exit")}
        assert np.median(speeds) == pytest.approx(20 * np.pi, rel=0.3)
        circling.detect(None)
        circling.remove_target()
        while ((message := json.loads(receive()))["target"], message.get("state")) != ("target 1", "lost"):
            pass
        assert {json.loads(receive())["target"] for _ in range(20)} - {"target 1"} == {"target 2"}
    circling.toggle_recording()
    circling.detect(Detect())
    until(circling, lambda: len(circling.work.tracked) == 2 and len(circling.work.targets[1].table()) > 20)
    circling.toggle_recording()
    with closing(ReplaySession(until(circling, circling.take_finished_session))) as replay:
        assert [target.name for target in replay.work.targets] == ["target 2", "target 3"]


def test_time_does_not_fall_in_the_messages_when_one_of_two_targets_is_renamed(circling):
    with udp_receiver() as (address, receive):
        add(circling, "left")
        add(circling, "right")
        wait_for_rows(circling, 2)
        circling.outlets.start("JSON lines", address)
        messages = [json.loads(receive())]
        circling.rename_target("moth")
        while messages[-1]["target"] != "moth":
            messages.append(json.loads(receive()))
    times_us = [one["t_us"] for one in messages]
    assert (messages[-2]["target"], messages[-2]["state"], times_us) == ("right", "lost", sorted(times_us))


def resting_scene():
    """A ring that rests from 0.5 s, while a bar sweeps over it, and moves on after 1.5 s."""
    centres = slowing(30 + 60j, 70 + 60j, 50) + [70 + 60j] * 100 + line(70 + 60j, 130 + 30j, 80)
    return centres, merged(ring_events(centres), bar_events(range(0, 150, 2), 70))


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_model_that_is_chosen_during_a_rest_learns_the_target_and_not_what_passes(monkeypatch, is_kept):
    (centres, events), model = resting_scene(), ModelChoice("sttrack")
    with (
        faulty_stream(events, SENSOR, [Fault(1_050_000, "pause", 0, go_on := threading.Event())]) as address,
        live(address) as session,
    ):
        session.seek(0)
        session.playing = False
        until(session, lambda: session.view.t_start_us == 0)
        session.place_box(ring_box(centres[0]))
        until(session, lambda: len(table := session.target.table()) and table["t_us"][-1] >= 1_040_000)
        if not is_kept:
            monkeypatch.setattr(LiveSession, "_kept_from_us", 1_000_000)
        session.change_settings(model=model)
        until(
            session,
            lambda: session.target.keyframes[0].settings.model == model or "has moved" in str(session.take_notices()),
        )
        go_on.set()
        until(session, lambda: session.target.keyframes[0].settings.model == model and session.source.health == "ended")
        until(session, lambda: session.target.end_us < 2**60)
        keyframe, (box, t_us) = session.target.keyframes[0], last_box(session.target)
        assert keyframe.t_start_us < 500_000 if is_kept else keyframe.t_start_us >= 1_500_000
        assert t_us > 2_200_000 and box.iou(ring_box(centres[t_us // 10_000])) > 0.5


def test_json_lines_go_to_a_new_file_only(circling, tmp_path):
    circling.outlets.start("JSON lines", str(path := tmp_path / "rows.jsonl"))
    add(circling, "left")
    until(circling, lambda: circling.outlets.open["JSON lines"].sent_rows > 3)
    with pytest.raises(OutputError, match="already exists"):
        circling.outlets.start("JSON lines", str(path))
    assert json.loads(path.read_text().splitlines()[-1])["target"] == "left" and not circling.outlets.open


def test_detect_begins_in_the_present_and_a_box_is_asked_for_again_if_the_model_loads_for_long(circling, monkeypatch):
    monkeypatch.setattr("evtrack.ingest.live.event_buffer.KEPT_US", 1_000_000)
    get, source, drawn = circling.models.get, circling.source, threading.Event()

    def get_late(choice):
        drawn.wait()
        source.wait_until(source.t_last_us + 1_200_000, threading.Event())
        return get(choice)

    monkeypatch.setattr(circling.models, "get", get_late)
    add(circling, "left")
    circling.detect(Detect())
    drawn.set()
    assert "box of left; draw it again" in str(wait_for(lambda: circling.errors).popleft())
    until(circling, lambda: sum(target.is_detected for target in circling.work.targets) == 2)


def test_closing_the_session_tells_a_rig_that_its_targets_are_lost(tmp_path):
    events = ring_events(CIRCLES["left"])
    with serving(write_aedat4(tmp_path / "a.aedat4", events, *SENSOR), loop=True) as address, live(address) as session:
        session.outlets.start("JSON lines", str(path := tmp_path / "rows.jsonl"))
        until(session, lambda: session.models.device_name)
        add(session, "left")
        wait_for_rows(session, 3)
    *_, before, last = map(json.loads, path.read_text().splitlines())
    assert (before["x"] is None, last["state"], last["target"]) == (False, "lost", "left")
