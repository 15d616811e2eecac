"""What `evtrack bench` times besides a row's stages."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

from evtrack.evaluation import scaling, startup
from evtrack.recordings import DEMO

QUICK = "bench", "--steps", 3, "--rounds", 1


def test_targets_are_timed_against_one(cli, monkeypatch):
    def row_seconds(tracker, rings, stop_us):
        return [9.0] * 100 + [0.0001 if stop_us else 0.001 * (rings + 1)] * 100 + [9.0]

    monkeypatch.setattr(scaling, "row_seconds", row_seconds)
    status, out, _ = cli(*QUICK, "--targets")
    assert status == 0 and "× real time" in out
    ms_and_ratios = [" ".join(line.split()[-2:]) for line in out.splitlines()[-3:]]
    assert ms_and_ratios == ["2.00 1.00", "11.00 5.50", "0.10 0.05"]


def test_the_startup_is_timed_with_the_same_options_and_first_with_an_empty_cache(cli, monkeypatch):
    tracks = []

    def note(command, env, **options):
        if command[4:5] == ["track"]:
            tracks.append((command[8:], list(Path(env["NUMBA_CACHE_DIR"]).iterdir())))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(startup, "subprocess", SimpleNamespace(run=note))
    status, out, _ = cli(*QUICK, DEMO, "--box", "40,40,30,30", "--window", "25ms", "--raw", "--startup")
    assert status == 0 and "import torch" in out and "× a later one" in out
    (options, cached), later = tracks
    assert (cached, later[0]) == ([], options) and "--raw" in options
    assert "Wrote 4 rows" in cli("track", "--end=100ms", *options)[2]
