import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.box_files import read_rows
from evtrack.evaluation.metrics import Truth, mean_curves, sequence_curves
from support.data import shared

GOOD, FAR, ZERO = [10.0, 10, 20, 20], [200.0, 200, 20, 20], [0.0, 0, 0, 0]


def scores(found, true, convention, present=None):
    truth = Truth(np.array(true), np.array(present or [1] * len(true), bool))
    values = sequence_curves(np.array(found), truth, convention).scores()
    return pytest.approx([values["SR"] * 21 / 20, values["PR at 20 px"], values["NPR at 0.2"]])


def test_the_published_scores_are_reproduced(cli):
    truth, results = shared("scoring/visevent_truth.zip"), shared("scoring/visevent_ceutrack_results.zip")
    status, out, _ = cli("eval", truth, "--results", results)
    title, _, matlab, python = out.splitlines()
    assert (status, title) == (0, "ceutrack_visevent: 172 of 320 sequences")
    assert matlab.split()[:5] == ["MATLAB", "toolkit", "53.48", "71.81", "66.42"] and python.startswith("Python")
    (stored,) = json.loads(Path("results/ceutrack_visevent_scores.json").read_text())["trackers"]
    assert len(stored["python"]["sequences"]) == 172 and round(stored["matlab"]["mean"]["SR"], 2) == 53.48
    assert cv2.imread("results/ceutrack_visevent_plots.png").std() > 10


@pytest.mark.parametrize(
    ("found", "true", "present", "matlab", "python"),
    [
        ([FAR, GOOD], [GOOD, GOOD], None, [100, 100, 100], [100, 100, 100]),
        ([GOOD, GOOD], [GOOD, GOOD], [1, 0], [50, 50, 50], [100, 100, 100]),
        ([GOOD, FAR], [GOOD, ZERO], None, [50, 100, 100], [50, 50, 100]),
        ([GOOD, FAR], [GOOD, [0.0, 10, 20, 20]], None, [50, 100, 100], [50, 50, 50]),
        ([GOOD, ZERO, ZERO, FAR, FAR], [GOOD] * 4, None, [75, 75, 75], [75, 75, 75]),
        ([GOOD, [30.0, 10, 20, 20]], [GOOD, GOOD], None, [50, 100, 50], [50, 100, 50]),
    ],
    ids=["row 0", "absent", "invalid", "at the edge", "repaired and cut", "at the threshold"],
)
def test_each_scorers_rules(found, true, present, matlab, python):
    assert matlab == scores(found, true, "matlab", present)
    assert python == scores(found, true, "python", present)


def test_what_only_one_scorer_takes():
    assert scores([GOOD], [GOOD, FAR], "python") == [50, 50, 50]
    assert scores([GOOD, [np.nan] * 4], [GOOD, GOOD], "matlab") == [100, 100, 100]
    for found, convention in (([GOOD], "matlab"), ([GOOD, [np.nan] * 4], "python")):
        with pytest.raises(SettingsError):
            scores(found, [GOOD, GOOD], convention)


def test_matlab_leaves_out_a_curve_of_zeros():
    curves = [
        sequence_curves(np.array([GOOD]), Truth(np.array([GOOD]), np.array([p])), "matlab") for p in (True, False)
    ]
    assert [mean_curves(curves, c).scores()["PR at 20 px"] for c in ("matlab", "python")] == [100, 50]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3,4\n5,6,7,8",
        "\ufeff1.5\t2\t3\t4\r\n\r\n5\t6\t7\t8\r\n",
        "# Exported: 2021-11-20\nTruth of run 3\nX;Y;W;H\n1,5;2;3;4\n;;;\n5;6;7;8;\n",
        " 1.5  2 3 4\n5 6 7 8e0\n",
        '"1,5","2","3","4"\n"5","6","7","8"\n',
    ],
)
def test_box_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert read_rows(tmp_path / "a.txt", 4).tolist() == [[1.5, 2, 3, 4], [5, 6, 7, 8]]


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3,4\n1,2,3\n",
        "1,2,3,4\nlost\n",
        "\n1,2,3,x\n1,2,3,4",
        "\n1,5,2,3,4\n",
        "\nn/a,2,3,4\n1,2,3,4",
        "\nNA,NA,NA,NA\n1,2,3,4",
    ],
)
def test_a_row_that_is_no_box_is_named_and_never_skipped(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(RecordingError, match="Line 2 of"):
        read_rows(tmp_path / "a.txt", 4)
