"""Slow jobs on a thread, behind a dialog, so that the window goes on drawing."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication, QLabel, QProgressDialog, QWidget

from evtrack.gui.dialogs import show_error

POLL_MS = 15
SHOW_AFTER_POLLS = 25
MAX_BLOCKED_S = 0.1
READING = "Looking at the events. The first time takes longest…"

Outcome = TypeVar("Outcome")


class Cancelled(BaseException):
    """Not an Exception, so that no reader takes it for damage."""


class Wait(QProgressDialog):
    """While one is on show, another thread has the session, and the window must leave it alone."""

    @staticmethod
    def is_on_show() -> bool:
        return isinstance(QApplication.activeModalWidget(), Wait)


def patiently(widget: QWidget, command: Callable[[], Outcome], title: str = READING) -> Outcome:
    """Run a session's command that mostly takes milliseconds, but seconds if a kernel has to compile."""
    with ThreadPoolExecutor(1, "evtrack command") as pool:
        running = pool.submit(command)
        if wait([running], MAX_BLOCKED_S).not_done:
            dialog = Wait(title, "", 0, 0, widget.window())
            dialog.setCancelButton(None)
            dialog.setWindowTitle("evtrack")
            dialog.setModal(True)
            dialog.show()
            while wait([running], POLL_MS / 1000).not_done:
                QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            dialog.hide()
            dialog.deleteLater()
        return running.result()


class Task(QProgressDialog):
    """A job that can be cancelled, such as opening or exporting."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        job: Callable[[Callable[[float], None]], Any],
        done: Callable[[Any], object],
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """`job` gets a function to report its progress to. The other two are called on the Qt thread."""
        super().__init__("", "Cancel", 0, 0, parent)
        self.reset()  # Or Qt's own timer would show it.
        self.setLabel(QLabel(title, textFormat=Qt.TextFormat.PlainText))
        self.setWindowTitle("evtrack")
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self.setAutoReset(False)
        self._done, self._failed = done, failed or (lambda error: show_error(parent, error))
        self._share: float | None = None
        self._outcome: Any = None
        self._polls, self._cancelled = 0, False
        self.canceled.connect(self._note_cancel)
        self._thread = threading.Thread(target=self._run, args=(job,), name="evtrack task", daemon=True)
        self._thread.start()
        self._timer = QTimer(self, interval=POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()

    @property
    def is_running(self) -> bool:
        return self._timer.isActive()

    def abandon(self) -> None:
        """Cancel, and wait for the job to end."""
        self._cancelled = True
        self._thread.join()
        self._poll()

    def _note_cancel(self) -> None:
        self._cancelled = True

    def _report(self, share: float) -> None:
        if self._cancelled:
            raise Cancelled
        self._share = share

    def _run(self, job: Callable[[Callable[[float], None]], Any]) -> None:
        try:
            self._outcome = job(self._report)
        except (Exception, Cancelled) as error:
            self._outcome = error

    def _poll(self) -> None:
        if not self.is_running:
            return
        if self._thread.is_alive():
            self._polls += 1
            if self._polls == SHOW_AFTER_POLLS and not self._cancelled:
                self.show()
            if self._share is not None and self.isVisible():
                self.setMaximum(1000)
                self.setValue(min(999, round(1000 * self._share)))
            return
        self._timer.stop()
        self.hide()
        self.deleteLater()
        outcome, self._outcome = self._outcome, None
        if self._cancelled:
            # A session that opened too late holds threads and perhaps a camera.
            getattr(outcome, "close", lambda: None)()
        elif isinstance(outcome, Exception):
            self._failed(outcome)
        else:
            self._done(outcome)
