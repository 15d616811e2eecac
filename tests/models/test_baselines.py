import pytest

from evtrack.errors import WeightsError
from evtrack.models.opencv import opencv_trackers
from support.data import shared


def test_bench_times_several_targets_beside_vittrack(cli):
    boxes = "--box", "40,40,30,30", "--box", "140,90,30,30"
    status, out, _ = cli("bench", *boxes, "--raw", "--steps", 4, "--rounds", 1, "--vittrack", shared("vittrack"))
    counts = {line[:26].strip(): line.split()[-1] for line in out.splitlines()}
    assert (status, counts["whole row"], counts["VitTrack update"]) == (0, "4", "5")
    assert "NanoTrack is left out" in out and "VitTrack is left out" not in out


def test_a_folder_without_the_weights_is_refused(tmp_path):
    with pytest.raises(WeightsError, match="lacks VitTrack's file"):
        opencv_trackers(None, tmp_path)
