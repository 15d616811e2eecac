"""How often identical simulated animals keep their identities through their meetings, and how many swaps are flagged.

A meeting lasts while two true boxes overlap. An animal that was on its own track before it keeps its identity if
it is on that track after it. A swap is flagged if one of its rows, from the meeting's start until shortly after its
end, is uncertain or lost.
"""

import argparse
from collections import Counter
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

import evtrack
from evtrack.boxes import Box
from evtrack.events import Events, join_events
from evtrack.simulator.scripts import arena_scene
from evtrack.simulator.sensor import Sensor, SensorTraits

ANIMALS, STEP_US, FIRST_STEP = 8, 20_000, 4
SENSOR = SensorTraits(threshold=0.25, fire_probability=0.8, noise_per_px_step=0.002)
# Identities are judged this many steps before and after a meeting, by the nearest true box within one extent.
MARGIN_STEPS = 8


def simulate(seed: int, steps: int) -> tuple[Events, NDArray[np.float32], tuple[int, int]]:
    """The events, the true boxes as (steps, animals, 4), and the sensor's size."""
    rng = np.random.default_rng([13, seed])
    scene = arena_scene(rng, ANIMALS, steps)
    sensor = Sensor(rng, scene, SENSOR, STEP_US)
    events = join_events([sensor.expose().events for _ in range(steps)])
    return events, scene.boxes(np.arange(steps), np.arange(steps) + 1), (scene.width, scene.height)


def judge(truth: NDArray[np.float32], rows: list[evtrack.Result]) -> Counter[str]:
    """truth: (steps, animals, 4), from the first row on."""
    steps = min(len(truth), len(rows) // ANIMALS)
    truth, rows = truth[:steps], rows[: steps * ANIMALS]
    found = np.array([row.box.centre if row.box else (1e9, 1e9) for row in rows]).reshape(steps, ANIMALS, 2)
    is_doubtful = np.array([row.is_doubtful for row in rows]).reshape(steps, ANIMALS)
    centres, sizes = truth[..., :2] + truth[..., 2:] / 2, truth[..., 2:]
    distances = np.linalg.norm(found[:, :, None] - centres[:, None], axis=-1) / np.sqrt(sizes.prod(-1))[:, None]
    animal_of = np.where(distances.min(-1) < 1, distances.argmin(-1), -1)
    counts = Counter({"rows": is_doubtful.size, "doubtful rows": int(is_doubtful.sum())})
    for pair in combinations(range(ANIMALS), 2):
        touch = (np.abs(centres[:, pair[0]] - centres[:, pair[1]]) < sizes[:, pair].sum(1) / 2).all(-1)
        near = np.convolve(touch, np.ones(2 * MARGIN_STEPS + 1), "same") > 0
        for first, stop in np.flatnonzero(np.diff(near, prepend=False, append=False)).reshape(-1, 2).tolist():
            for animal in pair:
                if len(tracks := np.flatnonzero(animal_of[first] == animal)) == 1:
                    is_kept = animal_of[stop - 1, tracks[0]] == animal
                    is_flagged = not is_kept and is_doubtful[first:stop, tracks[0]].any()
                    counts.update({"meetings": 1, "kept": int(is_kept), "flagged": int(is_flagged)})
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="0 is for reports, not tuning")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--model")
    parser.add_argument("--weights")
    options = parser.parse_args()
    counts = Counter[str]()
    for seed in options.seeds:
        events, truth, sensor = simulate(seed, round(options.seconds * 1e6 / STEP_US))
        with evtrack.open(events, sensor=sensor) as source:
            boxes = [Box(*box) for box in truth[FIRST_STEP].tolist()]
            start, window = f"{FIRST_STEP * STEP_US - (source.t_first_us or 0)}us", f"{STEP_US}us"
            track = evtrack.track(
                source, boxes, start=start, window=window, model=options.model, weights=options.weights
            )
            counts += judge(truth[FIRST_STEP:], [row.without_maps() for row in track])
    print(
        f"Identity kept in {counts['kept']} of {counts['meetings']} meetings, counted for each animal "
        f"({100 * counts['kept'] / counts['meetings']:.1f} %); {counts['flagged']} of the others flagged; "
        f"{100 * counts['doubtful rows'] / counts['rows']:.1f} % of all rows doubtful."
    )


if __name__ == "__main__":
    main()
