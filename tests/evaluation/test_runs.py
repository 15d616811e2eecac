import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import evtrack
from evtrack.evaluation.datasets import find_sequences
from evtrack.models.specs import TrainingRecord
from evtrack.models.weights_files import write_weights
from support.data import FIXTURES
from support.datasets import LAYOUTS, ROWS, TRUTH, write_sequence
from support.networks import weights_of

RESULTS = Path("results/mambaevt_tracking_result")


def success_rate(name="mambaevt"):
    return json.loads(Path(f"results/{name}_scores.json").read_text())["trackers"][0]["python"]["mean"]["SR"]


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "LasHeR"])
def test_each_layout_is_found_tracked_and_scored(tmp_path, cli, layout):
    write_sequence(layout, tmp_path / "test")
    status, out, _ = cli("eval", tmp_path, "--raw")
    assert status == 0 and "1 of 1 sequences" in out and success_rate() > 70
    rows = np.loadtxt(RESULTS / "ring.txt", delimiter="\t", dtype=float if layout == "lab" else int)
    assert rows.shape == (ROWS, 4) and rows[0].tolist() == TRUTH[0].tolist()
    assert np.loadtxt(RESULTS / "ring_time.txt").shape == (ROWS,)


def test_paired_folders_need_weights_for_photographs(tmp_path, cli):
    write_sequence("LasHeR", tmp_path / "data")
    status, out, error = cli("eval", tmp_path / "data")
    assert (status, out) == (1, "") and "knows only events" in error
    write_weights(Path("thermal.safetensors"), *weights_of("reduced sttrack")[:2], TrainingRecord("", 1, 1, 0))
    assert cli("eval", tmp_path / "data", "--weights", "thermal.safetensors", "--raw")[0] == 0
    assert len(np.unique(np.loadtxt("results/thermal_tracking_result/ring.txt"), axis=0)) > 1


@pytest.mark.parametrize("first_line", ["x,y,p,t", "5,5,1,900"])
def test_eventvot_events_are_cut_as_its_pictures_were(tmp_path, first_line):
    folder = write_sequence("EventVOT CSV", tmp_path) / "ring"
    (folder / "ring.csv").write_text(f"{first_line}\n1,1,0,1000\n2,2,1,3000\n3,3,1,501499\n")
    (sequence,) = find_sequences([tmp_path])
    with sequence.open() as recording:
        # (k + 1)·T < t − t₀ ≤ (k + 2)·T
        assert sequence.with_spans(recording).spans_us[:2].tolist() == [[2001, 3001], [3001, 4001]]


def test_a_labs_rows_are_those_of_track_also_when_few_are_labelled(tmp_path, cli):
    write_sequence("lab", tmp_path)
    header, *lines = (tmp_path / "ring.csv").read_text().splitlines()
    (tmp_path / "ring.csv").write_text("\n".join([header, *lines[::5]]))
    assert cli("eval", tmp_path / "ring.aedat4", "--window", "10ms")[0] == 0
    # A row is refined from later ones, so both runs must end together.
    end = f"{10 * (5 * len(lines[::5]) - 4)}ms"
    wanted = [row.box for row in evtrack.track(tmp_path / "ring.aedat4", TRUTH[0], window="10ms", end=end)][::5]
    np.testing.assert_allclose(np.loadtxt(RESULTS / "ring.txt"), wanted, 0, 1e-3)


def test_tracking_starts_at_the_first_true_box(tmp_path, cli):
    np.savetxt(write_sequence("FE108", tmp_path) / "ring/groundtruth_rect.txt", TRUTH * (np.arange(ROWS) > 2)[:, None])
    assert cli("eval", tmp_path)[0] == 0
    rows = np.loadtxt(RESULTS / "ring.txt")
    assert not rows[:3].any() and rows[3].tolist() == np.trunc(TRUTH[3]).tolist()


def test_lists_groups_and_repeated_names(tmp_path):
    for folder, name in (("day", "a"), ("day", "b"), ("day", "unlisted"), ("night", "a")):
        write_sequence("FE108", tmp_path / folder, name)
    (tmp_path / "day/list.txt").write_text("B\r\n\r\na\r\n")
    assert [(one.group, one.name) for one in find_sequences([tmp_path])] == [
        ("day", "b"),
        ("day", "day_a"),
        ("night", "night_a"),
    ]


def test_a_run_resumes_but_never_from_another_run(tmp_path, cli):
    for name in "abc":
        write_sequence("lab", tmp_path, name)
    (tmp_path / "c.aedat4").rename(tmp_path / "whole")
    (tmp_path / "c.aedat4").write_bytes(b"\0" * 100)
    status, out, error = cli("eval", tmp_path, "--jobs", 2)
    assert (status, out) == (1, "") and "1 of 3 sequences failed" in error
    (tmp_path / "whole").replace(tmp_path / "c.aedat4")
    truth = (tmp_path / "b.csv").read_text().splitlines()
    (tmp_path / "b.csv").write_text("\n".join(truth[:-1]))
    written_ns = (RESULTS / "a.txt").stat().st_mtime_ns
    assert cli("eval", tmp_path)[0] == 0
    assert (RESULTS / "a.txt").stat().st_mtime_ns == written_ns and len(np.loadtxt(RESULTS / "b.txt")) == ROWS - 1
    assert (RESULTS / "a.txt").read_text() == (RESULTS / "c.txt").read_text(), "a worker and the main process agree"
    status, _, error = cli("eval", tmp_path, "--raw")
    assert status == 1 and "another run's results" in error
    before = success_rate()
    shutil.copytree(RESULTS, "copy")
    assert cli("eval", tmp_path, "--results", "copy")[0] == 0 and success_rate("copy") == before


def test_ledger_and_scores_of_format_1(tmp_path, cli):
    """The same run is taken up, not repeated, and scores as it did."""
    shutil.copytree(FIXTURES / "results-format-1", "results")
    write_sequence("FE108", tmp_path)
    assert cli("eval", tmp_path, "--weights", FIXTURES / "mambaevt-format-1.safetensors", "--name", "old")[0] == 0
    for name in ("old_scores.json", "old_tracking_result/ring_time.txt"):
        assert Path("results", name).read_text() == (FIXTURES / "results-format-1" / name).read_text()


def test_the_suite_is_fixed_and_scored_by_challenge(cli):
    assert cli("simulate", "--suite", 1, "--out", "suite")[0] == 0
    first_row = Path("suite/small-target/small-target-01.csv").read_text().splitlines()[1]
    assert first_row == "50000,5.269,26.094,6.703,15.948,1.0000,tracking"
    status, out, _ = cli("eval", "suite", "--raw")
    assert status == 0 and len(out.splitlines()) == 4 + 14 and "  look-alikes" in out and success_rate() > 50


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "does not exist"),
        (["empty"], "no sequence in"),
        (["data", "--results", "empty"], "has no file such as ring.txt"),
        (["data", "--results", "empty", "--raw"], "leave out --raw"),
        (["data", "--name", "../up"], "cannot be part of a file's name"),
        (["data", "--from-events"], "has no ring.csv"),
        (["data", "data"], "2 sequences are called ring"),
    ],
)
def test_bad_requests(refusal, arguments, cause):
    write_sequence("FE108", Path("data"))
    Path("empty").mkdir()
    assert cause in refusal("eval", *arguments)


def everything_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_another_dataset_never_replaces_or_takes_up_the_results(cli, refusal):
    for dataset, name in (("A", "ring"), ("B", "other"), ("twin", "ring")):
        write_sequence("EventVOT", Path(dataset), name)
    # The same name and truth, but other pictures.
    shutil.copy("twin/ring/img/0000.png", "twin/ring/img/0009.png")
    assert cli("eval", "A")[0] == 0
    first = everything_in("results")
    for datasets in (["B"], ["twin"], ["A", "B"]):
        assert "another run's results" in refusal("eval", *datasets)
    status, _, said = cli(
        "eval", "twin", "--results", FIXTURES / "results-format-1/old_tracking_result", "--name", "mambaevt"
    )
    assert status == 1 and "pass --overwrite" in said
    Path("A").rename("moved")
    assert cli("eval", "moved")[0] == 0 and everything_in("results") == first


def test_overwrite_replaces_everything_but_only_once_the_run_has_succeeded(cli):
    for dataset, name in (("A", "a"), ("B", "b"), ("B", "c")):
        write_sequence("lab", Path(dataset), name)
    assert cli("eval", "A")[0] == 0
    first, whole = everything_in("results"), Path("B/c.aedat4").read_bytes()
    Path("B/c.aedat4").write_bytes(bytes(100))
    assert cli("eval", "B", "--overwrite")[0] == 1 and first.items() <= everything_in("results").items()
    Path("B/c.aedat4").write_bytes(whole)
    assert cli("eval", "B", "--overwrite")[0] == 0
    assert sorted(path.name for path in RESULTS.iterdir()) == ["b.txt", "b_time.txt", "c.txt", "c_time.txt"]
    assert not list(Path("results").glob(".*"))
    scores = json.loads(Path("results/mambaevt_scores.json").read_text())["trackers"][0]
    assert (scores["tracker"], list(scores["python"]["sequences"])) == ("mambaevt", ["b", "c"])


def test_one_sequences_boxes_never_take_the_name_of_anothers_times(refusal):
    for name in ("a", "a_time"):
        write_sequence("lab", Path("data"), name)
    assert "Two outputs" in refusal("eval", "data")


@pytest.mark.parametrize("spoilt", ["data/ring.csv", "theirs/ring.txt"])
def test_boxes_that_lost_their_decimal_points_are_not_scored(refusal, spoilt):
    write_sequence("lab", Path("data"))
    Path("theirs").mkdir()
    np.savetxt("theirs/ring.txt", TRUTH, "%.3f", "\t")
    Path(spoilt).write_text(Path(spoilt).read_text().replace(".", ""))
    assert "spreadsheet" in refusal("eval", "data", "--results", "theirs")
