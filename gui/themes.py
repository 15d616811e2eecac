"""Light and dark."""

from PySide6.QtGui import QColor, QIcon, QPainter, QPalette
from PySide6.QtWidgets import QApplication, QStyle

from evtrack.gui.dialogs import preferences

THEMES = ("System", "Light", "Dark")


def saved_theme() -> str:
    return str(preferences().value("theme", THEMES[0]))


def apply_theme(name: str) -> None:
    preferences().setValue("theme", name)
    if name not in ("Light", "Dark"):
        # An empty palette overrides nothing, so the desktop's shows through.
        return QApplication.setPalette(QPalette())
    dark = name == "Dark"
    palette = QPalette(QColor("#3a3a3a" if dark else "#efefef"), QColor("#2d2d2d" if dark else "#efefef"))
    palette.setColor(QPalette.ColorRole.Base, QColor("#1e1e1e" if dark else "white"))
    palette.setColor(QPalette.ColorRole.Highlight, QColor(0, 114, 178))
    palette.setColor(QPalette.ColorRole.HighlightedText, QColor("white"))
    palette.setColor(QPalette.ColorRole.PlaceholderText, QColor("grey"))
    for role in (QPalette.ColorRole.Text, QPalette.ColorRole.WindowText, QPalette.ColorRole.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor("grey"))
    QApplication.setPalette(palette)


def themed_icon(shape: QStyle.StandardPixmap) -> QIcon:
    """Qt's own icons are black, whatever the theme."""
    pixmap = QApplication.style().standardIcon(shape).pixmap(48)
    with QPainter(pixmap) as painter:
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
        painter.fillRect(pixmap.rect(), QApplication.palette().buttonText())
    return QIcon(pixmap)
