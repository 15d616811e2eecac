import resource
import signal
import subprocess
import sys
import time

import dv_processing as dv
import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackWarning
from evtrack.events import CameraFrame, make_triggers
from support.data import (
    RING_PATH,
    csv_rows,
    random_events,
    read_all,
    ring_box,
    ring_recording,
    same_events,
    wait_for,
    write_aedat4,
)
from support.dv import dv_events
from support.streams import EVTRACK, serving

EVENTS = random_events(30_000)


def test_everything_is_recorded_raw_and_dv_opens_it(tmp_path, cli):
    frame = CameraFrame(50_000, np.full((260, 346), 9, np.uint8))
    with serving(
        write_aedat4(tmp_path / "a.aedat4", EVENTS, frames=[frame], triggers=make_triggers([60_000], 1)), frames=True
    ) as address:
        status, _, said = cli("record", address, "--out", "r.aedat4")
    assert (status, "Recorded 30,000 events" in said) == (0, True)
    theirs = dv.io.MonoCameraRecording("r.aedat4")
    assert same_events(dv_events(theirs), EVENTS)
    assert (theirs.getNextFrame().timestamp, theirs.getNextTriggerBatch()[0].timestamp) == (50_000, 60_000)


def test_it_never_overwrites(tmp_path, refusal):
    (tmp_path / "r.aedat4").write_text("precious")
    with serving(write_aedat4(tmp_path / "a.aedat4", EVENTS), loop=True) as address:
        assert "never overwrites" in refusal("record", address, "--out", tmp_path / "r.aedat4")
        assert "Cannot write" in refusal("record", address, "--out", tmp_path / "nowhere" / "r.aedat4")
    assert (tmp_path / "r.aedat4").read_text() == "precious"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_what_came_before_a_signal_is_readable(tmp_path, how):
    """The stream falls silent after EVENTS, so that all of them must be on the disk, not just most."""
    events = EVENTS.copy()
    events["t_us"][-1] = 600_000_000
    out = tmp_path / "r.aedat4"
    with (
        serving(write_aedat4(tmp_path / "a.aedat4", events)) as address,
        subprocess.Popen([*EVTRACK, "record", address, "--out", out], stderr=subprocess.DEVNULL) as recorder,
    ):
        wait_for(lambda: out.exists() and out.stat().st_size > 1000)
        time.sleep(1.5)
        recorder.send_signal(how)
    with (
        pytest.warns(EvtrackWarning, match="not closed") if how == signal.SIGKILL else np.errstate(),
        evtrack.open(out) as recording,
    ):
        assert same_events(read_all(recording), events[:-1])
    assert same_events(dv_events(dv.io.MonoCameraRecording(str(out))), events[:-1])
    assert recorder.returncode == (-how if how == signal.SIGKILL else 0)


def test_a_program_that_ends_without_closing_its_source_leaves_a_finished_recording(tmp_path):
    with serving(write_aedat4(tmp_path / "a.aedat4", EVENTS), loop=True) as address:
        code = (
            "import pathlib, threading; from evtrack.ingest.live.source import LiveSource; "
            f"LiveSource('{address}', pathlib.Path('r.aedat4')).wait_until(500_000, threading.Event())"
        )
        subprocess.run([sys.executable, "-P", "-c", code], check=True)
    with evtrack.open("r.aedat4") as recording:
        assert (recording.assumptions, same_events(read_all(recording)[: len(EVENTS)], EVENTS)) == ([], True)


def test_a_full_disk_stops_the_recording_but_not_the_tracking(tmp_path, monkeypatch):
    box = ",".join(map(str, ring_box(RING_PATH[0])))
    with serving(ring_recording(tmp_path), loop=True) as address:
        command = [*EVTRACK, "track", address, "--box", box, "--window", "10ms", "--end", "4s", "--record", "r.aedat4"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            wait_for(lambda: list(tmp_path.cwd().glob("r.aedat4")))
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (250_000, 250_000))
            said = run.communicate()[1]
    assert (run.returncode, "The recording stopped" in said) == (1, True)
    assert int(csv_rows("track.csv")[-1]["t_us"]) > 3_500_000
    with pytest.warns(EvtrackWarning), evtrack.open("r.aedat4") as recording:
        assert len(read_all(recording)) > 15_000
