"""Draw a scene's log intensity at one instant."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.jit import cached_njit
from evtrack.simulator.materials import OUTLINE_PX, OUTLINE_REACH, TEXTURE_PX, Floats, materials
from evtrack.simulator.scene import AXES, ELLIPSOID, LEVEL, NO_OBJECT, TEXEL_X, TEXEL_Y, Scene, X, Y, Z

# Of parts this close in depth, the later one is drawn in front.
DEPTH_TOLERANCE_PX = 0.25
# A plate with less area than this is seen edge-on.
MIN_PLATE_PX2 = 0.02
LIGHT_X, LIGHT_Y, LIGHT_Z = 0.4, -0.7, 0.6


class Renderer:
    """Draws the background anew only when it has moved."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._background = np.empty((scene.height, scene.width), np.float32)
        self._background_pose = b""

    def __call__(self, time_steps: float) -> tuple[Floats, NDArray[np.int8]]:
        """(height, width) log intensity, and the index of the object seen at each pixel (−1 for none)."""
        scene, stock = self._scene, materials()
        step = min(int(time_steps), scene.steps - 1)
        before, after = scene.poses[step : step + 2]
        poses = before + np.float32(time_steps - step) * (after - before)
        if poses[0].tobytes() != self._background_pose:
            self._background_pose = poses[0].tobytes()
            _draw_background(self._background, scene.looks, poses[0], stock.textures)
        light, owners = self._background.copy(), np.full(self._background.shape, NO_OBJECT, np.int8)
        _draw_parts(light, owners, scene.looks, poses, stock.textures, stock.depths)
        return light, owners


@njit(inline="always")
def _bilinear(image: Floats, x: np.float32, y: np.float32, side: int) -> np.float32:
    """Wraps round; `side` is a power of two."""
    left, top = np.floor(x), np.floor(y)
    across, down = x - left, y - top
    x0, y0 = np.uint32(np.int32(left) & (side - 1)), np.uint32(np.int32(top) & (side - 1))
    x1, y1 = np.uint32((np.int32(left) + 1) & (side - 1)), np.uint32((np.int32(top) + 1) & (side - 1))
    upper = image[y0, x0] + across * (image[y0, x1] - image[y0, x0])
    lower = image[y1, x0] + across * (image[y1, x1] - image[y1, x0])
    return upper + down * (lower - upper)


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def _draw_background(light: Floats, looks: NDArray[np.void], pose: Floats, textures: Floats) -> None:
    texture, contrast, half = textures[looks[0]["texture"]], looks[0]["contrast"], np.float32(0.5)
    gain = looks[0]["texels_x"] / (pose[AXES] * pose[AXES] + pose[AXES + 3] * pose[AXES + 3])
    cos, sin = gain * pose[AXES], gain * pose[AXES + 3]
    for y in range(light.shape[0]):
        dx, dy = half - pose[X], np.float32(y) + half - pose[Y]
        u, v, row = pose[TEXEL_X] + cos * dx + sin * dy, pose[TEXEL_Y] + cos * dy - sin * dx, light[y]
        for x in range(len(row)):
            row[x] = contrast * _bilinear(texture, u + cos * np.float32(x), v - sin * np.float32(x), TEXTURE_PX)


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def _draw_parts(
    light: Floats, owners: NDArray[np.int8], looks: NDArray[np.void], poses: Floats, textures: Floats, depths: Floats
) -> None:
    """Each pixel is taken back to the point (u, v, w) on the part's own unit disc or sphere."""
    height, width = light.shape
    nearest = np.zeros((height, width), np.float32)
    zero, half, one, reach = np.float32(0), np.float32(0.5), np.float32(1), np.float32(OUTLINE_REACH)
    outline_scale, outline_centre = np.float32(OUTLINE_PX / (2 * OUTLINE_REACH)), np.float32(OUTLINE_PX / 2 - 0.5)
    for part in range(1, len(looks)):
        look, pose = looks[part], poses[part]
        xu, xv, xw = pose[AXES], pose[AXES + 1], pose[AXES + 2]
        yu, yv, yw = pose[AXES + 3], pose[AXES + 4], pose[AXES + 5]
        zu, zv, zw = pose[AXES + 6], pose[AXES + 7], pose[AXES + 8]
        xx, xy, yy = xu * xu + xv * xv + xw * xw, xu * yu + xv * yv + xw * yw, yu * yu + yv * yv + yw * yw
        # The line of sight in the part's own coordinates; its length is the area of the projection.
        sight_u, sight_v, sight_w = xv * yw - xw * yv, xw * yu - xu * yw, xu * yv - xv * yu
        area = np.sqrt(sight_u * sight_u + sight_v * sight_v + sight_w * sight_w)
        if area < MIN_PLATE_PX2:
            continue
        # The pseudo-inverse of the projection, which for a plate is its inverse.
        inverse = one / (area * area)
        ux, uy = (xu * yy - yu * xy) * inverse, (yu * xx - xu * xy) * inverse
        vx, vy = (xv * yy - yv * xy) * inverse, (yv * xx - xv * xy) * inverse
        wx, wy = (xw * yy - yw * xy) * inverse, (yw * xx - xw * xy) * inverse
        is_round, texture, depth = look["outline"] == ELLIPSOID, textures[look["texture"]], depths[look["outline"]]
        # How much light each of the part's axes catches.
        lit_u = _cosine_to_light(xu, yu, zu) * look["shading"]
        lit_v = _cosine_to_light(xv, yv, zv) * look["shading"]
        lit_w = _cosine_to_light(xw, yw, zw) * look["shading"]
        level, reach_x, reach_y = pose[LEVEL], reach * np.sqrt(xx), reach * np.sqrt(yy)
        if not is_round:
            facing = _cosine_to_light(yu * zv - zu * yv, zu * xv - xu * zv, sight_w) * np.sign(sight_w)
            level += look["shading"] * (facing - np.float32(LIGHT_Z))
            lit_u, lit_v, reach_x, reach_y = zero, zero, reach * (abs(xu) + abs(xv)), reach * (abs(yu) + abs(yv))
        sharpness, opacity = max(np.sqrt(area) / look["blur_px"], np.float32(2)), look["opacity"]
        contrast, texels_x, texels_y, owner = look["contrast"], look["texels_x"], look["texels_y"], look["object"]
        for y in range(max(0, int(pose[Y] - reach_y)), min(height, int(pose[Y] + reach_y) + 1)):
            dy = np.float32(y) + half - pose[Y]
            for x in range(max(0, int(pose[X] - reach_x)), min(width, int(pose[X] + reach_x) + 1)):
                dx = np.float32(x) + half - pose[X]
                u, v, w = ux * dx + uy * dy, vx * dx + vy * dy, wx * dx + wy * dy
                if max(abs(u), abs(v)) > reach - np.float32(0.03):
                    continue
                if is_round:
                    square = u * u + v * v + w * w
                    inside, rise = one - np.sqrt(square), np.sqrt(max(one - square, zero)) / area
                    u, v, w = u + rise * sight_u, v + rise * sight_v, w + rise * sight_w
                else:
                    inside = _bilinear(
                        depth, u * outline_scale + outline_centre, v * outline_scale + outline_centre, OUTLINE_PX
                    )
                cover, z = min(half + inside * sharpness, one), pose[Z] + zu * u + zv * v + zw * w
                if cover <= 0 or z < nearest[y, x] - np.float32(DEPTH_TOLERANCE_PX):
                    continue
                if cover > np.float32(0.3):
                    owners[y, x] = owner
                if cover == one:
                    nearest[y, x] = z
                texel_x = (u + np.float32(0.8) * w) * texels_x + pose[TEXEL_X]
                texel_y = (v + np.float32(0.4) * w) * texels_y + pose[TEXEL_Y]
                shade = level + lit_u * u + lit_v * v + lit_w * w
                shade += contrast * _bilinear(texture, texel_x, texel_y, TEXTURE_PX)
                light[y, x] += opacity * cover * (shade - light[y, x])


@njit(inline="always")
def _cosine_to_light(x: np.float32, y: np.float32, z: np.float32) -> np.float32:
    length = np.sqrt(x * x + y * y + z * z) + np.float32(1e-6)
    return (np.float32(LIGHT_X) * x + np.float32(LIGHT_Y) * y + np.float32(LIGHT_Z) * z) / length
