"""What the views draw at one moment, gathered from the session once per redraw."""

import math
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from PySide6.QtGui import QColor, QImage

from evtrack.boxes import Box
from evtrack.gui import maps
from evtrack.gui.dragging import Point
from evtrack.gui.painting import colour_of, on_dark_paper, to_qimage
from evtrack.gui.themes import DARK, theme
from evtrack.gui.viewport import Orientation
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from evtrack.representations.frames import Picture
from evtrack.results import Result
from evtrack.session.base import Session
from evtrack.session.frame_renderer import View
from evtrack.session.targets import Target

TRAIL_ROWS = 48


@dataclass
class Layers:
    trails: bool = True
    labels: bool = True
    zones: bool = True
    response: bool = True
    event_mask: bool = True
    frame_mask: bool = False
    search_region: bool = False
    bsi_layer: int = 63
    """Past a model's last layer means its last."""

    @property
    def mask_streams(self) -> list[int]:
        return [stream for stream, is_on in ((maps.EVENTS, self.event_mask), (maps.FRAMES, self.frame_mask)) if is_on]


@dataclass(frozen=True)
class ShownTarget:
    name: str
    colour: QColor
    result: Result | None = field(compare=False)
    trail: list[Point] = field(compare=False)
    """The latest centres, since it was last without a box."""
    awaited: Box | None
    """The operator's box, while the tracker has yet to reach this window from it."""
    identity: object
    """Stands in for the result in comparisons, which tell whether a redraw is needed."""


@dataclass(frozen=True)
class Scene:
    view: View
    image: QImage = field(compare=False)
    is_dark: bool
    """Whether the picture's paper is."""
    time: str
    targets: list[ShownTarget]
    active: int
    zones: tuple[Zone, ...]
    calibration: Calibration
    orientation: Orientation

    @property
    def selected(self) -> ShownTarget:
        return self.targets[self.active]

    @property
    def result(self) -> Result | None:
        return self.selected.result


def format_time(session: Session[Any], t_us: int) -> str:
    return f"{(t_us - session.origin_us) / 1e6:.4f} s"


def gather(session: Session[Any], view: View, shown: Scene | None) -> Scene:
    """`shown` lends its image, if that is still the right one."""
    has_white_paper = isinstance(view.request.look, Picture)
    # An image folder's pictures are the user's own, and keep their colours.
    darkens = has_white_paper and theme() is DARK and not session.source.image_period_us
    is_dark = darkens or not has_white_paper
    if shown and shown.view is view and shown.is_dark == is_dark:
        image = shown.image
    else:
        image = to_qimage(on_dark_paper(view) if darkens else view.image)
    work = session.work
    targets = [_shown(*pair, view.t_start_us) for pair in zip(work.targets, session.results_shown(), strict=True)]
    time, orientation = format_time(session, view.t_start_us), Orientation(*work.orientation)
    return Scene(view, image, is_dark, time, targets, session.active, work.zones, work.calibration, orientation)


def _shown(target: Target, result: Result | None, t_us: int) -> ShownTarget:
    boxes = target.trail(t_us, TRAIL_ROWS)["box"].tolist() if result else []
    trail = [(x + w / 2, y + h / 2) for x, y, w, h in takewhile(lambda box: not math.isnan(box[0]), boxes[::-1])][::-1]
    is_awaited = not result and target.life_us[0] <= t_us < target.life_us[1] and not target.is_complete
    keyframe = target.keyframe_at(t_us) if is_awaited else None
    identity = result and (result.t_us, result.box, result.state, result.response is None, len(trail))
    return ShownTarget(
        target.name, colour_of(target.colour), result, trail, keyframe.box if keyframe else None, identity
    )
