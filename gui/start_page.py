"""What the window shows while nothing is open."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QHeaderView, QLabel, QSizePolicy, QTreeWidgetItem, QVBoxLayout, QWidget

from evtrack.gui.help import version
from evtrack.gui.preferences import recent_sources
from evtrack.gui.themes import application_icon, icon, theme
from evtrack.gui.widgets import Lines, heading, hint, label, row, tool_button, with_role
from evtrack.ingest.live.addresses import is_live
from evtrack.session.document import SUFFIX

WIDTH_PX, CARD_HEIGHT_PX = 620, 108
STEPS = "Open or drop a recording, click what moves, and export its track."


class StartPage(QWidget):
    source_chosen = Signal(str)

    def __init__(self, cards: list[QAction]) -> None:
        super().__init__()
        self.cards = [with_role(tool_button(action, icon_px=40), "card") for action in cards]
        for card in self.cards:
            card.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            card.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            card.setFixedHeight(CARD_HEIGHT_PX)
            card.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.recent = Lines("Recent files")
        self.recent.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.recent.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.recent.setCursor(Qt.CursorShape.PointingHandCursor)
        self.recent.itemClicked.connect(self._choose)
        self.recent.itemActivated.connect(self._choose)
        self._none_yet = hint("Recordings and sessions that you open will be listed here.")
        logo = QLabel()
        logo.setPixmap(application_icon().pixmap(64))

        middle = QWidget()
        middle.setFixedWidth(WIDTH_PX)
        column = QVBoxLayout(middle)
        column.addStretch(2)
        column.addLayout(row(logo, label("evtrack", "title"), None, spacing_px=14))
        column.addWidget(hint(STEPS))
        column.addSpacing(18)
        column.addLayout(row(*self.cards, spacing_px=12))
        column.addSpacing(22)
        column.addWidget(heading("Recent"))
        column.addWidget(self._none_yet)
        column.addWidget(self.recent, 6)
        column.addWidget(hint(f"Version {version()} · F1 lists the keys"))
        self.setLayout(row(None, middle, None))

    def showEvent(self, event: QShowEvent) -> None:
        self.list_recent()

    def list_recent(self) -> None:
        self.recent.clear()
        for source in recent_sources():
            if is_live(source):
                texts, sign = [source, ""], "video-outline"
            else:
                texts = [Path(source).name, str(Path(source).parent)]
                sign = "vector-polyline" if source.endswith(SUFFIX) else "filmstrip"
            item = QTreeWidgetItem(self.recent, texts)
            item.setIcon(0, icon(sign, theme().muted))
            item.setData(0, Qt.ItemDataRole.UserRole, source)
            item.setForeground(1, self.palette().placeholderText())
        self._none_yet.setVisible(not self.recent.topLevelItemCount())

    def _choose(self, item: QTreeWidgetItem) -> None:
        self.source_chosen.emit(item.data(0, Qt.ItemDataRole.UserRole))
