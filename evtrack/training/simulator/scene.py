"""A scene: a background and bodies in motion, flattened to the arrays that the renderer reads."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.training.simulator.bodies import Part, Surface, random_body, random_surface, with_carrier
from evtrack.training.simulator.materials import Floats, materials
from evtrack.training.simulator.motion import Series, bounce, log_uniform, stop_and_go, travel, wander

BACKGROUND_OUTLINE = -1
NO_OBJECT = -1

LOOK_DTYPE = np.dtype(
    [("outline", "i4"), ("texture", "i4"), ("object", "i4")]
    + [(name, "f4") for name in ("contrast", "texels_x", "texels_y", "blur_px")]
)
"""What stays fixed about a part. `object` indexes the boxes; texels_x and _y span the part's half size."""

X, Y, ANGLE, HALF_W, HALF_H, TEXEL_X, TEXEL_Y, LEVEL = range(8)
"""The columns of a pose."""


@dataclass(frozen=True)
class Scene:
    width: int
    height: int
    looks: NDArray[np.void]
    """(parts,) of LOOK_DTYPE, from back to front; part 0 is the background."""
    poses: Floats
    """(steps + 1, parts, 8): keyframes at the steps' boundaries."""

    @property
    def steps(self) -> int:
        return len(self.poses) - 1

    @property
    def object_count(self) -> int:
        return int(self.looks["object"].max()) + 1

    def boxes(self, step: int) -> Floats:
        """(objects, 4) x, y, w, h: all that each object covers during the step, hidden or off the sensor too."""
        poses = self.poses[step : step + 2, :, None, :]
        outlines = materials().outlines[self.looks["outline"]]
        points = outlines[..., 0] * poses[..., HALF_W] + 1j * outlines[..., 1] * poses[..., HALF_H]
        points = points * np.exp(1j * poses[..., ANGLE]) + poses[..., X] + 1j * poses[..., Y]
        corners = np.stack([points.real, points.imag])
        low, high = corners.min(axis=(1, 3)), corners.max(axis=(1, 3))
        owned = self.looks["object"] == np.arange(self.object_count)[:, None, None]
        low, high = np.where(owned, low, np.inf).min(-1), np.where(owned, high, -np.inf).max(-1)
        return np.concatenate([low, high - low], axis=1).astype(np.float32)


class Course(NamedTuple):
    """A body's place over time; every field has one value per keyframe."""

    centre: Series
    size_px: Series
    stretch: Series
    """Width is multiplied and height divided by this: a body turning in depth."""
    angle: Series
    gait: Series
    """From −1 to 1; drives the swinging parts."""
    roll_texels: Series
    glow: Series
    """Added to the body's log intensity."""

    def halted(self, steps: range) -> "Course":
        """The body stands still during `steps`, and then goes on from where it stopped."""
        keyframes = np.arange(len(self.centre))
        paused = keyframes - (keyframes - steps.start).clip(0, len(steps))
        return Course(*(series[paused] for series in self))


class SceneBuilder:
    def __init__(self, width: int, height: int, blur_px: float) -> None:
        self._width, self._height, self._blur_px = width, height, blur_px
        self._looks: list[tuple[float, ...]] = []
        self._poses: list[Floats] = []

    def add_background(self, surface: Surface, shift: Series, angle: Series, zoom: Series, glow: Series) -> None:
        """Call first. `surface.texels_per_unit` is per pixel."""
        texels = surface.texels_per_unit
        self._looks.append((BACKGROUND_OUTLINE, surface.texture, NO_OBJECT, surface.contrast, texels, texels, 1))
        centre = complex(self._width, self._height) / 2 + shift
        self._add_pose(centre, angle, zoom, zoom, np.asarray(surface.origin_texels), glow)

    def add_body(self, body: list[Part], course: Course, object_index: int, blur_px: float = 0) -> None:
        for part in body:
            surface, half = part.surface, part.half_size
            texels = half * surface.texels_per_unit
            owner = object_index if part.in_box else NO_OBJECT
            self._looks.append(
                (
                    part.outline,
                    surface.texture,
                    owner,
                    surface.contrast,
                    texels.real,
                    texels.imag,
                    self._blur_px + blur_px,
                )
            )
            angle = part.angle + part.swing * course.gait
            place = part.joint + part.arm * np.exp(1j * angle)
            place = place.real * course.stretch + 1j * place.imag / course.stretch
            along = course.stretch ** np.cos(2 * angle)
            self._add_pose(
                course.centre + course.size_px * place * np.exp(1j * course.angle),
                course.angle + angle,
                course.size_px * half.real * along,
                course.size_px * half.imag / along,
                surface.origin_texels + course.roll_texels,
                surface.level + course.glow,
            )

    def build(self) -> Scene:
        return Scene(self._width, self._height, np.array(self._looks, LOOK_DTYPE), np.stack(self._poses, axis=1))

    def _add_pose(self, centre: Series, angle: Series, w: Series, h: Series, texel: Series, level: Series) -> None:
        columns = np.broadcast_arrays(centre.real, centre.imag, angle, w, h, texel.real, texel.imag, level)
        self._poses.append(np.stack(columns, axis=1).astype(np.float32))


def random_scene(
    rng: Generator, width: int, height: int, size_px: float, steps: int, distractors: int, halt_share: float = 0
) -> Scene:
    """Object 0 is about `size_px` across; objects 1 to `distractors` are of similar size, and some look the same."""
    keyframes = steps + 1
    builder = SceneBuilder(width, height, blur_px=log_uniform(rng, 0.8, 2.2))
    camera = _add_random_background(rng, builder, keyframes, size_px)
    crowding = rng.uniform(0.2, 1) * min(width, height)
    meeting_point = complex(rng.uniform(0, width), rng.uniform(0, height))

    def placed(size_px: float, margin_px: float) -> Course:
        course = _random_course(rng, keyframes, size_px, camera)
        start = meeting_point + crowding * complex(*rng.normal(0, 1, 2))
        course = course._replace(centre=bounce(start + course.centre, width, height, margin_px))
        if halt_share and rng.random() < halt_share:
            first = int(rng.integers(2, steps))
            return course.halted(range(first, first + int(rng.integers(steps // 4, steps))))
        return course

    layers = []
    first_body = random_body(rng, size_px)
    for index in range(1 + distractors):
        own_px = size_px * np.exp(rng.normal(0, 0.35)) if index else size_px
        body = first_body if index == 0 or rng.random() < 0.12 else random_body(rng, own_px)
        if rng.random() < 0.35:
            body = with_carrier(rng, body, own_px)
        margin_px = own_px * rng.uniform(0.05, 1)
        blur_px = own_px * rng.uniform(0, 0.15) if rng.random() < 0.12 else 0
        layers.append((rng.random(), body, placed(own_px, margin_px), index, blur_px))
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2]) if distractors else 0):
        giant_px = size_px * rng.uniform(1.8, 4.5)
        # Mostly behind the objects, or they would seldom be seen.
        layers.append((rng.uniform(-1, 0.25), random_body(rng, giant_px), placed(giant_px, 0), NO_OBJECT, 0))
    for _, *layer in sorted(layers, key=lambda layer: layer[0]):
        builder.add_body(*layer)  # type: ignore[arg-type]
    return builder.build()


def _add_random_background(rng: Generator, builder: SceneBuilder, keyframes: int, size_px: float) -> Series:
    """Returns the camera's pan, in pixels of image shift."""
    surface = replace(
        random_surface(rng, 1), contrast=log_uniform(rng, 0.06, 0.8), texels_per_unit=log_uniform(rng, 0.35, 1.6)
    )
    moving = float(rng.random() < 0.5)
    pan = moving * travel(rng, stop_and_go(rng, keyframes), log_uniform(rng, 0.15, 1 + 0.12 * size_px))
    angle = rng.choice([0, rng.uniform(0, np.pi)]) + moving * 0.03 * wander(rng, keyframes, 12)
    zoom = np.exp(moving * 0.04 * wander(rng, keyframes, 12))
    flicker = rng.uniform(0, 0.12) * (rng.random() < 0.1) * wander(rng, keyframes, 0.7)
    builder.add_background(surface, pan, angle, zoom, flicker)
    return pan


def _random_course(rng: Generator, keyframes: int, size_px: float, camera: Series) -> Course:
    def drift(spread: float, low_steps: float, high_steps: float) -> Series:
        return spread * rng.random() * wander(rng, keyframes, log_uniform(rng, low_steps, high_steps))

    pace = stop_and_go(rng, keyframes) if rng.random() < 0.3 else np.ones(keyframes)
    speed_px = max(log_uniform(rng, 0.012, 0.35) * min(size_px, 70), rng.uniform(0.3, 1))
    fixed_to_background = bool(camera.any()) and rng.random() < 0.15
    centre = camera if fixed_to_background else travel(rng, pace, speed_px) + camera * rng.choice([0, 1])
    angle = np.full(keyframes, rng.choice([0, 0, np.pi / 2, rng.uniform(0, 2 * np.pi)])) + drift(0.25, 4, 25)
    if rng.random() < 0.15:
        angle += rng.choice([-1, 1]) * log_uniform(rng, 0.02, 0.3) * np.cumsum(pace)
    rolling = rng.random() < 0.25
    return Course(
        centre=centre,
        size_px=size_px * np.exp(drift(0.4, 8, 40)),
        stretch=np.exp(drift(0.2, 5, 30)),
        angle=angle,
        gait=np.sin(log_uniform(rng, 0.1, 1.2) * np.cumsum(pace) + rng.uniform(0, 7)),
        roll_texels=travel(rng, pace, speed_px * rng.uniform(0.2, 1)) * rolling,
        glow=drift(0.4, 6, 30) + drift(0.6, 0.4, 1) * (rng.random() < 0.06),
    )
