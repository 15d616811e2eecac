"""A scene: a background and bodies in motion, flattened to the arrays that the renderer reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evtrack.simulator.bodies import Part, Surface
from evtrack.simulator.materials import Floats, materials
from evtrack.simulator.motion import Series

BACKGROUND, ELLIPSOID = -1, -2
"""In place of an outline."""
NO_OBJECT = -1
# Deeper than any body, so that bodies hide one another whole and never intersect.
LAYER_DEPTH_PX = 4000

LOOK_DTYPE = np.dtype(
    [("outline", "i4"), ("texture", "i4"), ("object", "i4")]
    + [(name, "f4") for name in ("contrast", "texels_x", "texels_y", "blur_px", "shading", "opacity")]
)
"""What stays fixed about a part. `object` indexes the boxes; texels_x and _y span the part's half size."""

X, Y, Z, TEXEL_X, TEXEL_Y, LEVEL, AXES = range(7)
"""The columns of a pose. From AXES on stands a 3×3 matrix, row by row, whose columns are the part's half axes in
pixels. The projection is parallel, and z points at the camera."""


@dataclass(frozen=True)
class Scene:
    width: int
    height: int
    looks: NDArray[np.void]
    """(parts,) of LOOK_DTYPE, from back to front; part 0 is the background."""
    poses: Floats
    """(steps + 1, parts, 15): keyframes at the steps' boundaries."""

    @property
    def steps(self) -> int:
        return len(self.poses) - 1

    @property
    def object_count(self) -> int:
        return int(self.looks["object"].max()) + 1

    def has_look_alike(self, index: int) -> bool:
        """Whether another object has the same body as this one."""
        bodies = [self.looks[self.looks["object"] == one][["outline", "texture"]] for one in range(self.object_count)]
        return sum(np.array_equal(body, bodies[index]) for body in bodies) > 1

    def boxes(self, start_steps: ArrayLike, end_steps: ArrayLike) -> Floats:
        """What each object covers from one time to another, hidden or off the sensor too.

        Times of any one shape give (..., objects, 4) x, y, w, h.
        """
        times = np.linspace(np.asarray(start_steps), np.asarray(end_steps), 3).clip(0, self.steps)
        before = np.minimum(times.astype(int), self.steps - 1)
        share = (times - before)[..., None, None]
        corners = (1 - share) * self._corners[before] + share * self._corners[before + 1]
        low, high = corners[..., :2].min(0), corners[..., 2:].max(0)
        return np.concatenate([low, high - low], axis=-1).astype(np.float32)

    @cached_property
    def _corners(self) -> Floats:
        """(steps + 1, objects, 4): left, top, right and bottom at each keyframe."""
        owned = self.looks["object"] != NO_OBJECT
        looks, poses = self.looks[owned], self.poses[:, owned]
        axes = poses[..., AXES : AXES + 6].reshape(*poses.shape[:2], 2, 3)
        points = axes[..., :2] @ materials().outlines[looks["outline"]].transpose(0, 2, 1)
        radii, is_round = np.linalg.norm(axes, axis=-1), (looks["outline"] == ELLIPSOID)[:, None]
        low = poses[..., :Z] + np.where(is_round, -radii, points.min(-1))
        high = poses[..., :Z] + np.where(is_round, radii, points.max(-1))
        members = [looks["object"] == index for index in range(self.object_count)]
        return np.stack([np.hstack([low[:, own].min(1), high[:, own].max(1)]) for own in members], axis=1)


class Course(NamedTuple):
    """A body's place over time; every field has one value per keyframe."""

    centre: Series
    size_px: Series
    stretch: Series
    """Width is multiplied and height divided by this."""
    angle: Series
    """In the image plane, after yaw and pitch."""
    gait: Series
    """From −1 to 1; drives the swinging and flapping parts."""
    roll_texels: Series
    glow: Series
    """Added to the body's log intensity."""
    yaw: Series
    """About the body's own y axis."""
    pitch: Series
    """About the x axis, after the yaw."""
    fidget: Series
    """From 0 to 1."""

    def halted(self, steps: range) -> "Course":
        """The body stands still during `steps`, and then goes on from where it stopped."""
        keyframes = np.arange(len(self.centre))
        paused = keyframes - (keyframes - steps.start).clip(0, len(steps))
        return Course(*(series[paused] for series in self))


def plain_course(
    centre: Series, size_px: float | Series, angle: float | Series = 0, gait: float | Series = 0
) -> Course:
    """A body that faces the camera and keeps its shape."""
    zero = np.zeros(len(centre))
    return Course(centre, zero + size_px, zero + 1, zero + angle, zero + gait, zero + 0j, zero, zero, zero, zero)


class SceneBuilder:
    def __init__(self, width: int, height: int, blur_px: float) -> None:
        self._width, self._height, self._blur_px = width, height, blur_px
        self._looks: list[tuple[float, ...]] = []
        self._poses: list[Floats] = []

    def add_background(self, surface: Surface, shift: Series, angle: Series, zoom: Series) -> None:
        """Call first. `surface.texels_per_unit` is per pixel."""
        texels, centre = surface.texels_per_unit, complex(self._width, self._height) / 2 + shift
        self._looks.append((BACKGROUND, surface.texture, NO_OBJECT, surface.contrast, texels, texels, 1, 0, 1))
        places, axes = np.stack([centre.real, centre.imag, 0 * zoom], -1), zoom[:, None, None] * _rotation(2, angle)
        self._add_poses(places[:, None], np.asarray(surface.origin_texels), np.zeros(()), axes[:, None])

    def add_body(self, body: list[Part], course: Course, object_index: int, blur_px: float = 0) -> None:
        """It goes in front of all that was added before."""
        for part in body:
            surface, texels = part.surface, part.half_size * part.surface.texels_per_unit
            outline, owner = ELLIPSOID if part.half_depth else part.outline, object_index if part.in_box else NO_OBJECT
            finish = surface.contrast, texels.real, texels.imag, self._blur_px + blur_px, surface.shading
            self._looks.append((outline, surface.texture, owner, *finish, surface.opacity))
        angle, swing, fidget, lift, flap, tilt = np.array(
            [(part.angle, part.swing, part.fidget, part.lift, part.flap, part.tilt) for part in body]
        ).T
        joints, arms, half_sizes = np.array(
            [
                (_xyz(part.joint, part.joint_z), _xyz(part.arm, 0), _xyz(part.half_size, part.half_depth))
                for part in body
            ]
        ).transpose(1, 0, 2)
        gait = course.gait[:, None]
        turns = _rotation(2, angle + swing * gait + fidget * course.fidget[:, None])
        turns = turns @ _rotation(1, lift + flap * gait) @ _rotation(0, tilt)
        scales = course.size_px[:, None] * course.stretch[:, None] ** np.array([1, -1, 0])
        whole = _rotation(2, course.angle) @ _rotation(0, course.pitch) @ _rotation(1, course.yaw) * scales[:, None]
        depth_px = np.full(len(whole), LAYER_DEPTH_PX * len(self._poses))
        centre = np.stack([course.centre.real, course.centre.imag, depth_px], -1)
        places = centre[:, None] + (whole[:, None] @ (joints[..., None] + turns @ arms[..., None]))[..., 0]
        texels = np.array([part.surface.origin_texels for part in body]) + course.roll_texels[:, None]
        levels = np.array([part.surface.level for part in body]) + course.glow[:, None]
        self._add_poses(places, texels, levels, whole[:, None] @ turns * half_sizes[:, None])

    def build(self) -> Scene:
        return Scene(self._width, self._height, np.array(self._looks, LOOK_DTYPE), np.concatenate(self._poses, axis=1))

    def _add_poses(self, places: Series, texels: Series, levels: Series, axes: Series) -> None:
        """places: (keyframes, parts, 3); axes: (keyframes, parts, 3, 3). The rest is broadcast."""
        poses = np.empty((*places.shape[:2], AXES + 9), np.float32)
        poses[..., : Z + 1], poses[..., AXES:] = places, axes.reshape(*places.shape[:2], 9)
        poses[..., TEXEL_X], poses[..., TEXEL_Y], poses[..., LEVEL] = texels.real, texels.imag, levels
        self._poses.append(poses)


def _xyz(place: complex, z: float) -> tuple[float, float, float]:
    return place.real, place.imag, z


def _rotation(axis: int, angles: Series) -> Series:
    """(..., 3, 3): turns about x, y or z."""
    matrices, (first, second) = np.zeros((*angles.shape, 3, 3)), ((axis + 1) % 3, (axis + 2) % 3)
    matrices[..., axis, axis] = 1
    matrices[..., first, first] = matrices[..., second, second] = np.cos(angles)
    matrices[..., second, first] = np.sin(angles)
    matrices[..., first, second] = -matrices[..., second, first]
    return matrices
