"""Start the window."""

import gc
import signal
import sys
import warnings

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from evtrack.boxes import Box
from evtrack.gui.dialogs import reporting, show_error
from evtrack.gui.main_window import MainWindow
from evtrack.gui.themes import application_icon, saved_theme, use_theme
from evtrack.ingest.options import ReadOptions
from evtrack.quantities import parse_windowing
from evtrack.session.replay_session import ReplaySession

INTERRUPTED = 130
# A redraw lets go of the interpreter's lock about ten times. With Python's own 5 ms, each would wait that long for a
# thread that imports or compiles.
SWITCH_INTERVAL_S = 0.001


def start_application() -> QApplication:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # The modules are there to stay, and looking through them for garbage would stall the window.
    gc.freeze()
    application = QApplication(["evtrack"])
    application.setStyle("Fusion")
    application.setWindowIcon(application_icon())
    application.styleHints().colorSchemeChanged.connect(lambda _: use_theme(saved_theme()))
    return application


def run_window(source: str | None, options: ReadOptions, device: str, first_box: tuple[Box, str] | None = None) -> int:
    """Returns the exit status. `first_box` is a box and a window length to start tracking with."""
    application = start_application()
    window = MainWindow(device)
    warnings.showwarning = lambda message, *place, **more: window.warnings.append(UserWarning(str(message)))
    sys.excepthook = lambda kind, error, trace: show_error(window, error)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit(INTERRUPTED))

    def start_tracking(session: ReplaySession) -> None:
        if first_box:
            with reporting(window):
                session.start_as_example(first_box[0], parse_windowing(first_box[1]))

    def begin() -> None:
        if not window.documents.offer_recovery() and source:
            window.documents.open(source, options, start_tracking)

    window.show()
    QTimer.singleShot(0, window, begin)
    status = application.exec()
    # After a signal nobody was asked about unsaved work, so it stays for the next start.
    window.shut_down(keep_autosave=True)
    return status
