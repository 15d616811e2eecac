"""Messages that float over the picture: notices, which fade, and warnings and errors, which stay until closed."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from PySide6.QtCore import QEvent, QObject, QPoint, QPropertyAnimation, Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QGraphicsOpacityEffect, QLabel, QPushButton, QWidget

from evtrack.gui.themes import icon, set_icon, theme
from evtrack.gui.widgets import label, row, tool_button, with_role

Kind: TypeAlias = Literal["notice", "warning", "failure"]
Remedy: TypeAlias = tuple[str, Callable[[], object]]
"""A button's title, and what it does."""

SHOWN_MS, SHOWN_MS_PER_LETTER, FADE_MS = 2500, 35, 500
MAX_NOTICES, MAX_LASTING = 2, 3
MAX_WIDTH_PX, GAP_PX = 620, 6
MAX_LETTERS = 600


class Message(QFrame):
    def __init__(self, parent: QWidget, text: str, kind: Kind, remedy: Remedy | None) -> None:
        super().__init__(parent)
        self.text, self.kind = text, kind
        self.is_lasting = kind != "notice" or remedy is not None
        self.remedy: QPushButton | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        name, colour = {
            "notice": ("information-outline", theme().accent),
            "warning": ("alert", theme().warning),
            "failure": ("alert-circle", theme().danger),
        }[kind]
        sign = QLabel()
        sign.setPixmap(icon(name, colour).pixmap(20))
        self._words = label(text if len(text) <= MAX_LETTERS else f"{text[:MAX_LETTERS]}…")
        line = row(sign, spacing_px=8)
        line.addWidget(self._words, 1)
        line.setContentsMargins(10, 6, 6 if self.is_lasting else 12, 6)
        with_role(self, kind).setLayout(line)
        if remedy:
            self.remedy = QPushButton(remedy[0])
            self.remedy.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.remedy.clicked.connect(self.close)
            # Later, because the remedy may open a dialog, during which this message is deleted.
            self.remedy.clicked.connect(lambda: QTimer.singleShot(0, parent, remedy[1]))
            line.addWidget(self.remedy)
        if self.is_lasting:
            self._words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            dismiss = QAction("Close (Esc)", self)
            set_icon(dismiss, "close")
            dismiss.triggered.connect(self.close)
            line.addWidget(tool_button(dismiss, icon_px=16))
        else:
            # An object beneath a notice can still be clicked.
            self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            QTimer.singleShot(SHOWN_MS + SHOWN_MS_PER_LETTER * len(self._words.text()), self, self._fade)

    def fit(self, max_width_px: int) -> None:
        """One line if that fits."""
        self._words.setWordWrap(False)
        width_px = min(self.sizeHint().width(), max_width_px)
        self._words.setWordWrap(width_px == max_width_px)
        self.resize(width_px, self.heightForWidth(width_px) if self._words.wordWrap() else self.sizeHint().height())

    def _fade(self) -> None:
        self.setGraphicsEffect(effect := QGraphicsOpacityEffect(self, opacity=1))
        fading = QPropertyAnimation(effect, b"opacity", self)
        fading.setDuration(FADE_MS)
        fading.setEndValue(0.0)
        fading.finished.connect(self.close)
        fading.start()


class Notices(QObject):
    """Stacks the messages at the top of a widget. They are in no layout, so they never resize anything."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = self._anchor = window

    @property
    def messages(self) -> list[Message]:
        """The oldest first."""
        return [message for message in self._window.findChildren(Message) if not message.isHidden()]

    def float_over(self, anchor: QWidget) -> None:
        self._anchor = anchor
        anchor.installEventFilter(self)
        self._stack()

    def post(self, text: str, kind: Kind = "notice", remedy: Remedy | None = None) -> None:
        """It replaces one with the same text. With a remedy even a notice stays."""
        new = Message(self._window, text, kind, remedy)
        for message in self.messages:
            if message.text == text:
                message.close()
        alike = [message for message in self.messages if message.is_lasting == new.is_lasting]
        for message in alike[: max(0, len(alike) + 1 - (MAX_LASTING if new.is_lasting else MAX_NOTICES))]:
            message.close()
        new.installEventFilter(self)
        new.show()
        self._stack()

    def dismiss(self) -> bool:
        """Close the newest lasting message. Returns whether there was one."""
        lasting = [message for message in self.messages if message.is_lasting]
        return bool(lasting) and lasting[-1].close()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kinds = (QEvent.Type.Resize, QEvent.Type.Move) if watched is self._anchor else (QEvent.Type.HideToParent,)
        if event.type() in kinds:
            self._stack()
        return False

    def _stack(self) -> None:
        top = self._anchor.mapTo(self._window, QPoint(self._anchor.width() // 2, 2 * GAP_PX))
        for message in sorted(self.messages, key=lambda message: not message.is_lasting):
            message.fit(min(MAX_WIDTH_PX, self._anchor.width() - 4 * GAP_PX))
            message.move(top - QPoint(message.width() // 2, 0))
            top += QPoint(0, message.height() + GAP_PX)
