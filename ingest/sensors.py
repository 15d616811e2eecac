"""Sensor sizes, for files that do not state theirs."""

KNOWN_SENSORS = ((128, 128), (240, 180), (304, 240), (346, 260), (320, 320), (480, 360), (640, 480), (1280, 720))


def infer_sensor(largest_x: int, largest_y: int) -> tuple[int, int, str]:
    """The smallest common sensor that holds these coordinates, and the assumption to report."""
    fitting = [(width, height) for width, height in KNOWN_SENSORS if largest_x < width and largest_y < height]
    width, height = fitting[0] if fitting else (largest_x + 1, largest_y + 1)
    reason = f"events reach x={largest_x}, y={largest_y}"
    return width, height, f"The file states no sensor size; {width}×{height} is assumed ({reason})."
