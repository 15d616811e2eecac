import pytest
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from support.data import RING_PATH, ring_box, ring_recording
from support.operator import Operator


@pytest.fixture
def operator(qtbot, private_home):
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(private_home))
    QApplication.setStyle("Fusion")
    person = Operator(qtbot)
    yield person
    person.leave()


@pytest.fixture
def opened(operator, tmp_path):
    operator.open(ring_recording(tmp_path))
    operator.choose(operator.window.toolbar.windowing, "10ms")
    operator.settle()
    return operator


@pytest.fixture
def tracked(opened):
    opened.draw(ring_box(RING_PATH[0]))
    opened.settle()
    return opened
