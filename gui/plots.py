"""The active target's position and speed over time."""

import time
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import Qt

from evtrack.session.base import Session
from evtrack.session.rows import centres_px, speeds_px_s

REFRESH_S = 0.3
MAX_POINTS = 1500
X_COLOUR, Y_COLOUR, SPEED_COLOUR, PLAYHEAD_COLOUR = (0, 114, 178), (230, 159, 0), (0, 158, 115), (213, 94, 0)


class Plots(pg.GraphicsLayoutWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._position, self._speed = (self.addPlot(row=row, col=0, enableMenu=False) for row in range(2))
        self._speed.setXLink(self._position)
        self._legend = self._position.addLegend(offset=(-4, 4), colCount=2)
        self.x_curve = self._position.plot(pen=pg.mkPen(X_COLOUR), name="x")
        self.y_curve = self._position.plot(pen=pg.mkPen(Y_COLOUR), name="y")
        self.speed_curve = self._speed.plot(pen=pg.mkPen(SPEED_COLOUR))
        self._playheads = [pg.InfiniteLine(pen=pg.mkPen(PLAYHEAD_COLOUR)) for _ in range(2)]
        for plot, playhead in zip((self._position, self._speed), self._playheads, strict=True):
            plot.addItem(playhead, ignoreBounds=True)
            plot.getAxis("left").setWidth(52)
        self._drawn_s, self._style = 0.0, None

    def show_session(self, session: Session[Any] | None) -> None:
        if self.viewport().visibleRegion().isEmpty() or time.monotonic() - self._drawn_s < REFRESH_S:
            return
        self._drawn_s = time.monotonic()
        mm_per_px = session.work.mm_per_px if session else None
        self._restyle("mm" if mm_per_px else "px")
        if session is None:
            for curve in (self.x_curve, self.y_curve, self.speed_curve):
                curve.clear()
            return
        table, scale = session.target.table(), mm_per_px or 1
        every = 1 + len(table) // MAX_POINTS
        times_s, centres = (table["t_us"][::every] - session.origin_us) / 1e6, scale * centres_px(table[::every])
        self.x_curve.setData(times_s, centres[:, 0], connect="finite")
        self.y_curve.setData(times_s, centres[:, 1], connect="finite")
        self.speed_curve.setData(times_s, scale * speeds_px_s(table)[::every], connect="finite")
        for playhead in self._playheads:
            playhead.setValue((session.position_us - session.origin_us) / 1e6)

    def _restyle(self, unit: str) -> None:
        paper, ink = self.window().palette().base().color(), self.window().palette().text().color()
        if self._style == (style := (unit, paper.rgb())):
            return
        self._style = style  # type: ignore[assignment]
        self.setBackground(paper)
        self._legend.setLabelTextColor(ink)
        for plot, title in ((self._position, f"position ({unit})"), (self._speed, f"speed ({unit}/s)")):
            for side, text in (("left", title), ("bottom", "time (s)")):
                axis = plot.getAxis(side)
                axis.enableAutoSIPrefix(False)
                axis.setPen(ink)
                axis.setTextPen(ink)
                axis.setLabel(text)
