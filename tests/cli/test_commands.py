import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from evtrack.cli import COMMAND_NAMES, display
from evtrack.ingest.options import ReadOptions
from evtrack.recordings import DEMO, DEMO_TRUTH
from support.data import (
    FIXTURES,
    RING_PATH,
    csv_rows,
    random_events,
    ring_recording,
    row_box,
    shared,
    wait_for,
    write_aedat4,
)
from support.streams import EVTRACK

BOX = "--box", "18,28,24,24"


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


def test_without_a_display_the_demo_tracks_and_says_where_the_result_is(cli, no_display):
    for name in ("demo-track.csv", "demo-track-2.csv"):
        status, _, said = cli("demo")
        assert (status, "simulated" in said, str(Path(name).absolute()) in said) == (0, True, True)
    rows, truth = csv_rows("demo-track.csv"), csv_rows(DEMO_TRUTH)
    assert [row["t_us"] for row in rows] == [row["t_us"] for row in truth]
    assert np.mean([row_box(a).iou(row_box(b)) for a, b in zip(rows, truth, strict=True)]) > 0.6
    assert np.mean([a["state"] == b["state"] for a, b in zip(rows, truth, strict=True)]) > 0.95


def test_without_a_display_or_a_library_the_window_gives_advice(refusal, no_display, monkeypatch):
    assert "no display" in refusal()
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-plugin")
    monkeypatch.setattr(display, "missing_qt_libraries", lambda: ["libxcb-icccm.so.4", "libEGL.so.1"])
    assert "apt install libegl1 libxcb-icccm4" in refusal(DEMO)


def test_the_window_starts_on_a_real_x_server():
    if not shutil.which("xvfb-run"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("xvfb-run is not installed")
    script = (
        "import cv2; from PySide6.QtWidgets import QApplication as A; from evtrack.gui.main_window import "
        "MainWindow as W; a = A([]); w = W(); w.show(); a.processEvents(); print(a.platformName(), w.isVisible())"
    )
    printed = subprocess.check_output(
        ["xvfb-run", "-a", EVTRACK[0], "-P", "-c", script], env=os.environ | {"QT_QPA_PLATFORM": "xcb"}, text=True
    )
    assert printed.split() == ["xcb", "True"]


def test_the_first_picture_does_not_wait_for_torch():
    script = (
        "import os, sys; from evtrack.cli import run; from evtrack.gui.event_view import EventView; "
        "EventView.show_scene = lambda _, scene: scene and (print('torch' in sys.modules, flush=True), os._exit(0)); "
        f"run([{str(DEMO)!r}])"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True, timeout=100) == "False\n"


def test_the_csv(tmp_path, cli):
    status, printed, said = cli("track", ring_recording(tmp_path), *BOX, "--out", "-")
    header = "t_us,x,y,w,h,score,state,time_s,centre_x,centre_y,vx_px_s,vy_px_s"
    assert (status, printed.splitlines()[0], "Window: " in said) == (0, header, True)
    assert ",18.000,28.000,24.000,24.000,1.0000,tracking," in printed.splitlines()[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--box", "500,500,20,20"], "outside the 160×120 sensor"),
        (["--box", "150,110,90,90"], "mostly outside"),
        (["--box", "10,10,0,5"], "at least one pixel"),
        (["--box", "10,10"], "X,Y,W,H"),
        ([], "no box"),
        ([*BOX, "--start", "9s"], "past the end"),
        ([*BOX, "--start", "0.2s", "--end", "0.1s"], "not after"),
        ([*BOX, "--window", "20"], "us, ms or s"),
        ([*BOX, "--window", "frames"], "no camera frame"),
        ([*BOX, "--window", "9ms", "--model", "yolo"], "--model"),
        ([*BOX, "--window", "9ms", "--weights", DEMO], "not a weights file"),
        ([*BOX, "--window", "9ms", "--device", "tpu"], "auto, cpu, cuda or cuda:N"),
        ([*BOX, "--window", "9ms", "--short-term", "0"], "--short-term"),
        ([*BOX, "--noise-filter", "0ms"], "--noise-filter"),
        ([*BOX, "--out", "nowhere/a.csv"], "folder does not exist"),
        ([*BOX, "--record", "a.aedat4"], "Only a live source"),
        ([*BOX, "--read", "flip=x"], "no reading option"),
        ([*BOX, "--frobnicate"], "No such option"),
    ],
)
def test_a_bad_request_gets_one_line_and_leaves_no_file(tmp_path, refusal, arguments, cause):
    assert cause in refusal("track", ring_recording(tmp_path), *arguments)
    assert not Path("track.csv").exists()


def test_bad_files(tmp_path, refusal):
    (tmp_path / "empty").touch()
    assert "No such file" in refusal("info", tmp_path / "missing")
    assert "is empty" in refusal("track", tmp_path / "empty", *BOX)
    assert "holds no events" in refusal("track", write_aedat4(tmp_path / "a.aedat4", random_events(0)), *BOX)
    assert "neither a file nor a command" in refusal("trak")


def test_an_output_is_replaced_only_when_asked_and_the_source_never(tmp_path, cli, refusal):
    path, out = ring_recording(tmp_path), tmp_path / "out.csv"
    out.write_text("precious")
    assert "--overwrite" in refusal("track", path, *BOX, "--out", out)
    assert "one of the inputs" in refusal("track", path, *BOX, "--out", path, "--overwrite")
    assert out.read_text() == "precious"
    assert cli("track", path, *BOX, "--out", out, "--overwrite")[0] == 0
    assert csv_rows(out)


def test_ctrl_c_keeps_the_rows(tmp_path):
    path, out = ring_recording(tmp_path, (RING_PATH + RING_PATH[::-1]) * 20), tmp_path / "out.csv"
    with subprocess.Popen(
        [*EVTRACK, "track", path, *BOX, "--window", "10ms", "--stride", "1ms", "--out", out],
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        wait_for(lambda: out.exists() and out.stat().st_size > 500)
        run.send_signal(signal.SIGINT)
        said = run.communicate()[1]
    assert (run.returncode, said.startswith("Interrupted; kept"), len(said.splitlines())) == (130, True, 1)
    assert all(row["state"] == "tracking" for row in csv_rows(out))


def test_info(cli):
    facts = json.loads(cli("info", DEMO, "--json", "--read", "flip-y")[1])
    assert list(facts) == [
        "format",
        "width",
        "height",
        "events",
        "on_events",
        "t_first_us",
        "t_last_us",
        "frames",
        "triggers",
        "assumptions",
    ]
    assert facts["assumptions"] == ["Read with flip-y=yes, as you asked."]
    assert f"events       {facts['events']}" in cli("info", DEMO)[1]


def test_doctor_reports_each_topic(cli):
    status, printed, _ = cli("doctor")
    assert status == 0
    assert {"device", "scan", "cameras", "USB", "Qt", "display"} <= {text.split()[0] for text in printed.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["eval", "--help"], ["info", str(DEMO)]])
def test_quick_commands_load_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "evtrack", *arguments], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in loaded
    assert not loaded & {"torch", "numba", "PySide6", "matplotlib", "dv_processing"}


def test_bench_times_each_stage_beside_a_peer(cli):
    status, out, _ = cli("bench", "--steps", 12, "--rounds", 1, "--nanotrack", shared("nanotrack"))
    rows = {line[:26].strip(): line[26:].split() for line in out.splitlines()[4:]}
    assert status == 0 and "cores" in out.splitlines()[0]
    for stage in ("read, decode, associate", "draw the crops", "network", "whole row", "NanoTrack update"):
        median_ms, worst_ms, count = map(float, rows[stage])
        assert median_ms <= worst_ms and worst_ms > 0 and count in (12, 13)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["trak", DEMO], "did you mean evtrack track?"),
        (["Info", DEMO], "did you mean evtrack info?"),
        (["--frobnicate"], "See evtrack --help."),
        (["track", DEMO, DEMO, *BOX], "give --out a folder"),
        (["track", "my", "flies.aedat4", *BOX], "my does not exist"),
        (["track", DEMO, *BOX, "--out", "x.xlsx"], "use --out x.csv"),
        (["demo", "--out", "x.JSON"], "use --out x.csv"),
        (["track", DEMO, *BOX, "--out", "new/"], "such as new/track.csv"),
        (["info", DEMO_TRUTH], "is a track, not a recording"),
        (["info", FIXTURES / "session-format-1.evtrack"], "is a session, not a recording"),
        (["convert", DEMO, "a.h5", "--out", "b.h5"], "two output files"),
    ],
)
def test_a_slip_gets_advice_that_fits(refusal, arguments, advice):
    assert advice in refusal(*arguments)


def test_the_version(cli):
    assert cli("--version") == (0, f"evtrack {version('evtrack')}\n", "")


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_help_names_no_python_type(cli, command):
    status, page, _ = cli(command, "--help")
    assert status == 0 and page.startswith(f"Usage: evtrack {command} [OPTIONS]")
    assert not re.search(r"<[a-zA-Z]|\[\[|\{|\.\.\.\]", page)


def test_help_lists_every_reading_option(cli):
    page = "".join(cli("info", "--help")[1].split())
    assert [key for key in ReadOptions.__struct_fields__ if key.replace("_", "-") not in page] == []
