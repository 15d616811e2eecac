"""Every command says once what it assumed or repaired."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import evtrack
from evtrack.session.document import SessionState, write_session
from evtrack.session.loaded_models import weights_sha256
from evtrack.session.targets import Keyframe, Segment, Target
from evtrack.settings import ByDuration, Settings
from support.data import ring_events
from support.datasets import PATH, TRUTH, write_sequence
from support.streams import EVTRACK

BOX = "--box", "28,28,24,24", "--window", "10ms"


def write_table(name):
    """Its sensor must be guessed, and one time is found to be out of order only on reading. Returns both findings."""
    write_sequence("lab", Path("data"), name).joinpath(f"{name}.aedat4").unlink()
    events = ring_events(PATH)
    table = np.stack([events[column] for column in ("t_us", "x", "y", "on")], axis=1)
    table[len(table) // 2, 0] -= 300
    np.savetxt(path := f"data/{name}.txt", table, "%d", header="t_us x y p")
    with evtrack.open(path) as recording:
        at_first, at_last = recording.assumptions, recording.describe()["assumptions"]
    assert at_first and len(at_last) > len(at_first)
    return at_last


def save_session(name):
    settings = Settings(ByDuration(10_000, 10_000))
    anchor = Keyframe(0, evtrack.Box(*TRUTH[0].tolist()), settings, weights_sha256(settings.model))
    with evtrack.open(f"data/{name}.txt") as recording:
        write_session(Path(f"{name}.evtrack"), recording, SessionState((Target("ring", (Segment(anchor),)),)))


@pytest.mark.parametrize(
    "command",
    [
        ("track", "data/a.txt", *BOX),
        ("track", "a.evtrack"),
        ("convert", "data/a.txt", "a.h5"),
        ("render", "data/a.txt", "--track", "data/a.csv", "--out", "a.mp4"),
        ("eval", "data"),
        ("bench", "data/a.txt", *BOX, "--rounds", 1, "--steps", 15),
    ],
    ids=lambda command: " ".join(command[:2]),
)
def test_each_is_said_once_on_standard_error(cli, command):
    findings = write_table("a")
    save_session("a")
    status, _, said = cli(*command)
    assert status == 0 and [said.count(f"a.txt: {finding}") for finding in findings] == [1] * len(findings)


def test_info_lists_them_in_its_result_alone(cli):
    findings = write_table("a")
    _, printed, said = cli("info", "data/a.txt")
    assert all(finding in printed for finding in findings) and said == ""


def test_workers_pass_them_on_and_a_resumed_run_says_them_again(cli):
    findings = write_table("a")
    write_table("b")
    for _ in range(2):
        status, _, said = cli("eval", "data", "--jobs", 2)
        assert status == 0 and all(said.count(f"b.txt: {finding}") == said.count(finding) == 1 for finding in findings)


def test_several_sessions(cli):
    for name in "ab":
        findings = write_table(name)
        save_session(name)
    status, _, said = cli("track", "a.evtrack", "b.evtrack")
    assert status == 0 and all(said.count(f"{name}.txt: {finding}") == 1 for finding in findings for name in "ab")


def test_serve_says_its_guesses_before_it_serves():
    guess = write_table("a")[0]
    with subprocess.Popen([*EVTRACK, "serve", "data/a.txt", "--port", "0"], stderr=subprocess.PIPE, text=True) as run:
        first = run.stderr.readline()
        run.terminate()
        assert guess in first and guess not in run.stderr.read()


def test_a_refusal_stays_one_line(refusal):
    write_table("a")
    assert "outside" in refusal("track", "data/a.txt", "--box", "900,900,9,9")
