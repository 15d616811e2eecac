"""No command destroys data, and each fails in one line when it cannot write."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import psutil
import pytest

from evtrack.errors import OutputError
from evtrack.outputs import check_output
from evtrack.recordings import DEMO, DEMO_TRUTH
from support.data import FIXTURES, RING_PATH, csv_rows, random_events, ring_recording, wait_for, write_aedat4
from support.datasets import write_sequence
from support.streams import EVTRACK

BOX = "--box", "18,28,24,24", "--window", "10ms"
TABLE = np.array([[1000 * row, row % 7, row % 5, row % 2] for row in range(1, 40)])
RECORDINGS = {
    "AEDAT4": lambda path: shutil.copy(FIXTURES / "recording.aedat4", path),
    "cut AEDAT4": lambda path: path.write_bytes((FIXTURES / "recording.aedat4").read_bytes()[:30]),
    "AEDAT 2": lambda path: path.write_bytes(b"#!AER-DAT2.0\r\n" + bytes(16)),
    "AEDAT 3": lambda path: path.write_bytes(b"#!AER-DAT3.1\r\n" + bytes(16)),
    "RAW": lambda path: path.write_bytes(b"% evt 3.0\n" + bytes(16)),
    "DAT": lambda path: path.write_bytes(b"% Data file containing CD events\n" + bytes(16)),
    "Event Stream": lambda path: path.write_bytes(b"Event Stream\2\0\0\1" + bytes(16)),
    "HDF5": lambda path: shutil.copy(FIXTURES / "recording-format-1.h5", path),
    "cut HDF5": lambda path: path.write_bytes((FIXTURES / "recording-format-1.h5").read_bytes()[:900]),
    "npy": lambda path: (np.save("table.npy", TABLE), Path("table.npy").rename(path)),
    "npz": lambda path: (np.savez("table.npz", events=TABLE), Path("table.npz").rename(path)),
    "text": lambda path: np.savetxt(path, TABLE, "%d"),
    "text with tabs": lambda path: np.savetxt(path, TABLE, "%d", "\t"),
    "CSV": lambda path: np.savetxt(path, TABLE, "%d", ";", header="My flies\nt_us;x;y;p", comments=""),
    "session": lambda path: shutil.copy(FIXTURES / "session-format-1.evtrack", path),
}
# The command takes long to come to this point.
FEED = (
    "from evtrack.training.batches import Batches, Feed; from evtrack.training.recipes import RECIPES; "
    "r = RECIPES['mambaevt']; list(Feed(Batches(r.spec, r.sampler, r.clips, [], 1, 1, 0, 0), range(10**6), 1, False))"
)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals or links")


@pytest.mark.parametrize("kind", RECORDINGS)
def test_no_command_replaces_a_recording_or_a_session(tmp_path, refusal, kind):
    source = ring_recording(tmp_path)
    for name, command in {
        "a.csv": ("track", source, *BOX),
        "b.csv": ("demo",),
        "a.h5": ("convert", source),
        "a.mp4": ("render", DEMO, "--track", DEMO_TRUTH),
        "a.aedat4": ("simulate",),
        "a.safetensors": ("train",),
    }.items():
        RECORDINGS[kind](path := tmp_path / name)
        content = path.read_bytes()
        assert "not even --overwrite" in refusal(*command, "--out", path, "--overwrite")
        assert path.read_bytes() == content
        path.unlink()


@posix_only
def test_links_and_other_spellings_lead_to_the_same_refusal(tmp_path, refusal):
    source, other = ring_recording(tmp_path), ring_recording(tmp_path, name="other.aedat4")
    (tmp_path / "folder").mkdir()
    Path("soft.csv").symlink_to(other)
    Path("hard.csv").hardlink_to(other)
    for out in ("soft.csv", "hard.csv", tmp_path / "folder/../other.aedat4"):
        assert "is a recording" in refusal("track", source, *BOX, "--out", out, "--overwrite")
    Path("later.csv").symlink_to("a.aedat4")
    for out in ("a.aedat4", "./A.aedat4", "later.csv"):
        assert "Two outputs" in refusal("track", "camera", *BOX, "--record", "a.aedat4", "--out", out)


@pytest.mark.parametrize("export", ["csv", "benchmark", "maps", "video", "snapshot"])
def test_no_export_of_the_window_replaces_a_recording(tmp_path, qapp, monkeypatch, export):
    from PySide6.QtWidgets import QWidget

    from evtrack.gui import exports
    from evtrack.session.replay_session import ReplaySession

    other = ring_recording(tmp_path)
    session = Mock(ReplaySession, path=None, source=Mock(path=DEMO))
    monkeypatch.setattr(exports, "dialogs", Mock(reporting=nullcontext, choose_path=lambda *_, **__: other))
    with pytest.raises(OutputError, match="is a recording"):
        getattr(exports.Exports(QWidget(), Mock(session=session), print), export)()


def test_an_image_folder_is_neither_changed_nor_added_to(tmp_path):
    folder = write_sequence("EventVOT", tmp_path) / "ring"
    with pytest.raises(OutputError, match="is a recording"):
        check_output(folder / "img/0003.png", True)
    with pytest.raises(OutputError, match="would become an image"):
        check_output(folder / "img/view.png", True, folder)
    check_output(folder / "view.png", True, folder)


def test_earlier_results_of_every_kind_can_be_replaced(tmp_path):
    cv2.imwrite(str(tmp_path / "view.png"), np.zeros((4, 4), np.uint8))
    np.savez(tmp_path / "samples.npz", format_version=1, templates=TABLE)
    results = FIXTURES / "results-format-1"
    stored = [FIXTURES / name for name in ("track.csv", "maps-format-1.h5", "format-1.checkpoint")]
    for path in [*stored, DEMO_TRUTH, *FIXTURES.glob("*.safetensors"), *results.rglob("*.*")]:
        shutil.copyfile(path, tmp_path / path.name)
    for path in tmp_path.iterdir():
        check_output(path, True)
        with pytest.raises(OutputError, match="pass --overwrite"):
            check_output(path, False)


def recording_with_a_bad_end(folder):
    events = random_events(40_000, 160, 120, length_us=1_000_000)
    events["x"][-1000:] = 5000
    return write_aedat4(folder / "a.aedat4", events, 160, 120)


def test_serve_fails_in_one_line_where_its_recording_does(tmp_path):
    command = [*EVTRACK, "serve", recording_with_a_bad_end(tmp_path), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        port = int(re.search(r":(\d+);", run.stderr.readline())[1])
        with socket.create_connection(("127.0.0.1", port)) as client:
            while client.recv(2**16):
                pass
        (line,) = run.stderr.readlines()
    assert run.returncode == 1 and "x=5000" in line


def test_a_run_that_fails_midway_keeps_the_earlier_track(tmp_path, cli):
    source = recording_with_a_bad_end(tmp_path)
    Path("track.csv").write_text("earlier")
    status, printed, _ = cli("track", source, *BOX, "--out", "-")
    assert status == 1 and len(printed.splitlines()) > 5
    assert cli("track", source, *BOX, "--overwrite")[0] == 1
    assert [path.read_text() for path in Path().glob("*.csv")] == ["earlier"]


@pytest.mark.parametrize(
    "command",
    [
        ("track", DEMO, *BOX, "--out", "{}.csv"),
        ("track", "camera", *BOX, "--record", "{}.aedat4"),
        ("track", "{}.aedat4", *BOX),
        ("demo", "--out", "{}.csv"),
        ("convert", DEMO, "--out", "{}.h5"),
        ("render", DEMO, "--track", DEMO_TRUTH, "--out", "{}.mp4"),
        ("record", "camera", "--out", "{}.aedat4"),
        ("simulate", "--out", "{}.aedat4"),
        ("simulate", "--suite", "1", "--out", "{}"),
        ("train", "--out", "{}.safetensors"),
        ("eval", DEMO, "--out", "{}"),
        ("eval", "{}"),
        ("info", "{}"),
    ],
)
def test_a_name_of_300_letters_gets_one_line(refusal, command):
    assert "too long" in refusal(*(str(word).format("n" * 300) for word in command))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize(
    "command",
    [
        ("--help",),
        ("info", DEMO),
        ("info", DEMO, "--json"),
        ("eval", "data", "--results", FIXTURES / "results-format-1/old_tracking_result"),
        ("track", "data/ring.aedat4", *BOX, "--jsonl"),
    ],
)
def test_standard_output_on_a_full_disk_gets_one_line(command):
    write_sequence("lab", Path("data"))
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*EVTRACK, *command], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines()), "No space" in done.stderr) == (1, 1, True), done.stderr


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_conversion_gives_130_and_no_file(tmp_path, name):
    source = write_aedat4(Path("in.aedat4"), random_events(1_000_000), packet_events=2000)
    number = getattr(signal, name)
    with subprocess.Popen(
        [*EVTRACK, "convert", source, tmp_path / "a.h5"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        wait_for(lambda: any(tmp_path.glob("*.partial.h5")))
        run.send_signal(number)
        assert (run.communicate()[1], run.returncode, os.listdir(tmp_path)) == (b"", 130, [])  # noqa: PTH208


@posix_only
def test_ctrl_c_keeps_both_the_earlier_track_and_the_new_rows(tmp_path):
    source, new = ring_recording(tmp_path, (RING_PATH + RING_PATH[::-1]) * 20), Path("track.unfinished.csv")
    Path("track.csv").write_text("earlier")
    command = [*EVTRACK, "track", source, *BOX, "--stride", "1ms", "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: new.exists() and new.stat().st_size > 500)
        run.terminate()
        said = run.communicate()[1]
    assert run.returncode == 130 and f"kept {len(csv_rows(new)):,} rows" in said and str(new) in said
    assert Path("track.csv").read_text() == "earlier"


def test_a_swallowed_interrupt_still_stops_a_command():
    script = (
        "import signal, time, evtrack.cli as cli\n"
        "class Careless:\n"
        "    def __del__(self): signal.raise_signal(signal.SIGTERM)\n"
        "cli.app = lambda *_, **__: [Careless() and None, *(time.sleep(0.01) for _ in range(3000))] and 0\n"
        "cli.main(['doctor'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.parametrize("command", ["track", "eval", "train"])
def test_workers_end_when_their_parent_is_killed(tmp_path, command):
    for name in "ab":
        write_sequence("lab", tmp_path, name)
        shutil.copy(FIXTURES / "session-format-2.evtrack", f"{name}.evtrack")
    shutil.copy(FIXTURES / "session-format-2.aedat4", ".")
    arguments = {
        "track": [*EVTRACK, "track", "a.evtrack", "b.evtrack", "--jobs", "2"],
        "eval": [*EVTRACK, "eval", tmp_path, "--jobs", "2"],
        "train": [sys.executable, "-P", "-c", FEED],
    }[command]

    def is_busy_worker(child):
        # A second thread shows that the worker has been given its task. Other children may end at any moment.
        try:
            return "--multiprocessing-fork" in child.cmdline() and child.num_threads() > 1
        except psutil.NoSuchProcess:
            return False

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with psutil.Popen(arguments, stderr=subprocess.DEVNULL) as parent:
        wait_for(lambda: any(map(is_busy_worker, parent.children())), 200)
        children = parent.children()
        parent.kill()
    try:
        wait_for(lambda: all(map(has_ended, children)))
    finally:
        for child in children:
            if not has_ended(child):
                child.kill()
    assert not [*Path().glob("*.csv"), *Path().glob("results/*/*.txt")]


def test_a_reader_that_leaves_stops_the_run_and_the_rows_stay(tmp_path, cli, monkeypatch):
    def leave(self, result):
        raise BrokenPipeError

    monkeypatch.setattr("evtrack.export.messages.JsonLines.__call__", leave)
    status, _, said = cli("track", ring_recording(tmp_path), *BOX, "--jsonl")
    assert status == 1 and f"kept {len(csv_rows('track.csv'))} rows" in said
