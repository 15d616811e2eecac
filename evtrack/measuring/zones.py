"""Named regions of the sensor."""

from typing import Annotated

from msgspec import Meta, Struct

from evtrack.boxes import Box
from evtrack.measuring.calibration import Coordinate

MAX_CORNERS = 1000


class Zone(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    corners_px: Annotated[tuple[tuple[Coordinate, Coordinate], ...], Meta(min_length=3, max_length=MAX_CORNERS)]
    """A polygon's (x, y), in either direction."""

    @classmethod
    def rectangle(cls, name: str, box: Box) -> "Zone":
        x, y, w, h = box
        return cls(name, ((x, y), (x + w, y), (x + w, y + h), (x, y + h)))
