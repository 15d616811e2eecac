"""How well Detect covers every moving object with one track, on simulated scenes or on the labelled cars of a clip.

An object's coverage is the share of its labelled rows in which its best single track has an IoU of 0.5 or more. A track
is stray if it lies on an object in under half of its rows. The last column says how many clicks box their object.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import evtrack
from evtrack.boxes import Box
from evtrack.events import Events, Source, join_events
from evtrack.settings import Filters
from evtrack.simulator.bodies import Part, random_body, random_surface
from evtrack.simulator.challenges import CHALLENGES, challenge_scene
from evtrack.simulator.materials import ELLIPSE, ROUNDED
from evtrack.simulator.motion import log_uniform, wander
from evtrack.simulator.scene import Scene, SceneBuilder, plain_course
from evtrack.simulator.scripts import arena_scene
from evtrack.simulator.sensor import Sensor, SensorTraits
from evtrack.simulator.truth import true_boxes
from evtrack.tracking.margin import swept
from evtrack.tracking.picking import box_at
from evtrack.tracking.window_choice import window_for_view

WIDTH, HEIGHT, STEPS = 240, 180, 120
COVERED_IOU, COVERED_SHARE, ON_OVERLAP, MIN_LABELS = 0.5, 0.8, 0.4, 12
CLICKS = 3
INBOUND_LABEL_US = 40_000

Boxes = NDArray[np.float64]
"""(rows, 5): the middle of the window in µs, x, y, w and h. A lost row's box is NaN."""


class Case(NamedTuple):
    events: Events
    sensor: tuple[int, int]
    objects: list[Boxes]


def stage(rng: Generator, contrast: float) -> SceneBuilder:
    builder, zero = SceneBuilder(WIDTH, HEIGHT, blur_px=log_uniform(rng, 0.8, 1.8)), np.zeros(STEPS + 1)
    background = replace(random_surface(rng, 1), level=0, contrast=contrast, texels_per_unit=0.7)
    builder.add_background(background, zero.astype(complex), zero, zero + 1)
    return builder


def traffic(rng: Generator) -> Scene:
    """Six things cross the view in three neighbouring lanes, and may grow as they come nearer."""
    builder, size_px = stage(rng, log_uniform(rng, 0.05, 0.4)), log_uniform(rng, 12, 36)
    heading, growth = np.exp(2j * np.pi * rng.random()), rng.choice([0, rng.uniform(0, 0.5)])
    lane_px, speed_px = size_px * rng.uniform(1.3, 1.8), size_px * log_uniform(rng, 0.07, 0.2)
    for lane in range(3):
        own_speed_px, start_px = speed_px * rng.uniform(0.8, 1.2), rng.uniform(-170, -30)
        for index in (2 * lane, 2 * lane + 1):
            along_px = start_px + own_speed_px * np.arange(STEPS + 1)
            scale = np.exp(growth * along_px.clip(-150, 150) / 120)
            centre = complex(WIDTH, HEIGHT) / 2 + heading * scale * (along_px + 1j * (lane - 1) * lane_px)
            builder.add_body(random_body(rng, size_px), plain_course(centre, size_px * scale), index)
            start_px -= size_px * rng.uniform(2.5, 6)
    return builder.build()


def large(rng: Generator) -> Scene:
    """One thing, up to half as wide as the view, comes in and crosses it. Its parts must not become targets."""
    builder, size_px = stage(rng, log_uniform(rng, 0.05, 0.4)), log_uniform(rng, 45, 90)
    heading = np.exp(1j * (rng.choice([0, np.pi]) + rng.normal(0, 0.25)))
    centre = complex(WIDTH, HEIGHT) / 2 + heading * np.linspace(-WIDTH / 2 - size_px, 60, STEPS + 1)
    gait = np.sin(rng.uniform(0.1, 0.4) * np.arange(STEPS + 1))
    builder.add_body(random_body(rng, size_px), plain_course(centre, size_px, gait=gait), 0)
    return builder.build()


def approaching(rng: Generator) -> Scene:
    """One thing comes straight at the camera, or goes away from it, and sways a little."""
    builder, steps = stage(rng, log_uniform(rng, 0.05, 0.4)), np.arange(STEPS + 1)
    distances = np.linspace(1, rng.uniform(2, 3.5), STEPS + 1)[:: rng.choice([-1, 1])]
    size_px, gait = log_uniform(rng, 50, 100) / distances, np.sin(rng.uniform(0.2, 0.5) * steps)
    centre = complex(WIDTH, HEIGHT) / 2 + rng.normal(0, 15) + rng.uniform(0, 0.05) * size_px * gait
    builder.add_body(random_body(rng, 50), plain_course(centre, size_px, gait=gait), 0)
    return builder.build()


def waving(rng: Generator) -> Scene:
    """An arm reaches in over a border, and waves something to and fro."""
    builder, size_px = stage(rng, log_uniform(rng, 0.05, 0.4)), log_uniform(rng, 30, 70)
    arm = Part(ROUNDED, random_surface(rng, size_px), complex(70 / size_px, 0.25), 70 / size_px)
    swing = np.sin(rng.uniform(0.04, 0.12) * np.arange(STEPS + 1) + rng.uniform(0, 6))
    centre = complex(WIDTH, HEIGHT) / 2 + rng.uniform(25, 70) * swing * np.exp(1j * rng.normal(0, 0.4))
    angle = rng.choice([-1, 1]) * rng.uniform(1.2, 1.9) + 0.2 * swing
    builder.add_body([arm, *random_body(rng, size_px)], plain_course(centre, size_px, angle), 0)
    return builder.build()


def saccades(rng: Generator) -> Scene:
    """A dark disc leaps by up to its own size within a few steps, and rests in between."""
    builder, size_px = stage(rng, log_uniform(rng, 0.02, 0.1)), log_uniform(rng, 30, 70)
    places = size_px * (rng.uniform(-0.6, 0.6, 6) + 1j * rng.uniform(-0.3, 0.3, 6))
    leaps, within = np.divmod(np.arange(STEPS + 1), 24)
    progress = (1 - np.cos(np.pi * ((within - 4) / rng.uniform(6, 12)).clip(0, 1))) / 2
    centre = complex(WIDTH, HEIGHT) / 2 + np.interp(leaps + progress, range(6), places)
    disc = Part(ELLIPSE, replace(random_surface(rng, size_px), level=-1, contrast=0.05), 0.5 + 0.5j)
    builder.add_body([disc], plain_course(centre, size_px), 0)
    return builder.build()


def nothing(rng: Generator) -> Scene:
    """Two things that stand still, before a background with much contrast."""
    builder = stage(rng, log_uniform(rng, 0.2, 1))
    for index in range(2):
        centre = np.full(STEPS + 1, complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT)))
        builder.add_body(random_body(rng, 30), plain_course(centre, 30), index)
    return builder.build()


def foliage(rng: Generator) -> Scene:
    """Clumps of leaves that tremble in gusts, and go nowhere."""
    builder, keyframes = stage(rng, 0.05), STEPS + 1
    for index in range(6):
        place, gust = complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT)), np.exp(0.5 * wander(rng, keyframes, 10))
        for _ in range(8):
            tremble = 0.15 * gust * (wander(rng, keyframes, 2) + 1j * wander(rng, keyframes, 2))
            centre = place + complex(*rng.normal(0, 7, 2)) + tremble
            builder.add_body(random_body(rng, 6), plain_course(centre, 6), index)
    return builder.build()


def challenge(name: str) -> Callable[[Generator], Scene]:
    return lambda rng: challenge_scene(rng, CHALLENGES[name])


SCENES: dict[str, Callable[[Generator], Scene]] = {
    "traffic": traffic,
    "large": large,
    "faint": large,
    "approaching": approaching,
    "waving": waving,
    "faint waving": waving,
    "saccades": saccades,
    "arena": lambda rng: arena_scene(rng, 4, STEPS),
    **{name: challenge(name) for name in ("small target", "fast motion", "stop and go", "flicker", "turning")},
    **{name: challenge(name) for name in ("camera motion", "dense clutter")},
    "foliage": foliage,
    "nothing moves": nothing,
}
WITHOUT_OBJECTS = ("foliage", "nothing moves")


def simulate(name: str, seed: int) -> Case:
    rng = np.random.default_rng([14, seed, *name.encode()])
    scene, traits, step_us = SCENES[name](rng), SensorTraits.random(rng), round(log_uniform(rng, 1000, 50_000))
    if name in ("nothing moves", "flicker"):
        # Mains lamps, and hot pixels.
        step_us, flicker = round(log_uniform(rng, 2000, 8000)), traits.threshold * log_uniform(rng, 0.2, 1.5)
        traits = replace(traits, flicker=flicker, flicker_steps=10_000 / step_us, hot_share=2e-3, clumps_per_step=0)
    elif name.startswith("faint"):
        traits = replace(traits, fire_probability=log_uniform(rng, 0.04, 0.15), noise_per_px_step=3e-4, flicker=0)
    if name == "faint waving":
        # As in events made from video: a jump of several pixels, with its events scattered over the step.
        scene, traits = replace(scene, poses=scene.poses[::3]), replace(traits, clumps_per_step=1, clump_spread=1)
    sensor, steps = Sensor(rng, scene, traits, step_us), np.arange(scene.steps)
    exposures = [sensor.expose() for _ in steps]
    boxes, is_present = true_boxes(scene, scene.boxes(steps, steps + 1), np.array([one.object_px for one in exposures]))
    objects = [np.c_[(steps + 0.5) * step_us, boxes[:, one]][is_present[:, one]] for one in range(scene.object_count)]
    events = join_events([one.events for one in exposures])
    return Case(events, (scene.width, scene.height), [] if name in WITHOUT_OBJECTS else objects)


def tracks_of(rows: Iterable[evtrack.Result]) -> list[Boxes]:
    tracks = defaultdict(list)
    for row in rows:
        tracks[row.target].append(((row.t_start_us + row.t_us) / 2, *(row.box or [np.nan] * 4)))
    return [np.array(track) for track in tracks.values()]


def compared(path: Boxes, other: Boxes, measure: Callable[[Box, Box], float]) -> NDArray[np.float64]:
    """(rows,): each of the path's boxes against the other's at that time. Zero where the other has none."""
    reach_us = np.diff(other[:2, 0]).sum() / 2
    is_within = (other[0, 0] - reach_us <= path[:, 0]) & (path[:, 0] <= other[-1, 0] + reach_us)
    theirs = np.stack([np.interp(path[:, 0], other[:, 0], column) for column in other[:, 1:].T], 1)
    return is_within * np.array([measure(Box(*a), Box(*b)) for a, b in zip(path[:, 1:], theirs, strict=True)])


def coverage(truth: Boxes, tracks: list[Boxes]) -> float:
    return max((float(np.mean(compared(truth, one, Box.iou) >= COVERED_IOU)) for one in tracks), default=0)


def judge(objects: list[Boxes], tracks: list[Boxes]) -> Counter[str]:
    objects = [one for one in objects if len(one)]
    shares = [coverage(one, tracks) for one in objects if len(one) >= MIN_LABELS]
    on_object = [sum(compared(one, truth, Box.overlap) > ON_OVERLAP for truth in objects) for one in tracks]
    return Counter(
        objects=len(shares),
        covered=sum(share >= COVERED_SHARE for share in shares),
        percent=round(100 * sum(shares)),
        tracks=len(tracks),
        stray=sum(bool(np.mean(np.asarray(one) > 0) < 0.5) for one in on_object),
    )


def clicks(source: Source, objects: list[Boxes], rng: Generator) -> Iterator[bool]:
    """Whether each of a few clicks near the objects' middles boxes what they cover in the window on show."""
    for path in (one for one in objects if len(one) >= MIN_LABELS):
        for t_us, *_ in path[np.arange(1, CLICKS + 1) * len(path) // (CLICKS + 1)]:
            half_us = window_for_view(source, int(t_us)).length_us // 2
            label_us, now = np.diff(path[:, 0]).min(), label_at(path, t_us)
            velocity_px_us = (label_at(path, t_us + 1).position - label_at(path, t_us - 1).position) / 2
            x, y = now.centre + rng.uniform(-0.25, 0.25, 2) * now[2:]
            found = box_at(source, Filters(), float(x), float(y), int(t_us) - half_us, int(t_us) + half_us)
            yield found is not None and found.iou(swept(now, velocity_px_us, label_us, 2 * half_us)) >= COVERED_IOU


def label_at(path: Boxes, t_us: float) -> Box:
    return Box(*(float(np.interp(t_us, path[:, 0], column)) for column in path.T[1:]))


def inbound(clips: Path, **options: Any) -> None:
    began_s = time.thread_time()
    tracks = tracks_of(evtrack.track(clips / "inbound.h5", detect=True, **options))
    print(f"{len(tracks)} tracks in {time.thread_time() - began_s:.1f} s of CPU time")
    for labels in sorted(clips.glob("inbound_*.csv")):
        truth = np.loadtxt(labels, delimiter=",", skiprows=1) - [INBOUND_LABEL_US / 2, 0, 0, 0, 0]
        print(f"{labels.stem}: one track covers {100 * coverage(truth, tracks):.0f} % of {len(truth)} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inbound", type=Path, metavar="CLIPS", help="the folder with inbound.h5 and its labels")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(100, 104), help="from 100 for reports, not tuning"
    )
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=SCENES)
    parser.add_argument("--model")
    parser.add_argument("--weights")
    options = parser.parse_args()
    model = {"model": options.model, "weights": options.weights}
    if options.inbound:
        inbound(options.inbound, **model)
        return
    print(f"{'':14} objects covered coverage tracks stray clicks")
    for name in options.scenes:
        total, boxed = Counter[str](), list[bool]()
        for seed in options.seeds:
            events, sensor, objects = simulate(name, seed)
            with evtrack.open(events, sensor=sensor, time_unit="us") as source:
                total += judge(objects, tracks_of(evtrack.track(source, detect=True, **model)))
                boxed += clicks(source, objects, np.random.default_rng(seed))
        mean, share = total["percent"] / max(total["objects"], 1), 100 * sum(boxed) / max(len(boxed), 1)
        counts = f"{total['objects']:7} {total['covered']:7} {mean:6.0f} % {total['tracks']:6} {total['stray']:5}"
        print(f"{name:14} {counts} {share:4.0f} %", flush=True)


if __name__ == "__main__":
    main()
