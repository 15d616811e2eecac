import json
import subprocess
import sys
import threading
import time
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
from pythonosc.osc_message import OscMessage

import evtrack
from evtrack.ingest.live.source import LiveSource
from evtrack.session.document import read_session
from evtrack.tracking.engine import Engine
from support.data import PATIENCE_S, REPOSITORY, csv_rows, line, read_all, ring_box, ring_recording, wait_for
from support.streams import SCRIPTED_CAPTURE, serving, udp_receiver

# So small that the ring stays in the search region, however many windows a busy machine skips.
CIRCLE = [80 + 60j + 9 * np.exp(2j * np.pi * step / 300) for step in range(300)]
BOX = ring_box(CIRCLE[0])


def true_box(row):
    return ring_box(CIRCLE[row.t_start_us // 10_000 % 300])


@pytest.fixture
def circling(tmp_path):
    with serving(ring_recording(tmp_path, CIRCLE), loop=True) as address:
        yield address


def test_a_slow_tracker_takes_the_newest_window_and_counts_the_rest(circling, monkeypatch):
    step, ends = Engine.advance, []
    with evtrack.track(circling, BOX, window="10ms") as track:

        def slow_step(engine, observation):
            ends.append((observation.window.t_end_us, track.source.t_last_us))
            time.sleep(0.05)
            return step(engine, observation)

        monkeypatch.setattr(Engine, "advance", slow_step)
        rows = list(islice(track, 40))
    assert all(
        later.t_us - earlier.t_us == 10_000 * (1 + later.timing.skipped_windows) for earlier, later in pairwise(rows)
    )
    assert sum(row.timing.skipped_windows for row in rows) > 100
    assert np.median([now_us - end_us for end_us, now_us in ends[20:]]) < 20_000
    # Velocity is in real time, however many windows lie between two steps.
    speeds = [np.hypot(*row.velocity_px_s) for row in rows[10:] if row.velocity_px_s]
    assert np.median(speeds) == pytest.approx(2 * np.pi * 9 / 3, rel=0.4)
    away = [row for row in rows if true_box(row).iou(BOX) < 0.3]
    assert np.median([row.box.iou(true_box(row)) if row.box else 0 for row in away]) > 0.4


def test_filters_apply_to_tracking_and_the_recording_stays_raw(circling):
    rows = list(evtrack.track(circling, BOX, window="10ms", end="300ms", exclude=[(0, 0, 160, 120)], record="r.aedat4"))
    assert {row.state for row in rows} == {"uncertain"}
    with evtrack.open("r.aedat4") as recording:
        assert len(read_all(recording, 0, 300_000)) > 30 * 260


def test_a_recorded_track_leaves_a_session_with_its_rows(circling, cli):
    box = ",".join(map(str, BOX))
    assert cli("track", circling, "--box", box, "--window", "10ms", "--end", "500ms", "--record", "run.aedat4")[0] == 0
    recording, work = read_session(Path("run.evtrack"))
    with recording:
        (target,) = work.targets
        assert (recording.path.name, target.is_complete, target.boxes[0].box) == ("run.aedat4", True, BOX)
        assert target.table()["t_us"].tolist() == [int(row["t_us"]) for row in csv_rows("track.csv")]


def test_silence_gives_resting_rows_and_a_lost_connection_gives_lost_ones(private_home):
    for script, state in (("quiet", "resting"), ("unplug", "lost")):
        with (
            LiveSource(f"camera:{script}-on-cue", command=SCRIPTED_CAPTURE) as live,
            evtrack.track(live, (5, 5, 20, 10), window="10ms") as track,
        ):
            assert "tracking" in [row.state for row in islice(track, 20)]
            (private_home / script).touch()
            assert any(
                row.state == state and not len(read_all(live, row.t_start_us, row.t_us)) for row in islice(track, 1000)
            )


def test_a_stuck_callback_does_not_stall_tracking(circling):
    release = threading.Event()
    with evtrack.track(circling, BOX, window="10ms", callback=lambda row: release.wait()) as track:
        assert len(list(islice(track, 60))) == 60
        assert track.sinks[0].dropped_results > 20
        release.set()


def test_leaving_the_loop_lets_go_of_the_source(circling):
    for _ in evtrack.track(circling, BOX, window="10ms"):
        break
    wait_for(lambda: "evtrack pump" not in [thread.name for thread in threading.enumerate()])


@pytest.mark.parametrize("is_live", [False, True])
def test_json_osc_and_csv_carry_the_same_rows_also_when_lost(tmp_path, cli, is_live):
    path = ring_recording(tmp_path, line(100 + 60j, 180 + 60j, 80) + [None] * 60)
    with udp_receiver() as (receiver, receive), serving(path) as address:
        options = "--box", "88,48,24,24", "--window", "20ms", "--jsonl", "--osc", receiver, "--lead", "40ms"
        status, printed, said = cli("track", address if is_live else path, *options)
        lines = [json.loads(text) for text in printed.splitlines()]
        messages = [OscMessage(receive()).params for _ in lines]
    rows = csv_rows("track.csv")
    assert (status, "Skipped windows" in said) == (0, is_live)
    assert (
        [tuple(message[1:3]) for message in messages]
        == [(j["t_us"], j["state"]) for j in lines]
        == [(int(r["t_us"]), r["state"]) for r in rows]
    )
    assert " ".join(lines[0]).startswith("t_us host_s x y w h vx_px_s vy_px_s score state delay_us target centre_x")
    assert messages[0][0] == lines[0]["target"] != "" and abs(lines[0]["host_s"] - time.time()) < PATIENCE_S
    if is_live:
        # Which windows a live run sees depends on how busy the machine is.
        return
    assert np.median([line["vx_px_s"] for line in lines[1:] if line["t_us"] < 400_000]) == pytest.approx(101, abs=40)
    assert np.median([line["predicted_x"] - line["centre_x"] for line in lines[1:20]]) == pytest.approx(5, abs=1)
    assert (lines[-1]["state"], lines[-1]["x"], np.isnan(messages[-1][3][0]), rows[-1]["x"]) == (
        "lost",
        None,
        True,
        "",
    )


def test_the_example_script(tmp_path):
    # It hurries over the middle, where the slow circle would leave the side to the box's jitter.
    with serving(ring_recording(tmp_path, CIRCLE[:60] + CIRCLE[60:90:6] + CIRCLE[90:150])) as address:
        printed = subprocess.check_output(
            [sys.executable, REPOSITORY / "examples" / "closed_loop.py", address, ",".join(map(str, BOX))], text=True
        )
    assert [text.split()[0] for text in printed.splitlines()] == ["right", "left"]
