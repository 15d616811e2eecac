"""Draw a scene's log intensity at one instant."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.training.simulator.materials import OUTLINE_PX, OUTLINE_REACH, TEXTURE_PX, Floats, materials
from evtrack.training.simulator.scene import (
    ANGLE,
    BACKGROUND_OUTLINE,
    HALF_H,
    HALF_W,
    LEVEL,
    TEXEL_X,
    TEXEL_Y,
    Scene,
    X,
    Y,
)


def render(scene: Scene, time_steps: float) -> tuple[Floats, NDArray[np.int8]]:
    """(height, width) log intensity, and the index of the object seen at each pixel (−1 for none)."""
    step = min(int(time_steps), scene.steps - 1)
    before, after = scene.poses[step : step + 2]
    poses = before + np.float32(time_steps - step) * (after - before)
    light = np.empty((scene.height, scene.width), np.float32)
    owners = np.full(light.shape, -1, np.int8)
    _draw(light, owners, scene.looks, poses, materials().textures, materials().depths)
    return light, owners


@njit(inline="always")
def _bilinear(image: Floats, x: np.float32, y: np.float32, side: int) -> np.float32:
    """Wraps round; `side` is a power of two."""
    left, top = np.floor(x), np.floor(y)
    across, down = x - left, y - top
    x0, y0 = np.uint64(np.int64(left) & (side - 1)), np.uint64(np.int64(top) & (side - 1))
    x1, y1 = np.uint64((np.int64(left) + 1) & (side - 1)), np.uint64((np.int64(top) + 1) & (side - 1))
    upper = image[y0, x0] + across * (image[y0, x1] - image[y0, x0])
    lower = image[y1, x0] + across * (image[y1, x1] - image[y1, x0])
    return upper + down * (lower - upper)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _draw(
    light: Floats, owners: NDArray[np.int8], looks: NDArray[np.void], poses: Floats, textures: Floats, depths: Floats
) -> None:
    height, width = light.shape
    half, reach = np.float32(0.5), np.float32(OUTLINE_REACH)
    outline_scale, outline_centre = np.float32(OUTLINE_PX / (2 * OUTLINE_REACH)), np.float32(OUTLINE_PX / 2 - 0.5)
    for part in range(len(looks)):
        look, pose = looks[part], poses[part]
        texture, depth = textures[look["texture"]], depths[look["outline"]]
        contrast, texels_x, texels_y = look["contrast"], look["texels_x"], look["texels_y"]
        centre_x, centre_y, half_w, half_h = pose[X], pose[Y], pose[HALF_W], pose[HALF_H]
        texel_x, texel_y, level = pose[TEXEL_X], pose[TEXEL_Y], pose[LEVEL]
        cos, sin = np.cos(pose[ANGLE]), np.sin(pose[ANGLE])
        everywhere = look["outline"] == BACKGROUND_OUTLINE
        reach_x = reach * (abs(cos) * half_w + abs(sin) * half_h)
        reach_y = reach * (abs(sin) * half_w + abs(cos) * half_h)
        if everywhere:
            reach_x, reach_y = abs(centre_x) + width, abs(centre_y) + height
        sharpness = max(np.sqrt(half_w * half_h) / look["blur_px"], np.float32(2))
        for y in range(max(0, int(centre_y - reach_y)), min(height, int(centre_y + reach_y) + 1)):
            dy = np.float32(y) + half - centre_y
            for x in range(max(0, int(centre_x - reach_x)), min(width, int(centre_x + reach_x) + 1)):
                dx = np.float32(x) + half - centre_x
                u, v = (cos * dx + sin * dy) / half_w, (cos * dy - sin * dx) / half_h
                cover = np.float32(1)
                if not everywhere:
                    if max(abs(u), abs(v)) > reach - np.float32(0.03):
                        continue
                    inside = _bilinear(
                        depth, u * outline_scale + outline_centre, v * outline_scale + outline_centre, OUTLINE_PX
                    )
                    cover = half + inside * sharpness
                    if cover <= 0:
                        continue
                    if cover > np.float32(0.3):
                        owners[y, x] = look["object"]
                shade = level + contrast * _bilinear(
                    texture, u * texels_x + texel_x, v * texels_y + texel_y, TEXTURE_PX
                )
                light[y, x] = shade if cover >= 1 else light[y, x] + cover * (shade - light[y, x])
