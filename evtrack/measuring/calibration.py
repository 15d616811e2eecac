"""From sensor pixels to the operator's unit, origin and axes."""

import cmath
import math
from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from evtrack.errors import SettingsError
from evtrack.quantities import UNITS_MM, LengthUnit, parse_length

Points = TypeVar("Points", complex, NDArray[np.complex128])
"""x + iy."""
Coordinate = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Calibration(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The default is the sensor's own frame: pixels from the top-left corner, with y down."""

    mm_per_px: Annotated[float, Meta(gt=0)] | None = None
    unit: LengthUnit = "mm"
    """In which lengths are given, if there is a scale."""
    origin_px: tuple[Coordinate, Coordinate] = (0, 0)
    x_axis_deg: Annotated[float, Meta(ge=-360, le=360)] = 0
    """From the sensor's x axis, anticlockwise in the picture."""
    y_up: bool = False
    """Whether the y axis lies anticlockwise from the x axis in the picture, as in a graph."""

    def with_scale(self, length: str, length_px: float) -> "Calibration":
        """From a line of a known length, such as `4.5 m`. Its unit becomes the calibration's."""
        value, unit = parse_length(length)
        if not length_px > 0:
            raise SettingsError("The line has no length; drag from one end of the known distance to the other.")
        return replace(self, mm_per_px=value * UNITS_MM[unit] / length_px, unit=unit)

    @property
    def unit_name(self) -> str:
        return self.unit if self.mm_per_px else "px"

    @property
    def units_per_px(self) -> float:
        return self.mm_per_px / UNITS_MM[self.unit] if self.mm_per_px else 1

    def vectors(self, vectors_px: Points) -> Points:
        """Velocities or displacements, in the unit and along the axes."""
        turned = vectors_px * cmath.rect(self.units_per_px, math.radians(self.x_axis_deg))
        return turned.conjugate() if self.y_up else turned

    def positions(self, points_px: Points) -> Points:
        return self.vectors(points_px - complex(*self.origin_px))

    def on_sensor(self, positions: Points) -> Points:
        """The inverse of `positions`."""
        turned = positions.conjugate() if self.y_up else positions
        return turned / cmath.rect(self.units_per_px, math.radians(self.x_axis_deg)) + complex(*self.origin_px)
