"""What the window remembers from one start to the next."""

from PySide6.QtCore import QSettings

MAX_RECENT = 10


def preferences() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "evtrack", "window")


def recent_sources() -> list[str]:
    """The latest first."""
    stored = preferences().value("recent", [], list)
    return [str(source) for source in stored] if isinstance(stored, list) else []


def remember_source(source: str) -> None:
    preferences().setValue("recent", [source, *(other for other in recent_sources() if other != source)][:MAX_RECENT])
