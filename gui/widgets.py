"""Small parts that the panels share. The style sheet knows them by their `role`."""

from typing import TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFormLayout, QFrame, QHBoxLayout, QLabel, QScrollArea, QToolButton, QTreeWidget, QWidget

Widget = TypeVar("Widget", bound=QWidget)

MIN_BAR_PX = 900
"""On a narrow screen, the buttons of a bar shorten their titles rather than widen the window."""


class Lines(QTreeWidget):
    """A flat list with columns. It leaves the keyboard to the picture."""

    def __init__(self, name: str, has_header: bool = False) -> None:
        super().__init__(columnCount=2)
        self.setAccessibleName(name)
        self.setHeaderHidden(not has_header)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setIconSize(QSize(16, 16))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.header().setStretchLastSection(False)


def with_role(widget: Widget, role: str) -> Widget:
    widget.setProperty("role", role)
    return widget


def label(text: str = "", role: str = "") -> QLabel:
    """Its text may quote a file or a name, so it is never taken for markup."""
    return with_role(QLabel(text, textFormat=Qt.TextFormat.PlainText), role)


def heading(text: str) -> QLabel:
    return label(text, "heading")


def hint(text: str = "") -> QLabel:
    """Small, grey, and wrapped."""
    widget = label(text, "hint")
    widget.setWordWrap(True)
    return widget


def form(parent: QWidget | None = None) -> QFormLayout:
    layout = QFormLayout(parent)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    layout.setHorizontalSpacing(12)
    layout.setVerticalSpacing(7)
    return layout


def row(*parts: QWidget | None, spacing_px: int = 2) -> QHBoxLayout:
    """Side by side. None takes the spare width."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing_px)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        else:
            layout.addWidget(part)
    return layout


def tool_button(action: QAction, with_text: bool = False, icon_px: int = 18) -> QToolButton:
    """It never takes the keyboard from the picture. An action with a menu opens it."""
    button = QToolButton()
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.setIconSize(QSize(icon_px, icon_px))
    button.setDefaultAction(action)
    if action.menu():
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    if with_text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def divider() -> QFrame:
    return with_role(QFrame(), "divider")


def scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(panel)
    return area
