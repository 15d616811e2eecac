"""How true centres and velocities are: on a simulated vibration and rotor, and on a real spinner if it is given."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import evtrack
from evtrack.events import Events, join_events
from evtrack.measuring.kinematics import Kinematics, kinematics
from evtrack.measuring.spectrum import spectrum
from evtrack.measuring.summary import summarise
from evtrack.measuring.visits import visits
from evtrack.measuring.zones import Zone
from evtrack.results import ROW_DTYPE, as_table
from evtrack.simulator.bodies import Surface, random_body
from evtrack.simulator.motion import Series
from evtrack.simulator.scene import Scene, SceneBuilder, plain_course
from evtrack.simulator.sensor import Sensor, SensorTraits

VIBRATION_HZ, VIBRATION_PX = 140, 1.5
ROTOR_HZ, ROTOR_PX = 20, 80
SPINNER_PX_S, SPINNER_BOX = 13_070, (213.8, 90.0, 68.2, 68.2)
STEP_US = 100


def simulate(
    rng: np.random.Generator, side_px: int, size_px: float, path: Series, angle: float | Series
) -> tuple[Events, Scene]:
    """A random body on a still background. `path` has a place for each step, from the sensor's middle."""
    builder, zero = SceneBuilder(side_px, side_px, blur_px=1.2), np.zeros(len(path))
    builder.add_background(Surface(0, 3, 0.1, 1, 0), zero + 0j, zero, zero + 1)
    builder.add_body(random_body(rng, size_px), plain_course(path + side_px * (0.5 + 0.5j), size_px, angle), 0)
    traits = SensorTraits(threshold=rng.uniform(0.15, 0.3), noise_per_px_step=STEP_US * 3e-6)
    sensor = Sensor(rng, scene := builder.build(), traits, STEP_US)
    return join_events([sensor.expose().events for _ in range(scene.steps)]), scene


def track_scene(events: Events, scene: Scene, window_us: int, model: str) -> Kinematics:
    box, read = scene.boxes(0, window_us / STEP_US)[0].tolist(), {"sensor": (scene.width, scene.height)}
    rows = evtrack.track(events, box, window=f"{window_us}us", model=model, read=read | {"time_unit": "us"})
    return kinematics(as_table(rows), 0)


def amplitude(time_s: Series, values: Series) -> float:
    """Of the sine at the vibration's frequency that fits best."""
    phase, is_known = 2 * np.pi * VIBRATION_HZ * time_s, np.isfinite(values)
    terms = np.column_stack([np.sin(phase), np.cos(phase), np.ones_like(phase)])
    return float(np.hypot(*np.linalg.lstsq(terms[is_known], values[is_known])[0][:2]))


def vibration(rng: np.random.Generator, model: str) -> dict[str, float]:
    direction = np.exp(2j * np.pi * rng.random())
    path = VIBRATION_PX * direction * np.sin(2 * np.pi * VIBRATION_HZ * np.arange(2001) * STEP_US / 1e6)
    track = track_scene(*simulate(rng, 96, rng.uniform(15, 45), path, rng.uniform(0, 6)), 1000, model)
    top_px_s, found = 2 * np.pi * VIBRATION_HZ * VIBRATION_PX, spectrum(track)
    return {
        "centre's amplitude, %": 100 * amplitude(track.time_s, (track.position / direction).real) / VIBRATION_PX,
        "velocity's amplitude, %": 100 * amplitude(track.time_s, (track.velocity / direction).real) / top_px_s,
        "peak, Hz": found.peak_hz if found else np.nan,
    }


def steady_turn(track: Callable[[int], Kinematics], true_px_s: float) -> dict[str, float]:
    speeds, fine, coarse = track(100).speed, track(200), track(1000)
    # The first row is the given box.
    apart_px = np.abs(np.interp(coarse.time_s, fine.time_s, fine.position) - coarse.position)[1:-1]
    return {
        "mean speed's error at 100 µs, %": 100 * (np.nanmean(speeds) / true_px_s - 1),
        "its spread, %": 100 * np.nanstd(speeds) / np.nanmean(speeds),
        "200 µs from 1 ms, mean px": np.nanmean(apart_px),
        "200 µs from 1 ms, most px": np.nanmax(apart_px),
    }


def rotor(rng: np.random.Generator, model: str) -> dict[str, float]:
    turn = 2 * np.pi * ROTOR_HZ * np.arange(501) * STEP_US / 1e6
    simulated = simulate(rng, 260, rng.uniform(30, 50), ROTOR_PX * np.exp(1j * turn), rng.uniform(0, 6))
    return steady_turn(lambda window_us: track_scene(*simulated, window_us, model), 2 * np.pi * ROTOR_HZ * ROTOR_PX)


def spinner(path: Path, model: str) -> dict[str, float]:
    def track(window_us: int) -> Kinematics:
        return kinematics(as_table(evtrack.track(path, SPINNER_BOX, window=f"{window_us}us", model=model)), 0)

    return steady_turn(track, SPINNER_PX_S)


def seconds_for_a_million_rows() -> dict[str, float]:
    table, rng = np.zeros(1_000_000, ROW_DTYPE), np.random.default_rng(0)
    table["t_start_us"] = 1000 * np.arange(len(table))
    table["t_us"], table["box"] = table["t_start_us"] + 1000, 20
    table["box"][:, :2] = 100 + 80 * np.sin(table["t_us"][:, None] / [3e5, 7e5]) + rng.normal(0, 0.3, (len(table), 2))
    track, zone = kinematics(table, 0), Zone.rectangle("middle", evtrack.Box(80, 80, 60, 60))
    works: dict[str, Callable[[], Any]] = {
        "velocities": lambda: kinematics(table, 0),
        "summary": lambda: summarise(track),
        "spectrum": lambda: spectrum(track),
        "visits": lambda: visits(track, zone),
    }
    seconds = {}
    for name, work in [*works.items()] * 2:
        began_s = time.thread_time()
        work()
        seconds[name] = time.thread_time() - began_s
    return seconds


def show(title: str, runs: list[dict[str, float]]) -> None:
    print(title)
    for name in runs[0]:
        low, middle, high = np.percentile([run[name] for run in runs], [0, 50, 100])
        print(f"  {name}: {middle:.2f}" + (f" ({low:.2f} to {high:.2f})" if len(runs) > 1 else ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spinner", type=Path, help="spinner.raw of the test data's clips")
    parser.add_argument("--scenes", type=int, default=10)
    parser.add_argument("--model", default="mambaevt")
    options = parser.parse_args()
    for number, measure in enumerate((vibration, rotor) if options.scenes else ()):
        rngs = (np.random.default_rng([number, scene]) for scene in range(options.scenes))
        show(f"Simulated {measure.__name__}: median (range)", [measure(rng, options.model) for rng in rngs])
    if options.spinner:
        show("Spinner", [spinner(options.spinner, options.model)])
    show("CPU seconds for a million rows", [seconds_for_a_million_rows()])


if __name__ == "__main__":
    main()
