"""The light and dark themes: their colours, and the palette, style sheet and icons made from them."""

import gc
from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

import qtawesome
from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from evtrack.gui.preferences import preferences

ASSETS = Path(__file__).with_name("assets")
THEME_NAMES = ("System", "Light", "Dark")


@dataclass(frozen=True)
class Theme:
    panel: str
    field: str
    raised: str
    """Menus and notices."""
    stage: str
    """Round the picture."""
    line: str
    hover: str
    selected: str
    ink: str
    muted: str
    faint: str
    accent: str
    link: str
    warning: str
    danger: str


LIGHT = Theme(
    panel="#f7f8fa", field="#ffffff", raised="#ffffff", stage="#e6e9ee", line="#d8dce3", hover="#e9ecf1",
    selected="#dbe7fd", ink="#1c2330", muted="#5d6675", faint="#aab1bd", accent="#2563eb", link="#1d56d0",
    warning="#d98a00", danger="#d92d20",
)  # fmt: skip
DARK = Theme(
    panel="#1f232b", field="#171a20", raised="#2a2f39", stage="#171a20", line="#343a46", hover="#2c323d",
    selected="#273c63", ink="#e4e7ec", muted="#9aa3b2", faint="#596273", accent="#3b7bf0", link="#7fadff",
    warning="#f5b338", danger="#ff6b5e",
)  # fmt: skip


def theme() -> Theme:
    """The one in use."""
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


def saved_theme() -> str:
    return str(preferences().value("theme", THEME_NAMES[0]))


def use_theme(name: str) -> None:
    """Apply one of THEME_NAMES to the whole application, and remember it."""
    preferences().setValue("theme", name)
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    desktop_is_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    chosen = DARK if name == "Dark" or (name != "Light" and desktop_is_dark) else LIGHT
    sheet = Template((ASSETS / "style.qss").read_text("utf-8")).substitute(asdict(chosen), assets=ASSETS.as_posix())
    if sheet == application.styleSheet():
        return
    # Qt is about to walk through every widget, and crashes if Python collects one meanwhile.
    gc.collect()
    # A widget under a style sheet keeps the palette that it was polished with, so the palette must come first.
    application.setPalette(_palette(chosen))
    application.setStyleSheet(sheet)


def icon(name: str, colour: str | QColor | None = None, **colours: str) -> QIcon:
    """One of the Material Design Icons, by default in the theme's ink. `colours` are qtawesome's, for other states."""
    return qtawesome.icon(f"mdi6.{name}", color=colour or theme().ink, color_disabled=theme().faint, **colours)


def set_icon(action: QObject, name: str) -> None:
    """Its name is kept as the property `icon_name`, so that it can be set again in another theme."""
    action.setProperty("icon_name", name)
    action.setProperty("icon", icon(name))


def application_icon() -> QIcon:
    return QIcon(str(ASSETS / "evtrack.svg"))


def _palette(colours: Theme) -> QPalette:
    palette, roles = QPalette(QColor(colours.panel), QColor(colours.panel)), QPalette.ColorRole
    for role, colour in (
        (roles.Base, colours.field),
        (roles.AlternateBase, colours.panel),
        (roles.Highlight, colours.accent),
        (roles.HighlightedText, "white"),
        (roles.PlaceholderText, colours.muted),
        (roles.Link, colours.link),
    ):
        palette.setColor(role, QColor(colour))
    for role in (roles.Text, roles.WindowText, roles.ButtonText):
        palette.setColor(role, QColor(colours.ink))
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(colours.faint))
    return palette
