import pytest
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from support.operator import Operator


@pytest.fixture
def operator(qtbot, private_home):
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(private_home))
    QApplication.setStyle("Fusion")
    person = Operator(qtbot)
    yield person
    person.leave()
