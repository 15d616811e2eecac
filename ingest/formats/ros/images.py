"""The pixels of a sensor_msgs/Image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.messages import HEIGHT, IS_BIG_ENDIAN, START, STOP, WIDTH, Batch

# Which channels to take, of how many. A Bayer mosaic is shown as it is.
CHANNELS: dict[str, tuple[int | list[int], int]] = {
    **dict.fromkeys(("mono{}", "{}UC1", "bayer_rggb{}", "bayer_bggr{}", "bayer_gbrg{}", "bayer_grbg{}"), (0, 1)),
    "rgb{}": ([0, 1, 2], 3),
    "bgr{}": ([2, 1, 0], 3),
    "rgba{}": ([0, 1, 2], 4),
    "bgra{}": ([2, 1, 0], 4),
}
PIXELS = {name.format(bits): (f"u{bits // 8}", *channels) for name, channels in CHANNELS.items() for bits in (8, 16)}
# Depth cameras use this name for millimetres.
del PIXELS["16UC1"]


def decode_image(images: Batch, number: int) -> NDArray[Any]:
    """(height, width) grey or (height, width, 3) RGB."""
    head, (level, channels, count) = images.heads[number], PIXELS[images.encoding(number)]
    levels = np.frombuffer(images.data[head[START] : head[STOP]], (">" if head[IS_BIG_ENDIAN] else "<") + level)
    rows = levels.reshape(head[HEIGHT], -1)[:, : head[WIDTH] * count]
    return rows.reshape(head[HEIGHT], head[WIDTH], count)[..., channels].astype(level)
