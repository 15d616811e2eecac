"""Random scenes of the kinds that labs record: lone targets, crowds, animals that meet, and a moving camera."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evtrack.simulator.bodies import (
    Part,
    insect_body,
    is_solid,
    random_body,
    random_surface,
    refinished,
    with_carrier,
)
from evtrack.simulator.materials import RECTANGLE
from evtrack.simulator.motion import Series, bursts, log_uniform, stop_and_go, sway, travel, wander
from evtrack.simulator.scene import NO_OBJECT, Course, Scene, SceneBuilder, plain_course

KIND_ODDS = {"still camera": 0.45, "animals": 0.17, "moving camera": 0.2, "dense clutter": 0.14, "landmarks": 0.04}
# Of the other objects: those whose way is laid across an earlier one's.
CROSSING_SHARE = 0.4
# Larger bodies do not move faster in pixels; they would only cost more instants to render.
MAX_SPEED_SIZE_PX = 55


class CameraPath(NamedTuple):
    """How the image of the background moves; every field has one value per keyframe."""

    shift: Series
    angle: Series
    zoom: Series

    def carry(self, place: complex, middle: complex, parallax: float) -> Series:
        """The path of a point that is fixed in the world. Nearer points have a larger `parallax`."""
        return middle + (place - middle) * self.zoom * np.exp(1j * self.angle) + parallax * self.shift


class Layer(NamedTuple):
    order: float
    """The largest is in front."""
    body: list[Part]
    course: Course
    object_index: int
    blur_px: float = 0


def random_scene(
    rng: Generator, width: int, height: int, size_px: float, steps: int, distractors: int, halt_share: float = 0
) -> Scene:
    """Object 0 is about `size_px` across; objects 1 to `distractors` are of similar size, and some look the same.

    `halt_share` of the objects stand quite still for a while.
    """
    keyframes, room = steps + 1, complex(width, height)
    builder = SceneBuilder(width, height, blur_px=log_uniform(rng, 0.8, 2.2))
    kind = rng.choice(list(KIND_ODDS), p=list(KIND_ODDS.values()))
    is_dense, is_moving = kind in ("dense clutter", "landmarks"), kind not in ("still camera", "animals")
    pan_px = _speed_px(rng, size_px, 0.04, 0.25) if is_dense else _speed_px(rng, size_px, 0.02, 0.22)
    camera = camera_path(rng, keyframes, room, pan_px if is_moving else 0)
    contrast = log_uniform(rng, 0.3, 1.2) if is_dense else log_uniform(rng, 0.02, 0.8)
    background = replace(random_surface(rng, 1), contrast=contrast, texels_per_unit=log_uniform(rng, 0.3, 1.5))
    builder.add_background(background, camera.shift, camera.angle + rng.choice([0, rng.uniform(0, 3)]), camera.zoom)
    if kind == "animals":
        count = max(2, min(4, 1 + distractors)) if distractors else 1
        layers = (animals if rng.random() < 0.6 else _roaming_animals)(rng, keyframes, room, size_px, count)
    elif kind == "landmarks":
        layers = _landmarks(rng, room, size_px, 1 + distractors, camera)
    else:
        is_still_life = is_moving and rng.random() < (0.55 if is_dense else 0.25)
        layers = _objects(rng, room, size_px, 1 + distractors, camera, is_still_life)
        layers += _giants(rng, room, size_px, camera, layers[0].course) if distractors else []
    if is_moving and kind != "landmarks" and rng.random() < (0.8 if is_dense else 0.3):
        layers += furniture(rng, room, size_px, camera, int(rng.integers(3, 14)))
    has_shadows, shadow_offset = not is_dense and rng.random() < 0.12, complex(*rng.normal(0, 0.5, 2))
    shadow_opacity, shadow_blur_px = rng.uniform(0.08, 0.3), size_px * rng.uniform(0.02, 0.25)
    for layer in sorted(layers, key=lambda layer: layer.order):
        course = layer.course
        if not is_moving and rng.random() < halt_share:
            first = int(rng.integers(2, steps + 1))
            course = course.halted(range(first, first + int(rng.integers(2, max(3, steps // 2)))))
        if has_shadows:
            shadow = refinished(layer.body, level=-2, contrast=0, shading=0, opacity=shadow_opacity)
            cast = course._replace(centre=course.centre + shadow_offset * course.size_px)
            builder.add_body(shadow, cast, NO_OBJECT, shadow_blur_px)
        builder.add_body(layer.body, course, layer.object_index, layer.blur_px)
    return builder.build()


def camera_path(rng: Generator, keyframes: int, room: complex, speed_px: float) -> CameraPath:
    """A hand-held camera that keeps the middle of the scene in view."""
    pan = travel(rng, stop_and_go(rng, keyframes), 1.4 * speed_px)
    shift = sway(room / 2 + pan, room.real, room.imag, 0.17 * min(room.real, room.imag)) - room / 2
    turning = min(speed_px / 4, 1) * rng.random()
    angle, zoom = (turning * spread * wander(rng, keyframes, log_uniform(rng, 5, 20)) for spread in (0.35, 0.2))
    return CameraPath(shift, angle, np.exp(zoom))


def furniture(rng: Generator, room: complex, size_px: float, camera: CameraPath, count: int) -> list[Layer]:
    """Things that stand about behind the objects, at several depths."""
    layers = []
    for _ in range(count):
        own_px, parallax = size_px * log_uniform(rng, 0.4, 2), rng.uniform(0.85, 1.25)
        body, place = random_body(rng, own_px), _anywhere(rng, room)
        course = _fixed_course(rng, camera.carry(place, room / 2, parallax), own_px, camera, is_solid(body))
        layers.append(Layer(parallax - 2, body, course, NO_OBJECT))
    return layers


def animals(rng: Generator, keyframes: int, room: complex, size_px: float, count: int) -> list[Layer]:
    """Animals of one kind that walk, pause and fidget. Each follows the one before, and now and then touches it."""
    body = insect_body(rng, size_px) if rng.random() < 0.7 else random_body(rng, size_px)
    speed_px, layers = _speed_px(rng, size_px, 0.02, 0.16), []
    for index in range(count):
        pace = bursts(rng, keyframes)
        if index == 0:
            walked = _anywhere(rng, room) + travel(rng, pace, 1.5 * speed_px)
            path = sway(walked, room.real, room.imag, 0.9 * size_px)
        else:
            path = _pursuit(rng, path, pace, size_px, 1.5 * speed_px)
        course = walking(rng, path, size_px, speed_px)
        layers.append(Layer(rng.random(), body, course, index))
    return layers


def walking(rng: Generator, path: Series, size_px: float, speed_px: float) -> Course:
    """The course of an animal that faces where it goes along `path`, and fidgets. `speed_px` is its usual step."""
    steps_px, keyframes = np.gradient(path), len(path)
    heading = _lagging(steps_px / speed_px, np.exp(2j * np.pi * rng.random()), np.abs(steps_px) / size_px * 3)
    gait = np.sin(np.cumsum(np.abs(steps_px)) / size_px * rng.uniform(6, 20))
    course = plain_course(path, size_px * np.exp(rng.normal(0, 0.08)), np.unwrap(np.angle(heading)), gait)
    return course._replace(fidget=bursts(rng, keyframes) * (0.7 + 0.3 * wander(rng, keyframes, 0.8)).clip(0, 1))


def tumbling(rng: Generator, course: Course, turn_rate: float) -> Course:
    """The course of a solid body that is seen from any side, and turns in depth by about `turn_rate` a step."""
    keyframes = len(course.centre)
    yaw = rng.uniform(0, 2 * np.pi) + turn_rate * np.cumsum(rng.normal(0, 0.7) + wander(rng, keyframes, 10))
    pitch = rng.uniform(-1.5, 1.5) + turn_rate * np.cumsum(wander(rng, keyframes, 8))
    return course._replace(yaw=yaw, pitch=pitch)


def _roaming_animals(rng: Generator, keyframes: int, room: complex, size_px: float, count: int) -> list[Layer]:
    """Animals of one kind that go their own ways, and walk over one another."""
    (first,) = layers = animals(rng, keyframes, room, size_px, 1)
    for index in range(1, count):
        speed_px = _speed_px(rng, size_px, 0.03, 0.2)
        course = walking(rng, travel(rng, bursts(rng, keyframes), 1.5 * speed_px), size_px, speed_px)
        layers.append(Layer(rng.random(), first.body, _crossing(rng, course, layers[-1].course), index))
    return layers


def _crossing(rng: Generator, course: Course, other: Course) -> Course:
    """`course`, moved so that it overlaps `other` at some time."""
    keyframe = int(rng.uniform(0.2, 0.9) * len(course.centre))
    size_px = max(course.size_px[keyframe], other.size_px[keyframe])
    place = other.centre[keyframe] + size_px * complex(*rng.normal(0, 0.4, 2))
    return course._replace(centre=course.centre + place - course.centre[keyframe])


def _landmarks(rng: Generator, room: complex, size_px: float, count: int, camera: CameraPath) -> list[Layer]:
    """Pieces of the background itself. They have no outline, so only their pattern tells them from their surround."""
    layers = []
    for index in range(count):
        stretch = np.exp(rng.normal(0, 0.2))
        pane = Part(RECTANGLE, replace(random_surface(rng, size_px), opacity=0), complex(stretch, 1 / stretch) / 2)
        path = camera.carry(room / 2 + 0.6 * (_anywhere(rng, room) - room / 2), room / 2, 1)
        layers.append(Layer(-2, [pane], plain_course(path, size_px * camera.zoom), index))
    return layers


def _objects(
    rng: Generator, room: complex, size_px: float, count: int, camera: CameraPath, is_still_life: bool
) -> list[Layer]:
    crowding_px, meeting_point = rng.uniform(0.25, 1) * min(room.real, room.imag), _anywhere(rng, room)
    are_alike, is_traffic = rng.random(2) < [0.25, 0.15]
    first_body, layers = random_body(rng, size_px), list[Layer]()
    for index in range(count):
        own_px = size_px * np.exp(rng.normal(0, 0.15 if are_alike else 0.35)) if index else size_px
        body = first_body if index == 0 or are_alike else random_body(rng, own_px)
        if is_still_life:
            place = room / 2 + (0.9 if index else 0.3) * (_anywhere(rng, room) - room / 2)
            path = camera.carry(place, room / 2, rng.uniform(1, 1.3))
            course = _fixed_course(rng, path, own_px, camera, is_solid(body))
        elif is_traffic and index:
            leader = layers[0].course
            gap = rng.uniform(1, 2.2) * np.exp(2j * np.pi * rng.random()) * leader.size_px
            course = leader._replace(centre=leader.centre + gap, size_px=leader.size_px * own_px / size_px)
        else:
            start = meeting_point + crowding_px * complex(*rng.normal(0, 1, 2))
            course = _free_course(rng, room, start, own_px, camera, is_solid(body))
            if index and rng.random() < CROSSING_SHARE:
                course = _crossing(rng, course, layers[rng.integers(index)].course)
        if rng.random() < 0.15:
            body = refinished(body, opacity=rng.uniform(0.35, 0.7))
        if rng.random() < 0.25:
            body = with_carrier(rng, body, own_px)
        blur_px = own_px * rng.uniform(0, 0.15) if rng.random() < 0.12 else 0
        layers.append(Layer(rng.random(), body, course, index, blur_px))
    return layers


def _giants(rng: Generator, room: complex, size_px: float, camera: CameraPath, first: Course) -> list[Layer]:
    """Much larger things, mostly behind the objects, which would otherwise seldom be seen. Some meet the `first`."""
    layers = []
    for _ in range(rng.choice(3, p=[0.6, 0.33, 0.07])):
        own_px = size_px * rng.uniform(1.6, 4)
        body = random_body(rng, own_px)
        course = _free_course(rng, room, _anywhere(rng, room), own_px, camera, is_solid(body), margin_px=-own_px / 4)
        if rng.random() < CROSSING_SHARE:
            course = _crossing(rng, course, first)
        layers.append(Layer(rng.uniform(-1, 0.2), body, course, NO_OBJECT))
    return layers


def _free_course(
    rng: Generator,
    room: complex,
    start: complex,
    size_px: float,
    camera: CameraPath,
    solid: bool,
    margin_px: float | None = None,
) -> Course:
    keyframes = len(camera.shift)

    def drift(spread: float, low_steps: float, high_steps: float) -> Series:
        return spread * rng.random() * wander(rng, keyframes, log_uniform(rng, low_steps, high_steps))

    pace = (np.ones(keyframes), stop_and_go(rng, keyframes), bursts(rng, keyframes))[rng.choice(3, p=[0.7, 0.22, 0.08])]
    speed_px = _speed_px(rng, size_px, 0.03, 0.65 if size_px < 30 else 0.35)
    path = start + travel(rng, pace, 1.3 * speed_px) + rng.random() * camera.shift
    margin_px = size_px * rng.uniform(-0.1, 0.9) if margin_px is None else margin_px
    angle = np.full(keyframes, rng.choice([0, 0, np.pi / 2, rng.uniform(0, 2 * np.pi)])) + drift(0.35, 4, 25)
    if rng.random() < 0.15:
        angle += rng.choice([-1, 1]) * log_uniform(rng, 0.02, 0.3) * np.cumsum(pace)
    approach = rng.normal(0, 0.02) * (rng.random() < 0.3) * (np.arange(keyframes) - keyframes / 2)
    course = Course(
        centre=sway(path, room.real, room.imag, margin_px),
        size_px=size_px * np.exp((drift(0.35, 6, 40) + approach).clip(-0.7, 0.6)),
        stretch=np.exp(drift(0.15, 4, 30)),
        angle=angle + camera.angle,
        gait=np.sin(log_uniform(rng, 0.1, 1.6) * np.cumsum(pace) + rng.uniform(0, 7)),
        roll_texels=travel(rng, pace, speed_px * rng.uniform(0.2, 1)) * (rng.random() < 0.08),
        glow=drift(0.5, 6, 30) + drift(0.6, 0.4, 1) * (rng.random() < 0.06),
        yaw=drift(0.6, 5, 25).clip(-1.1, 1.1),
        pitch=drift(0.5, 5, 25).clip(-1.1, 1.1),
        fidget=bursts(rng, keyframes),
    )
    if not solid:
        return course
    if rng.random() < 0.5:
        return tumbling(rng, course, log_uniform(rng, 0.02, 0.22))
    return course._replace(yaw=course.yaw + rng.uniform(0, 2 * np.pi), pitch=0.4 * course.pitch + rng.normal(0, 0.3))


def _fixed_course(rng: Generator, path: Series, size_px: float, camera: CameraPath, solid: bool) -> Course:
    """A body that stands still in the world. The camera sees it from a little further round as it moves."""
    angle = camera.angle + rng.choice([0, rng.uniform(0, 2 * np.pi)])
    view = rng.uniform(0, 0.25) * camera.shift / size_px
    yaw, pitch = view.real + solid * rng.uniform(0, 2 * np.pi), view.imag + solid * rng.normal(0, 0.5)
    return plain_course(path, size_px * camera.zoom, angle)._replace(yaw=yaw, pitch=pitch)


def _pursuit(rng: Generator, leader: Series, pace: Series, size_px: float, speed_px: float) -> Series:
    """The path of an animal that circles `leader`, from touching it to a few sizes away, at up to `speed_px`."""
    keyframes = len(leader)
    distance_px = size_px * (rng.uniform(1, 1.7) + 0.5 * wander(rng, keyframes, 8)).clip(0.65, 3)
    goal = leader + distance_px * np.exp(1j * (rng.uniform(0, 7) + wander(rng, keyframes, 14)))
    path = np.full(keyframes, goal[0])
    for step in range(1, keyframes):
        gap = goal[step] - path[step - 1]
        path[step] = path[step - 1] + gap * pace[step] * min(1, 1.5 * speed_px / (abs(gap) + 1e-6))
    return path


def _lagging(wanted: Series, first: complex, rates: Series) -> Series:
    """A signal that moves towards `wanted` by the share `rates` of the way at each keyframe."""
    values = np.full(len(wanted), first)
    for step in range(1, len(wanted)):
        values[step] = values[step - 1] + min(rates[step], 0.5) * (wanted[step] - values[step - 1])
    return values


def _speed_px(rng: Generator, size_px: float, low: float, high: float) -> float:
    """Between `low` and `high` sizes a step."""
    return max(log_uniform(rng, low, high) * min(size_px, MAX_SPEED_SIZE_PX), rng.uniform(0.3, 1))


def _anywhere(rng: Generator, room: complex) -> complex:
    return complex(rng.uniform(0, room.real), rng.uniform(0, room.imag))
