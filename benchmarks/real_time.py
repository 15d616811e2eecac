"""How many times faster than real time `evtrack.track` is on each real clip, with default settings."""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np

import evtrack
from evtrack.models.loading import load_model
from evtrack.pipeline.replay import replay
from evtrack.pipeline.request import resolve
from evtrack.quantities import format_windowing
from evtrack.settings import ModelChoice, Settings
from evtrack.tracking.protocol import Tracker

ROUNDS = 2


def time_clip(folder: Path, name: str, file: str, window_us: int, model: Tracker) -> str:
    """CPU time from the first label to the last: reading, choosing the window and tracking, with a loaded model."""
    labels = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    box, seconds = evtrack.Box(*labels[0, 1:].tolist()), []
    with evtrack.open(folder / file) as source:
        start_us, end_us = max(int(labels[0, 0]) - window_us, source.t_first_us or 0), int(labels[-1, 0])
        for _ in range(ROUNDS):
            began_s = time.process_time()
            settings = resolve(source, [box], start_us, Settings())
            rows = sum(map(len, replay(source, {"": box}, start_us, end_us, settings, model)))
            seconds.append(time.process_time() - began_s)
    pace = (end_us - start_us) / 1e6 / min(seconds)
    return f"{name:16}{rows:6} rows of {format_windowing(settings.windowing):10}{pace:6.2f}× real time"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="the folder with clips.json")
    folder, model = parser.parse_args().clips, load_model(ModelChoice(), "cpu")
    warnings.simplefilter("ignore", evtrack.EvtrackWarning)
    for clip in json.loads((folder / "clips.json").read_text()):
        print(time_clip(folder, clip["name"], clip["file"], clip["window_us"], model), flush=True)
