"""The window's redraw rate and longest stall, while it tracks 1280×720 at 5 million events a second."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import first_ring_box, one_lap, write_laps
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from evtrack.gui.main_window import MainWindow
from evtrack.settings import ByDuration, ModelChoice

SECONDS = 15


def measure(application: QApplication, path: Path, model: ModelChoice) -> None:
    window = MainWindow("cpu")
    window.resize(1366, 740)
    window.show()
    window.documents.open(str(path))
    while not (window.session and window.session.models.device_name):
        application.processEvents()
        time.sleep(0.005)
    session, beats_s, pictures = window.session, [], set()
    session.models.get(model)
    session.change_settings(windowing=ByDuration(10_000, 10_000), model=model)
    session.place_box(first_ring_box(1280, 720))
    heart = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)

    def beat() -> None:
        beats_s.append(time.perf_counter())
        pictures.add(window.view.scene and window.view.scene.view.t_start_us)

    heart.timeout.connect(beat)
    heart.start()
    redraws = window.view.redraws
    QTimer.singleShot(1000 * SECONDS, lambda: application.exit(0))
    application.exec()
    table = session.target.table()
    print(
        f"{model.name}: {(window.view.redraws - redraws) / SECONDS:.0f} redraws/s, of "
        f"{len(pictures) / SECONDS:.0f} different windows/s; "
        f"longest stall {1000 * np.diff(beats_s).max():.0f} ms; {len(table) / SECONDS:.0f} steps/s, "
        f"{np.mean(table['state'] == 0):.0%} tracking",
        flush=True,
    )
    heart.stop()
    window.shut_down()
    window.hide()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = scratch
        recording = write_laps(Path(scratch) / "laps.aedat4", one_lap(1280, 720, 5_000_000), 15, 1280, 720)
        qt = QApplication(sys.argv)
        qt.setStyle("Fusion")
        measure(qt, recording, ModelChoice("mambaevt"))
        measure(qt, recording, ModelChoice("sttrack"))
