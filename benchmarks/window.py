"""The window's redraw rate, longest stall and idle load. Give one of: one, ten, idle, first-run."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer

if TYPE_CHECKING:
    from evtrack.gui.main_window import MainWindow
    from evtrack.session.replay_session import ReplaySession

SECONDS, TARGETS, ROWS = 10, 10, 1_000_000
DEMO_MOTH = 71, 70


def run_until(is_done: Callable[[], object]) -> str:
    """Run the window. Returns its longest stall, also by the process's CPU time, which a busy machine alters less."""
    loop, beats_s = QEventLoop(), [(time.perf_counter(), time.process_time())]

    def beat() -> None:
        beats_s.append((time.perf_counter(), time.process_time()))
        if is_done():
            loop.quit()

    heart = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    heart.timeout.connect(beat)
    heart.start()
    loop.exec()
    heart.stop()
    stalls_ms = 1000 * np.diff(beats_s, axis=0)
    return f"longest stall {stalls_ms[:, 0].max():.0f} ms ({stalls_ms.min(1).max():.0f} ms of CPU time)"


def opened(window: "MainWindow", path: Path) -> "ReplaySession":
    from evtrack.session.replay_session import ReplaySession

    window.documents.close()
    window.documents.open(str(path))
    run_until(lambda: window.session and window.session.models.device_name)
    assert isinstance(window.session, ReplaySession)
    return window.session


def watch(window: "MainWindow", title: str) -> None:
    """Print the redraw rate over SECONDS of playback, or as much of that as the recording has."""
    session, redraws, began_s, busy_s = window.session, window.view.redraws, time.perf_counter(), time.thread_time()
    assert session is not None
    stall = run_until(lambda: time.perf_counter() - began_s > SECONDS or not session.playing)
    redraws, boxes = window.view.redraws - redraws, sum(bool(row and row.box) for row in session.results_shown())
    print(
        f"{title}: {redraws / (time.perf_counter() - began_s):.0f} redraws/s, each "
        f"{1000 * (time.thread_time() - busy_s) / redraws:.1f} ms of the window's thread; "
        f"{stall}; {boxes} boxes at the end",
        flush=True,
    )


def one_target(window: "MainWindow", folder: Path) -> None:
    """Tracking at 1280×720 and 5 million events a second."""
    from common import first_ring_box, one_lap, write_laps

    from evtrack.settings import ByDuration, ModelChoice

    path = write_laps(folder / "laps.aedat4", one_lap(1280, 720, 5_000_000), 6, 1280, 720)
    for model in (ModelChoice("mambaevt"), ModelChoice("sttrack")):
        session = opened(window, path)
        session.models.get(model)
        session.change_settings(windowing=ByDuration(10_000, 10_000), model=model)
        session.place_box(first_ring_box(1280, 720))
        watch(window, f"{model.name}")


def ten_rings(folder: Path, laps: int) -> Path:
    """They follow one another round a circle, on 1280×720."""
    from common import one_lap, write_laps

    from evtrack.evaluation.rings import LAP_US
    from evtrack.events import join_events

    rings = [one_lap(1280, 720, 60_000) for _ in range(TARGETS)]
    for index, ring in enumerate(rings):
        ring["t_us"] = (ring["t_us"] - index * LAP_US // TARGETS) % LAP_US
    lap = join_events(rings)
    return write_laps(folder / "rings.aedat4", lap[lap["t_us"].argsort(kind="stable")], laps, 1280, 720)


def ten_targets(window: "MainWindow", folder: Path) -> None:
    """While they are tracked, and then played back with each tab on show."""
    from common import first_ring_box, ring_centres

    from evtrack.evaluation.rings import LAP_US
    from evtrack.settings import ByDuration

    session, box = opened(window, ten_rings(folder, 2)), first_ring_box(1280, 720)
    session.change_settings(windowing=ByDuration(10_000, 10_000))
    for centre in ring_centres(np.arange(TARGETS) * LAP_US // TARGETS, 1280, 720):
        session.place_box(box.shifted(complex(centre) - box.position), new_target=True)
    # The playhead waits for the tracker, which has yet to start.
    run_until(lambda: len(session.target.table()) > 5)
    watch(window, "while tracking")
    run_until(lambda: session.progress is None)
    for tab in range(3):
        window.tabs.setCurrentIndex(tab)
        session.seek(0)
        session.playing, session.speed = True, 1.0
        watch(window, f"playback, {window.tabs.tabText(tab)} tab")


def idle(window: "MainWindow", folder: Path) -> None:
    """A session of a million rows, untouched, with each tab on show."""
    from common import ring_centres

    from evtrack.boxes import Box
    from evtrack.evaluation.rings import LAP_US
    from evtrack.ingest.opening import open_recording
    from evtrack.results import ROW_DTYPE
    from evtrack.session.building import state_from_runs
    from evtrack.session.document import write_session
    from evtrack.session.runs import Keyframe
    from evtrack.session.state import SessionState
    from evtrack.settings import ByDuration, Settings

    runs, settings = [], Settings(ByDuration(10_000, 100))
    for index in range(TARGETS):
        table = np.zeros(ROWS // TARGETS, ROW_DTYPE)
        table["t_start_us"] = 100 * np.arange(len(table))
        table["t_us"], table["score"] = table["t_start_us"] + 10_000, 0.8
        centres = ring_centres(table["t_start_us"] + index * LAP_US // TARGETS, 1280, 720)
        table["box"] = np.column_stack([centres.real - 32, centres.imag - 32, np.full((len(table), 2), 64)])
        runs.append((f"ring {index}", Keyframe(0, Box(*table["box"][0].tolist()), settings, ""), table))
    with open_recording(ten_rings(folder, 5)) as recording:
        write_session(folder / "long.evtrack", recording, state_from_runs(SessionState(), runs))
    opened(window, folder / "long.evtrack")
    for tab in range(3):
        window.tabs.setCurrentIndex(tab)
        settled_s = time.perf_counter() + 5
        stall = run_until(lambda settled_s=settled_s: time.perf_counter() > settled_s)  # type: ignore[misc]
        loop, began_s, busy_s = QEventLoop(), time.perf_counter(), time.process_time()
        QTimer.singleShot(1000 * SECONDS, loop.quit)
        loop.exec()
        load = (time.process_time() - busy_s) / (time.perf_counter() - began_s)
        print(f"{window.tabs.tabText(tab)} tab: {load:.1%} of a core; on showing it, {stall}", flush=True)


def first_run(window: "MainWindow", folder: Path) -> None:
    """With no kernel compiled: open the demo, click the moth as soon as it shows, and wait for its track."""
    from evtrack.recordings import DEMO

    def stage(title: str, is_done: Callable[[], object]) -> None:
        stall = run_until(is_done)
        print(f"{title} after {time.perf_counter() - began_s:.1f} s; {stall}", flush=True)

    began_s = time.perf_counter()
    window.documents.open(str(DEMO))
    stage("first picture", lambda: window.view.scene)
    session = window.session
    assert session is not None
    QTimer.singleShot(500, lambda: window.view.object_clicked.emit(DEMO_MOTH, False))
    stage("box", lambda: session.target.segments)
    session.seek(2_000_000)
    stage("another picture", lambda: session.view and session.view.t_start_us > 1_000_000)
    stage("tenth row", lambda: len(session.target.table()) >= 10)
    window.tabs.setCurrentWidget(window.tabs.plots)
    stage("plots", lambda: window.tabs.plots.motion.curves)


def main(name: str) -> None:
    measure = {"one": one_target, "ten": ten_targets, "idle": idle, "first-run": first_run}[name]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = scratch
        # Numba reads this when it is imported, which is why evtrack is imported only from here on.
        if measure is first_run:
            os.environ["NUMBA_CACHE_DIR"] = scratch
        from evtrack.pipeline.precompiling import precompiling

        with precompiling():
            from evtrack.gui.application import start_application
            from evtrack.gui.main_window import MainWindow

            start_application()
            window = MainWindow("cpu")
            window.notices.post = lambda text, *more, **named: print(text)  # type: ignore[method-assign]
            window.resize(1366, 740)
            window.show()
            measure(window, Path(scratch))
            window.shut_down()


if __name__ == "__main__":
    main(sys.argv[1])
