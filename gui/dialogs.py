"""Errors, questions and file choosers. Their text may quote a file or a name, so it is always plain text."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox, QWidget

from evtrack.errors import EvtrackError
from evtrack.gui.notices import Notices, Remedy
from evtrack.gui.preferences import preferences
from evtrack.gui.themes import icon, theme


def _message_box(parent: QWidget, sign: QIcon, text: str) -> QMessageBox:
    box = QMessageBox(parent.window(), iconPixmap=sign.pixmap(40))
    box.setWindowTitle("evtrack")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    return box


def show_error(widget: QWidget, error: BaseException, remedy: Remedy | None = None) -> None:
    """Over the picture of the widget's window, until it is closed. It does not block."""
    window = widget.window()
    notices = window.findChild(Notices)
    assert notices is not None
    if isinstance(error, Warning):
        notices.post(str(error), "warning", remedy)
    elif isinstance(error, EvtrackError):
        notices.post(str(error), "failure", remedy)
    else:
        text = f"evtrack has hit a fault of its own ({error!r}). Save your work, and please report it."
        details = "".join(traceback.format_exception(error))
        notices.post(text, "failure", ("Copy the details", lambda: QApplication.clipboard().setText(details)))


@contextmanager
def reporting(parent: QWidget) -> Iterator[None]:
    try:
        yield
    except EvtrackError as error:
        show_error(parent, error)


def ask(parent: QWidget, question: str, accept: str, refuse: str, postpone: str = "Cancel") -> bool | None:
    """None if the operator would rather not say."""
    box = _message_box(parent, icon("help-circle-outline", theme().accent), question)
    roles = QMessageBox.ButtonRole
    yes, no = box.addButton(accept, roles.AcceptRole), box.addButton(refuse, roles.DestructiveRole)
    box.addButton(postpone, roles.RejectRole)
    box.setDefaultButton(yes)
    box.exec()
    box.deleteLater()
    return True if box.clickedButton() is yes else False if box.clickedButton() is no else None


def confirm(parent: QWidget, question: str, accept: str, is_default: bool = True) -> bool:
    """Whether the operator chose `accept` over Cancel. With `is_default`, Return chooses it."""
    box = _message_box(parent, icon("alert", theme().warning), question)
    yes = box.addButton(accept, QMessageBox.ButtonRole.AcceptRole)
    cancel = box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole)
    box.setDefaultButton(yes if is_default else cancel)
    box.exec()
    box.deleteLater()
    return box.clickedButton() is yes


def choose_path(
    parent: QWidget, title: str, kinds: str = "", save_as: Path | None = None, folder: bool = False
) -> Path | None:
    """With `save_as`, the dialog adds that suffix itself, so that it asks before replacing the file really written."""
    dialog = QFileDialog(parent.window(), title, str(save_as or preferences().value("folder", "")), kinds)
    if save_as:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(save_as.suffix)
    else:
        dialog.setFileMode(QFileDialog.FileMode.Directory if folder else QFileDialog.FileMode.ExistingFile)
    accepted = dialog.exec()
    dialog.deleteLater()
    if not accepted:
        return None
    path = Path(dialog.selectedFiles()[0])
    preferences().setValue("folder", str(path.parent))
    return path
