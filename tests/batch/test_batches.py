import asyncio
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import evtrack
from evtrack.batch.naming import names_for
from evtrack.batch.receipts import read_receipts, recording_of
from evtrack.batch.workers import Placement, running
from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from evtrack.session.document import read_document, read_session, write_session
from evtrack.session.state import SessionState
from evtrack.settings import ByDuration, Detect, Filters, ModelChoice, Settings
from support import jobs
from support.data import FIXTURES, csv_rows, line, ring_events, write_aedat4
from support.datasets import write_sequence
from support.scenes import SENSOR, merged

UPPER, LOWER = line(25 + 25j, 85 + 25j, 16), line(135 + 95j, 75 + 95j, 16)
DETECT = "--detect", "--window", "10ms", "--out", "out"


@pytest.fixture(autouse=True)
def without_processes(monkeypatch):
    """Each would spend seconds on importing torch. `--jobs` still starts them."""
    monkeypatch.setattr("evtrack.batch.workers.MAX_USUAL_WORKERS", 1)


def recording(name, *paths):
    Path(name).parent.mkdir(exist_ok=True)
    events = merged(*(ring_events(path, seed=seed) for seed, path in enumerate(paths)))
    return write_aedat4(Path(name), events, *SENSOR)


def summary():
    return [(Path(row["recording"]).name, row["status"], row["target"]) for row in csv_rows("out/summary.csv")]


def written_ns():
    return {path.stem: path.stat().st_mtime_ns for path in Path("out").glob("*.evtrack")}


def correct(path):
    """Renames the first target, as an operator might."""
    source, work = read_session(Path(path))
    with source:
        write_session(Path(path), source, replace(work, targets=(replace(work.targets[0], name="mouse"),)))


def test_a_batch_goes_on_past_bad_files_shows_what_needs_a_look_and_resumes(cli):
    recording("two.aedat4", UPPER, LOWER)
    recording("still.aedat4", [None] * 16)
    Path("bad.aedat4").write_bytes(b"\0" * 100)
    status, _, said = cli("track", "*.aedat4", "gone.aedat4", *DETECT)
    assert status == 1 and "1 ok, 1 to look at, 2 failed" in said
    assert summary() == [
        ("bad.aedat4", "failed", ""),
        ("gone.aedat4", "failed", ""),
        ("still.aedat4", "needs a look", ""),
        ("two.aedat4", "ok", "target 1"),
        ("two.aedat4", "ok", "target 2"),
    ]
    assert [float(row["mean_speed_px_s"]) for row in csv_rows("out/summary.csv")[3:]] == pytest.approx([400] * 2, 0.1)
    wanted = sorted(evtrack.track("two.aedat4", detect=True, window="10ms"), key=lambda row: row.target)
    stored = np.concatenate([target.table()["box"] for target in read_document(Path("out/two.evtrack")).work.targets])
    assert np.allclose(stored, [row.box for row in wanted], atol=1e-3) and len(csv_rows("out/two.csv")) == len(wanted)
    before = written_ns()
    recording("bad.aedat4", UPPER)
    status, _, said = cli("track", "*.aedat4", *DETECT)
    assert (status, "Done already: 2" in said) == (0, True), said
    assert summary()[0] == ("bad.aedat4", "ok", "target 1")
    assert before.items() < written_ns().items()


def test_results_are_never_taken_up_for_other_events_or_settings(cli, refusal):
    recording("a.aedat4", UPPER, LOWER)
    assert cli("track", "a.aedat4", *DETECT)[0] == 0 and len(summary()) == 2
    recording("a.aedat4", UPPER)
    assert cli("track", "a.aedat4", *DETECT)[0] == 0 and len(summary()) == 1
    for change in (("--min-size", 50), ("--hot-pixels",), ("--read", "flip-y=yes"), ("--model", "sttrack")):
        assert "other settings" in refusal("track", "a.aedat4", *DETECT, *change)
    assert cli("track", "a.aedat4", *DETECT, "--min-size", 50, "--overwrite")[0] == 0
    assert summary() == [("a.aedat4", "needs a look", "")] and not Path("out/a.csv").exists()


def test_corrections_reach_the_summary_and_are_never_replaced(cli):
    recording("a.aedat4", UPPER)
    assert cli("track", "a.aedat4", *DETECT)[0] == 0
    correct("out/a.evtrack")
    corrected = Path("out/a.evtrack").read_bytes()
    assert cli("track", "a.aedat4", *DETECT)[0] == 0
    assert [(row["target"], row["corrected"]) for row in csv_rows("out/summary.csv")] == [("mouse", "yes")]
    status, _, said = cli("track", "a.aedat4", *DETECT, "--min-size", 9, "--overwrite")
    assert status == 1 and "has been corrected" in said
    shutil.rmtree("out/.evtrack-batch")
    status, _, said = cli("track", "a.aedat4", *DETECT, "--overwrite")
    assert status == 1 and "not this batch's" in said and Path("out/a.evtrack").read_bytes() == corrected


def test_namesakes_keep_their_own_results_across_commands_and_moves(cli):
    recording("monday/a.aedat4", UPPER)
    recording("tuesday/a.aedat4", LOWER)
    for day in ("monday", "tuesday"):
        assert cli("track", f"{day}/a.aedat4", *DETECT)[0] == 0
    before = written_ns()
    assert set(before) == {"a", "tuesday-a"} and len(summary()) == 2
    Path("monday").rename("archive")
    assert cli("track", "tuesday/a.aedat4", "archive/a.aedat4", "./archive/a.aedat4", *DETECT)[0] == 0
    assert written_ns() == before and [row[1] for row in summary()] == ["ok", "ok"]


def test_names_differ_on_any_disk():
    paths = ["x/a.raw", "y/A.raw", "x/b.raw", "x/b.h5", "x/summary.raw", "p/x/c.raw", "q/x/c.raw", "x/b.visits.raw"]
    names = names_for([Path(path) for path in paths], Path("out"), {})
    assert names == ["x-a", "y-A", "b-raw", "b-h5", "x-summary", "c-1", "c-2", "b_visits"]


def test_like_brings_settings_scale_regions_and_zones_and_options_overrule_it(cli):
    path = recording("a.aedat4", UPPER, LOWER)
    settings = Settings(ByDuration(20_000, 20_000), filters=Filters(excluded=(Box(0, 60, 160, 60),)))
    zones = (Zone.rectangle("right", Box(55, 0, 100, 60)),)
    with evtrack.open(path) as source:
        write_session(Path("rig.evtrack"), source, SessionState((), settings, Calibration(0.5), zones, Detect(10, 40)))
    assert cli("track", path, "--like", "rig.evtrack", "--detect", "--max-size", 50, "--out", "out")[0] == 0
    (row,), work = csv_rows("out/summary.csv"), read_document(Path("out/a.evtrack")).work
    assert float(row["mean_speed_mm_s"]) == pytest.approx(200, 0.1) and row["visits_right"] == "1"
    assert (work.settings, work.zones, work.detect) == (settings, zones, Detect(10, 50))
    assert [visit["zone"] for visit in csv_rows("out/a.visits.csv")] == ["right"]
    assert cli("track", path, "--like", "rig.evtrack", "--detect", "--out", "one.csv")[0] == 0
    assert [row["centre_x_mm"] for row in csv_rows("one.csv")] == [row["centre_x_mm"] for row in csv_rows("out/a.csv")]
    with evtrack.track(path, detect=True, like="rig.evtrack", window="5ms", exclude=["1,1,2,2"]) as track:
        assert track.settings.windowing.length_us == 5000 and len(track.settings.filters.excluded) == 2
    write_aedat4(Path("wide.aedat4"), ring_events(UPPER), 346, 260)
    cli("track", "wide.aedat4", "--like", "rig.evtrack", "--detect", "--out", "other")
    assert "drawn on one of 160×120" in csv_rows("other/summary.csv")[0]["why"]


def test_an_interrupted_batch_leaves_its_summary(cli, monkeypatch):
    recording("a.aedat4", UPPER)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("evtrack.batch.recording_job.state_from_rows", interrupt)
    assert cli("track", "a.aedat4", *DETECT)[0] == 130
    assert "not been tracked yet" in csv_rows("out/summary.csv")[0]["why"] and not written_ns()


def test_a_receipt_of_format_1_is_taken_up():
    Path("out/.evtrack-batch").mkdir(parents=True)
    shutil.copy(FIXTURES / "receipt-format-1.json", "out/.evtrack-batch/ring.json")
    receipt = read_receipts(Path("out"))["ring"]
    assert recording_of(receipt, Path("out")) == Path("ring.aedat4").resolve() and receipt.summary[0]["rows"] == 16


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--detect",), "give --out a folder"),
        (("--detect", "--out", "a.aedat4"), "is a file"),
        (("--out", "out"), "no box"),
        (("--box", "1,1,9,9", "--at", "0.1s", "--out", "out"), "leave out --at"),
        (("camera", *DETECT), "live source"),
        ((*DETECT, "--weights", "none.safetensors"), "weights file"),
        ((*DETECT, "--like", "a.aedat4"), "not a readable session"),
    ],
)
def test_refusals_come_before_any_work(refusal, more, cause):
    recording("a.aedat4", UPPER)
    assert cause in refusal("track", "a.aedat4", "a.aedat4", *more) and not Path("out").exists()


def test_a_job_that_kills_its_process_takes_no_other_with_it():
    work, shares = [partial(jobs.answer, 1), jobs.die, partial(jobs.answer, 2), partial(jobs.answer, 3)], []
    with (
        pytest.warns(EvtrackWarning, match="job") as caught,
        running(work, ModelChoice(), Placement("cpu", 2), shares.append) as outcomes,
    ):
        answers = dict(outcomes)
    assert answers.pop(1) is None and [answers[index][0] for index in (0, 2, 3)] == [1, 2, 3]
    assert len({pid for _, pid in answers.values()} - {os.getpid()}) >= 1 and len(caught) == 3
    assert shares == sorted(shares) and shares[-1] >= 0.5


@pytest.fixture(scope="module")
def distributed():
    module = pytest.importorskip("distributed")
    # Dask keeps the thread that this starts for the life of the process, so it must not pass for a test's leak.
    asyncio.run(module.utils.offload(int))
    return module


@pytest.fixture
def scheduler(distributed):
    """A Dask scheduler on loopback, with one worker of two threads in this process."""
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.LocalCluster(
        **options, dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}
    ) as cluster:
        yield cluster


def test_a_dask_scheduler_gives_the_same_results(cli, scheduler):
    recording("a.aedat4", UPPER)
    recording("b.aedat4", LOWER)
    Path("c.aedat4").write_bytes(b"\0" * 100)
    write_sequence("lab", Path("data"), "d")
    on_cluster = "--scheduler", scheduler.scheduler_address
    for folder, more in (("here", ()), ("there", on_cluster)):
        assert cli("track", "?.aedat4", *DETECT[:-1], folder, *more)[0] == 1
        assert cli("eval", "data", "--out", f"{folder}-scores", *more)[0] == 0
    for name in ("{}/summary.csv", "{}/b.csv", "{}-scores/mambaevt_tracking_result/d.txt"):
        assert Path(name.format("here")).read_text() == Path(name.format("there")).read_text()
    assert scheduler.scheduler.n_tasks == 4
    assert "Done already: 2" in cli("track", "?.aedat4", *DETECT[:-1], "there")[2]


def test_without_dask_the_message_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, said = cli("track", recording("a.aedat4", UPPER), *DETECT, "--scheduler", "ADDRESS")
    assert status == 1 and "evtrack[dask]" in said
