"""Whether a target is leaving the view."""

from evtrack.boxes import Box

BORDER_PX = 1.5


def outward(box: Box, sensor: Box) -> complex:
    """For x and y: −1 or 1 towards a border that the box touches, else 0."""
    margin_px = BORDER_PX + 0.05 * box.extent_px
    across = (box.x + box.w > sensor.w - margin_px) - (box.x < margin_px)
    return complex(across, (box.y + box.h > sensor.h - margin_px) - (box.y < margin_px))


def share_in_view(box: Box, whole: Box, velocity: complex, sensor: Box) -> float:
    """How much is left of a target that heads out over a border, where `whole` has its full size. Otherwise 1."""
    side, inside = outward(box, sensor), box.intersection(sensor)
    across = inside.w / whole.w if side.real * velocity.real > 0 else 1
    return min(across, inside.h / whole.h if side.imag * velocity.imag > 0 else 1)
