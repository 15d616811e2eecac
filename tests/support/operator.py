"""Works the window with mouse and keys."""

import time

from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QLineEdit, QMenu, QMessageBox, QToolButton

from evtrack.gui.main_window import MainWindow
from evtrack.gui.scene import gather
from evtrack.gui.tasks import Task
from support.data import PATIENCE_S

LEFT = Qt.MouseButton.LeftButton
PLAIN, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier


class Operator:
    def __init__(self, qtbot):
        self._qtbot, self._answers, self._is_confirming = qtbot, [], False
        self._timer = QTimer(interval=10)
        self._timer.timeout.connect(self._answer_dialog)
        self._timer.start()
        self.window, self._windows = None, []
        self.start()

    @property
    def session(self):
        return self.window.session

    def start(self):
        self.window = MainWindow("cpu")
        self._windows.append(self.window)
        self.window.show()
        self._qtbot.waitExposed(self.window)

    def leave(self):
        self._timer.stop()
        self.window.shut_down()
        # Now, or Python's collector would destroy them in the middle of a later test, on whichever thread runs it.
        for window in self._windows:
            window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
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
                and scene == gather(session, scene.view, scene)
            )

        self.wait(lambda: self._safely(is_quiet))
        self.window.refresh_controls()

    def will_answer(self, *answers):
        """For the next dialogs: a path, a text, or a button's title."""
        self._answers += map(str, answers)

    def errors(self):
        """The texts of the errors and warnings on show."""
        return [message.text for message in self.window.notices.messages if message.kind != "notice"]

    def notices(self):
        return [message.text for message in self.window.notices.messages if message.kind == "notice"]

    def dismiss_error(self):
        self.wait(self.errors)
        (message,) = [message for message in self.window.notices.messages if message.kind != "notice"]
        QTest.mouseClick(message.findChild(QToolButton), LEFT)
        return message.text

    def take_remedy(self, title):
        """Wait for a message with this button, and click it."""

        def buttons():
            return [one.remedy for one in self.window.notices.messages if one.remedy and one.remedy.text() == title]

        self.wait(buttons)
        QTest.mouseClick(buttons()[0], LEFT)
        QApplication.processEvents()

    def press(self, keys):
        self.window.activateWindow()
        self._qtbot.waitActive(self.window)
        self.wait(self.window.isActiveWindow)
        self.window.refresh_controls()
        QTest.keySequence(self.window, QKeySequence(keys))

    def type_into(self, field, text):
        QTest.mouseClick(field, LEFT)
        field.selectAll()
        QTest.keyClicks(field, text + "\r")

    def go_to(self, time):
        """Type the time."""
        self.press("G")
        QTest.keyClicks(self.window.focusWidget(), time + "\r")
        self.settle()

    def click_button(self, name):
        """The tool button of the command with this name."""
        action, buttons = self.window.commands.by_name[name], self.window.findChildren(QToolButton)
        QTest.mouseClick(next(one for one in buttons if one.defaultAction() is action and one.isVisible()), LEFT)

    def pick(self, *titles):
        """Click through the menus. Without a menu open, the first title is on the menu bar."""
        self.window.refresh_controls()
        for title in titles:
            menu = QApplication.activePopupWidget() or self.window.menuBar()
            action = next(one for one in menu.actions() if one.text().replace("&", "").rstrip("…") == title)
            assert action.isEnabled(), title
            QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(action).center())
            if isinstance(submenu := action.menu(), QMenu):
                self.wait(lambda submenu=submenu: QApplication.activePopupWidget() is submenu)

    def show_tab(self, bar, title):
        index = next(index for index in range(bar.count()) if bar.tabText(index) == title)
        QTest.mouseClick(bar, LEFT, pos=bar.tabRect(index).center())

    def click_line(self, names, index):
        QTest.mouseClick(names.viewport(), LEFT, pos=names.visualItemRect(names.topLevelItem(index)).center())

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
        return self.window.view.viewport.to_screen((x, y)).toPoint()

    def click(self, x, y, modifier=PLAIN):
        QTest.mouseClick(self.window.view, LEFT, modifier, self.point(x, y))

    def drag(self, start, end, button=LEFT, modifier=PLAIN, release=True):
        view = self.window.view
        QTest.mousePress(view, button, modifier, self.point(*start))
        target = self.point(*end)
        QTest.mouseMove(view, target)
        if release:
            QTest.mouseRelease(view, button, modifier, target)

    def draw(self, box):
        self.drag(box[:2], (box.x + box.w, box.y + box.h), modifier=SHIFT)

    def click_timeline(self, t_us):
        QTest.mouseClick(self.window.timeline, LEFT, pos=QPoint(round(self.window.timeline.x_of(t_us)), 30))
        self.settle()

    def select_span(self, start_us, end_us):
        timeline = self.window.timeline
        start, end = (QPoint(round(timeline.x_of(t_us)), 30) for t_us in (start_us, end_us))
        QTest.mousePress(timeline, LEFT, SHIFT, start)
        QTest.mouseMove(timeline, end)
        QTest.mouseRelease(timeline, LEFT, SHIFT, end)

    def lane_colours(self, target, t_us):
        """From top to bottom."""
        timeline = self.window.timeline
        image, area = timeline.grab().toImage(), timeline.lane_areas[target].toRect()
        return [image.pixelColor(round(timeline.x_of(t_us)), y).getRgb()[:3] for y in range(area.top(), area.bottom())]

    def scroll(self, widget, position, notches):
        none = Qt.MouseButton.NoButton, PLAIN, Qt.ScrollPhase.NoScrollPhase, False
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
