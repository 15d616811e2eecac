"""What the views draw at one moment, gathered from the session once per redraw."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PySide6.QtGui import QImage

from evtrack.boxes import Box
from evtrack.events import count_before
from evtrack.results import Result
from evtrack.session.base import Session
from evtrack.session.frame_renderer import View
from evtrack.session.rows import NO_ROWS, Table

TRAIL_ROWS = 60


@dataclass
class Layers:
    trail: bool = True
    search_region: bool = True
    response: bool = True
    frame_mask: bool = True
    event_mask: bool = True
    bsi_layer: int = 63
    """Past a model's last layer means its last."""


@dataclass(frozen=True)
class Scene:
    view: View
    image: QImage = field(compare=False)
    names: list[str]
    results: list[Result | None] = field(compare=False)
    """One for each target."""
    active: int
    trail: Table = field(compare=False)
    excluded: tuple[Box, ...]
    awaited: Box | None
    """The operator's box, while the tracker has yet to reach this window from it."""
    identity: tuple[Any, ...]
    """Stands in for the results in comparisons, which tell whether a redraw is needed."""

    @property
    def result(self) -> Result | None:
        return self.results[self.active]


def gather(session: Session[Any], view: View, image: QImage) -> Scene:
    results, span = session.results_shown(), session.target.span_at(view.t_start_us)
    has_begun = span is None or len(span[0].rows.table) > 0
    parts = (
        piece.table[: count_before(piece.table, view.t_end_us + 1)]
        for piece in session.target.pieces_at(view.t_start_us)
    )
    trail = np.concatenate([NO_ROWS, *(part[-TRAIL_ROWS:] for part in parts if has_begun)])[-TRAIL_ROWS:]
    identity = tuple(row and (row.t_us, row.box, row.state, row.response is None) for row in results)
    awaited = span[0].keyframe.box if span and not (has_begun and results[session.active]) else None
    names = [target.name for target in session.work.targets]
    return Scene(view, image, names, results, session.active, trail, view.request.filters.excluded, awaited, identity)
