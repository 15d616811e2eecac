"""What the left button draws on the picture."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tool:
    shape: Literal["rectangle", "ellipse", "polygon", "line", "arrow"]
    """A polygon is clicked, corner by corner. The rest are dragged, and an arrow may be a click too."""
    hint: str


BOX = Tool("rectangle", "Click a moving object, or drag a box round it")
IGNORE = Tool("rectangle", "Drag over the region to ignore; Esc cancels")
SCALE = Tool("line", "Drag along something of known length; Esc cancels")
AXES = Tool("arrow", "Click the origin, or drag from it along the x axis; Esc cancels")
RECTANGLE_ZONE = Tool("rectangle", "Drag over the zone; Esc cancels")
ELLIPSE_ZONE = Tool("ellipse", "Drag over the round zone; Esc cancels")
POLYGON_ZONE = Tool("polygon", "Click the zone's corners, and the first again to close it; Esc cancels")
