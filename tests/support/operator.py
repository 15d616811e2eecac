"""Works the window with mouse and keys."""

import time

from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QLineEdit, QMessageBox

from evtrack.gui.main_window import MainWindow
from evtrack.gui.tasks import Task
from support.data import PATIENCE_S

LEFT = Qt.MouseButton.LeftButton


class Operator:
    def __init__(self, qtbot):
        self._qtbot, self._answers, self._is_confirming = qtbot, [], False
        self._timer = QTimer(interval=10)
        self._timer.timeout.connect(self._answer_dialog)
        self._timer.start()
        self.window = None
        self.start()

    @property
    def session(self):
        return self.window.session

    def start(self):
        self.window = MainWindow("cpu")
        self.window.show()
        self._qtbot.waitExposed(self.window)

    def leave(self):
        self._timer.stop()
        self.window.shut_down()
        self.window.hide()
        self.window.deleteLater()
        assert not self._answers, "a dialog was expected, but never came"

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, f"it never happened; errors: {self.errors()}"
            QApplication.processEvents()
            time.sleep(0.005)

    def settle(self):
        """Until nothing loads or tracks, and the picture is the playhead's."""

        def is_quiet():
            session, scene = self.session, self.window.view.scene
            busy = (
                any(task.is_running for task in self.window.findChildren(Task))
                or getattr(session, "progress", None) is not None
            )
            return (
                not busy
                and scene
                and not session.playing
                and scene.view.request == session.wanted_view()
                and scene.results == session.results_shown()
            )

        self.wait(lambda: self._safely(is_quiet))
        self.window.refresh_controls()

    def will_answer(self, *answers):
        """For the next dialogs: a path, a text, or a button's title."""
        self._answers += map(str, answers)

    def errors(self):
        return [box.text() for box in self.window.findChildren(QMessageBox) if box.isVisible()]

    def dismiss_error(self):
        self.wait(self.errors)
        (text,) = self.errors()
        for box in self.window.findChildren(QMessageBox):
            box.accept()
        return text

    def press(self, keys):
        self.window.activateWindow()
        self._qtbot.waitActive(self.window)
        self.wait(self.window.isActiveWindow)
        self.window.refresh_controls()
        QTest.keySequence(self.window.view, QKeySequence(keys))

    def open(self, path):
        before = self.session
        self.will_answer(path)
        self.press("Ctrl+O")
        self.wait(lambda: self.session is not before)
        self.settle()

    def choose(self, chooser, text):
        self.window.refresh_controls()
        if chooser.isEditable():
            chooser.lineEdit().selectAll()
            QTest.keyClicks(chooser, text + "\r")
        else:
            chooser.setCurrentText(text)
            chooser.activated.emit(chooser.currentIndex())

    def point(self, x, y):
        return self.window.view.to_screen((x, y)).toPoint()

    def drag(self, start, end, button=LEFT, modifier=Qt.KeyboardModifier.NoModifier, release=True):
        view = self.window.view
        QTest.mousePress(view, button, modifier, self.point(*start))
        target = self.point(*end)
        QTest.mouseMove(view, target)
        if release:
            QTest.mouseRelease(view, button, modifier, target)

    def draw(self, box):
        self.drag(box[:2], (box.x + box.w, box.y + box.h), modifier=Qt.KeyboardModifier.ShiftModifier)

    def click_timeline(self, t_us):
        QTest.mouseClick(self.window.timeline, LEFT, pos=QPoint(round(self.window.timeline.x_of(t_us)), 30))
        self.settle()

    def scroll(self, widget, position, notches):
        none = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
        QApplication.sendEvent(
            widget, QWheelEvent(QPointF(position), QPointF(), QPoint(), QPoint(0, 120 * notches), *none)
        )

    def colour_at(self, x, y):
        return self.window.view.grab().toImage().pixelColor(self.point(x, y)).getRgb()[:3]

    def _safely(self, condition):
        return self.session is not None and condition()

    def _answer_dialog(self):
        dialog = QApplication.activeModalWidget()
        if self._is_confirming or not self._answers or not isinstance(dialog, QFileDialog | QInputDialog | QMessageBox):
            return
        answer = self._answers.pop(0)
        if isinstance(dialog, QMessageBox):
            return QTest.mouseClick(
                next(button for button in dialog.buttons() if button.text().replace("&", "") == answer), LEFT
            )
        if isinstance(dialog, QFileDialog):
            dialog.findChild(QLineEdit, "fileNameEdit").setText(answer)
        else:
            dialog.focusWidget().selectAll()
            QTest.keyClicks(dialog.focusWidget(), answer)
        # Later, because accepting may open a question of its own, which this timer must be free to answer.
        self._is_confirming = True
        QTimer.singleShot(0, dialog, lambda: self._confirm(dialog))

    def _confirm(self, dialog):
        self._is_confirming = False
        QTest.keyClick(dialog, Qt.Key.Key_Return)
