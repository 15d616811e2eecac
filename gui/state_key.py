"""The key to the timeline's lanes."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from evtrack.gui.lanes import lane_image, plain_lane
from evtrack.gui.themes import theme
from evtrack.gui.timeline import draw_box_mark
from evtrack.results import STATES

SIGN_PX, GAP_PX = 18, 10
STATES_HELP = (
    "tracking: seen and followed (a solid box)\nresting: standing still, so it makes no events (a dashed box)\n"
    "uncertain: worth a look (a dotted box)\nlost: no box\nA pale stretch awaits being tracked anew; a gap is absent."
)


class StateKey(QWidget):
    """How the lanes show the states and the operator's boxes."""

    TITLES = (*STATES, "your box")

    def __init__(self) -> None:
        super().__init__(toolTip=STATES_HELP)

    def sizeHint(self) -> QSize:
        return QSize(sum(map(self._width_px, self.TITLES)), 20)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            left, middle = 0, self.height() // 2
            for index, title in enumerate(self.TITLES):
                if left + self._width_px(title) > self.width():
                    return
                if title in STATES:
                    painter.drawImage(
                        left, middle - 6, lane_image(plain_lane(index, SIGN_PX), QColor(theme().muted), 12)
                    )
                else:
                    draw_box_mark(painter, QPointF(left + SIGN_PX - 6, middle), 5.5)
                painter.setPen(QColor(theme().muted))
                painter.drawText(
                    QRectF(left + SIGN_PX + 4, 0, 200, self.height()), Qt.AlignmentFlag.AlignVCenter, title
                )
                left += self._width_px(title)

    def _width_px(self, title: str) -> int:
        return SIGN_PX + 4 + self.fontMetrics().horizontalAdvance(title) + GAP_PX
