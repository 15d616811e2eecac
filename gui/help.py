"""The Help dialog: the version, the mouse's gestures, and the keys as the menus have them."""

from html import escape
from importlib import metadata

from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QFrame, QLabel, QMainWindow, QMenu, QTextBrowser, QVBoxLayout

from evtrack.gui.themes import application_icon, theme
from evtrack.gui.widgets import heading, label, row

Section = tuple[str, list[tuple[str, str]]]
"""A title, and pairs of what to do and what that does."""

GESTURES: list[Section] = [
    (
        "Mouse on the picture",
        [
            ("Click an object", "Track it as a new target"),
            ("Shift+click", "Give it to the selected target"),
            ("Click a box", "Select its target"),
            ("Drag", "Draw the selected target's box"),
            ("Drag a handle", "Resize the box"),
            ("Wheel, right drag", "Zoom, pan"),
        ],
    ),
    ("Mouse on the timeline", [("Drag", "Seek"), ("Shift+drag", "Select a span"), ("Wheel", "Zoom")]),
]
COLUMNS = 3


def version() -> str:
    return metadata.version("evtrack")


def menu_keys(menu: QMenu) -> list[tuple[str, str]]:
    """Each shortcut in the menu and its submenus, with its command's title."""
    keys = []
    for action in menu.actions():
        if isinstance(submenu := action.menu(), QMenu):
            keys += menu_keys(submenu)
        elif not action.shortcut().isEmpty():
            keys.append((action.shortcut().toString(QKeySequence.SequenceFormat.NativeText), action.objectName()))
    return keys


class HelpDialog(QDialog):
    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self.setWindowTitle("evtrack help")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menus = [menu for action in window.menuBar().actions() if isinstance(menu := action.menu(), QMenu)]
        sections = [*GESTURES, *((menu.title().replace("&", ""), menu_keys(menu)) for menu in menus)]
        self.page = QTextBrowser()
        self.page.setFrameShape(QFrame.Shape.NoFrame)
        self.page.viewport().setAutoFillBackground(False)
        self.page.setHtml(_in_columns([section for section in sections if section[1]]))
        logo = QLabel()
        logo.setPixmap(application_icon().pixmap(32))
        self.title = heading(f"evtrack {version()}")
        column = QVBoxLayout(self)
        column.setContentsMargins(18, 14, 12, 8)
        column.addLayout(row(logo, self.title, label(f"Qt {qVersion()} · Apache-2.0", "quiet"), None, spacing_px=10))
        column.addWidget(self.page)
        self.resize(1080, 640)


def _in_columns(sections: list[Section]) -> str:
    """HTML, with about as many lines in each column."""
    columns, lines_before = [""] * COLUMNS, 0
    total = sum(len(pairs) for _, pairs in sections)
    key_style = f"color: {theme().link}; padding-right: 12px"
    for title, pairs in sections:
        lines = "".join(
            f'<tr><td style="{key_style}">{escape(keys)}</td><td>{escape(does)}</td></tr>' for keys, does in pairs
        )
        index = COLUMNS * (2 * lines_before + len(pairs)) // (2 * total)
        columns[index] += f'<tr><th colspan="2" align="left" style="padding: 10px 0 3px 0">{title}</th></tr>{lines}'
        lines_before += len(pairs)
    cells = "".join(f'<td><table cellspacing="1">{column}</table></td>' for column in columns)
    return f'<table width="100%"><tr>{cells}</tr></table>'
