"""The window's commands as Qt actions, each with the condition under which it is available."""

from collections.abc import Callable
from typing import Any, TypeAlias

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from evtrack.gui.dialogs import reporting
from evtrack.gui.documents import Documents
from evtrack.gui.themes import set_icon, theme
from evtrack.session.base import Session

OnSession: TypeAlias = Callable[[Any], object]


def is_open(session: Session[Any] | None) -> bool:
    return session is not None


def always(session: Session[Any] | None) -> bool:
    return True


class Actions(QObject):
    performed = Signal()

    def __init__(self, window: QWidget, documents: Documents) -> None:
        super().__init__(window)
        self.by_name: dict[str, QAction] = {}
        """A name is the title without the mnemonic and the dots."""
        self._window, self._documents, self._theme = window, documents, theme()
        self._conditions: list[tuple[QAction, OnSession, OnSession | None]] = []

    def add(
        self,
        menu: QMenu,
        title: str,
        keys: str,
        icon: str,
        act: OnSession,
        when: OnSession = is_open,
        is_on: OnSession | None = None,
    ) -> QAction:
        """`act`, `when` and `is_on` get the session. `keys` are separated by spaces."""
        action = self._register(menu.addAction(title), icon, when, is_on)
        action.setShortcuts([QKeySequence(key) for key in keys.split()])
        action.setCheckable(is_on is not None)
        self.describe(action, action.objectName())
        action.triggered.connect(lambda: self.perform(act, when))
        return action

    def add_menu(self, menu: QMenu, title: str, icon: str, when: OnSession = is_open) -> QMenu:
        submenu = menu.addMenu(title)
        self._register(submenu.menuAction(), icon, when, None)
        return submenu

    def perform(self, act: OnSession, when: OnSession = is_open) -> None:
        with reporting(self._window):
            if when(self._documents.session):
                act(self._documents.session)
        self.performed.emit()

    def describe(self, action: QAction, text: str) -> None:
        """Set the tool tip, which ends in the key."""
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(f"{text} ({keys})" if keys else text)

    def show_session(self, session: Session[Any] | None) -> None:
        if theme() is not self._theme:
            self._theme = theme()
            for action in self.by_name.values():
                if name := action.property("icon_name"):
                    set_icon(action, name)
        for action, when, is_on in self._conditions:
            is_available = bool(when(session))
            action.setEnabled(is_available)
            if is_on:
                action.setChecked(is_available and bool(is_on(session)))

    def _register(self, action: QAction, icon: str, when: OnSession, is_on: OnSession | None) -> QAction:
        action.setObjectName(action.text().replace("&", "").rstrip("…"))
        if icon:
            set_icon(action, icon)
        self.by_name[action.objectName()] = action
        self._conditions.append((action, when, is_on))
        return action
