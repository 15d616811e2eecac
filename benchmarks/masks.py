"""What STTrack's last BSI layer suppresses in its event stream, on recordings with true boxes."""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import evtrack
from evtrack.boxes import Box
from evtrack.ingest.recording import Recording
from evtrack.representations.activity import Motion
from evtrack.results import Overlay

# A cell with fewer moving pixels than this counts as empty.
MIN_MOVING_PX = 8


def count_cells(masks: Overlay, motion: Motion, target: Box) -> Counter[str]:
    """A cell is the target's if it has the target's events, and another's if it has events and is clear of the box."""
    suppressed, counts = masks.values[-1, 1], Counter[str]()
    for (row, column), is_suppressed in np.ndenumerate(suppressed):
        cell = masks.cell_box(row, column)
        owner, part = ("target", cell.intersection(target)) if cell.touches(target) else ("other", cell)
        if len(motion.within(part)[0]) >= MIN_MOVING_PX:
            counts.update({owner: 1, f"{owner} suppressed": int(is_suppressed)})
    counts["other"] = min(counts["other"], int(suppressed.sum()))
    return counts


def count_clip(recording: Recording, truth: np.ndarray, window_us: int, weights: str | None) -> Counter[str]:
    """truth: rows of the window's end, x, y, w, h."""
    start_us, end_us = truth[[0, -1], 0] - (recording.t_first_us or 0) + [-window_us, window_us / 2]
    times = {"start": f"{max(0, start_us):.0f}us", "end": f"{end_us:.0f}us", "window": f"{window_us}us"}
    counts = Counter[str]()
    for row in evtrack.track(recording, truth[0, 1:], model="sttrack", weights=weights, raw=True, **times):  # type: ignore[arg-type]
        if row.masks:
            target = Box(*(np.interp(row.t_us, truth[:, 0], column) for column in truth.T[1:]))
            events = recording.events(row.t_start_us, row.t_us)
            counts += count_cells(row.masks, Motion(events, recording.width, recording.height), target)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder with clips.json, the recordings, and NAME.csv for each clip")
    parser.add_argument("--scenes", nargs="+", default=["inbound", "shapes", "fe_dove"])
    parser.add_argument("--weights", help="in place of the bundled ones")
    options = parser.parse_args()
    scenes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for clip in json.loads((options.clips / "clips.json").read_text()):
        if clip["scene"] in options.scenes:
            truth = np.loadtxt(options.clips / f"{clip['name']}.csv", delimiter=",", skiprows=1)
            with evtrack.open(options.clips / clip["file"]) as recording:
                assert isinstance(recording, Recording)
                scenes[clip["scene"]] += count_clip(recording, truth, clip["window_us"], options.weights)
    for scene, counts in scenes.items():
        other, target = (100 * counts[f"{owner} suppressed"] / counts[owner] for owner in ("other", "target"))
        print(f"{scene}: {other:.1f} % of other objects' cells, up to the quota, and {target:.1f} % of the target's")


if __name__ == "__main__":
    main()
