"""Sensor sizes, for files that do not state theirs."""

from collections.abc import Sequence

KNOWN_SENSORS = ((128, 128), (240, 180), (304, 240), (346, 260), (320, 320), (480, 360), (640, 480), (1280, 720))
# Events that reach less far than this across a known sensor are a cut-out, or come from another one.
MIN_REACH = 0.75


def known_sensor(
    largest_x: int, largest_y: int, least_reach: float = MIN_REACH, sensors: Sequence[tuple[int, int]] = KNOWN_SENSORS
) -> tuple[int, int] | None:
    """The smallest common sensor that these coordinates nearly fill."""
    for width, height in sensors:
        if least_reach * width <= largest_x < width and least_reach * height <= largest_y < height:
            return width, height
    return None


def infer_sensor(
    largest_x: int, largest_y: int, sensors: Sequence[tuple[int, int]] = KNOWN_SENSORS
) -> tuple[int, int, str]:
    """Width, height, and the assumption to report."""
    width, height = known_sensor(largest_x, largest_y, sensors=sensors) or (largest_x + 1, largest_y + 1)
    reason = f"events reach x={largest_x}, y={largest_y}"
    return width, height, f"The file states no sensor size; {width}×{height} is assumed ({reason})."
