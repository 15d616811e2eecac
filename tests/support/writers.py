"""Every writer of evtrack on a small input, and the faults that each must survive. These run in a process of their own.

A writer is made from a folder for its inputs. It gives the names it writes, and a function that writes them.
"""

import gc
import shutil
import signal
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from evtrack.errors import OutputError
from evtrack.events import CameraFrame
from evtrack.export.provenance import Provenance
from evtrack.ingest.opening import open_recording
from evtrack.results import Overlay, Result, as_table
from evtrack.settings import ModelChoice
from support.data import FIXTURES, RING_PATH, random_events, ring_box, ring_recording, write_aedat4
from support.datasets import TRUTH, write_sequence

EARLIER = b"an earlier result"
ROWS = [Result(10_000 * n, 10_000 * (n + 1), ring_box(at), 1.0, "tracking") for n, at in enumerate(RING_PATH[:6])]


def conversion(name):
    def make(inputs):
        from evtrack.ingest.convert import convert

        frames = [CameraFrame(5000 * n, np.full((260, 346), n, np.uint8)) for n in range(2)]
        recording = open_recording(
            write_aedat4(inputs / "in.aedat4", random_events(20_000), frames=frames, packet_events=7000)
        )
        return [name], lambda folder: convert(recording, folder / name, None, None)

    return make


def video(name):
    def make(inputs):
        from evtrack.export.tracks import Tracks
        from evtrack.export.video import Film, render_video

        film = Film(open_recording(ring_recording(inputs)), Tracks({"": as_table(ROWS[:3])}, 0, Provenance()))
        return [name], lambda folder: render_video(film, folder / name)

    return make


def maps(inputs):
    from evtrack.export.maps import write_maps

    overlay = Overlay(lambda: np.random.default_rng(0).random((16, 16), np.float32), ROWS[0].box)
    rows = [Result(row.t_start_us, row.t_us, row.box, 1.0, "tracking", response=overlay) for row in ROWS]
    return ["maps.h5"], lambda folder: write_maps(folder / "maps.h5", [("fly", rows)], Provenance())


def track(inputs):
    from evtrack.cli.rows import RowFile

    def write(folder):
        with mock.patch("evtrack.cli.rows.say"), RowFile(folder / "track.csv", True, Provenance()) as rows:
            for row in ROWS:
                rows.write(row)

    return ["track.csv"], write


def from_session(name):
    def make(inputs):
        from evtrack.session import document, exporting

        recording, work = document.read_session(FIXTURES / "session-format-2.evtrack")
        write = {
            "a.evtrack": lambda path: document.write_session(path, recording, work),
            "a.csv": lambda path: exporting.export_table("track", recording, work, path, id),
            "a.txt": lambda path: exporting.export_table("mot", recording, work, path, id),
        }[name]
        return [name], lambda folder: write(folder / name)

    return make


def snapshot(inputs):
    from PySide6.QtWidgets import QApplication, QWidget

    from evtrack.gui import exports

    application = QApplication.instance() or QApplication([])
    menu = exports.Exports(QWidget(), mock.Mock(application=application), lambda message: None)

    def write(folder):
        dialogs = mock.Mock(reporting=nullcontext, choose_path=lambda *_, **__: folder / "view.png")
        with mock.patch.object(exports, "dialogs", dialogs):
            menu.snapshot()

    return ["view.png"], write


def eval_results(inputs):
    from evtrack.evaluation.datasets import find_sequences
    from evtrack.evaluation.ledger import Ledger, Run
    from evtrack.evaluation.result_folder import ResultFolder
    from evtrack.evaluation.sequence_results import SequenceResult

    (sequence,) = find_sequences([write_sequence("lab", inputs)])
    results = ResultFolder(inputs / "r", Ledger.begin(Run(ModelChoice()), [], ()), [sequence], (), False)

    def write(folder):
        results.filling = folder / "r"
        results.add(sequence, SequenceResult(TRUTH, np.ones(len(TRUTH)), []))

    return ["r/ring.txt", "r/ring_time.txt", "r.json"], write


def eval_report(inputs):
    from evtrack.evaluation import report
    from evtrack.evaluation.datasets import find_sequences
    from evtrack.evaluation.scoring import score_results

    sequences = find_sequences([write_sequence("lab", inputs)])
    trackers = [score_results(FIXTURES / "results-format-1/old_tracking_result", sequences)]

    def write(folder):
        # Drawing the six plots takes a second, and writes nothing.
        with mock.patch.object(report, "_figure", lambda trackers: report.Figure((1, 1))):
            report.write_report(*report.report_files(folder, "a"), trackers)

    return ["a_scores.json", "a_plots.png"], write


def weights(inputs):
    from evtrack.models.specs import TrainingRecord
    from evtrack.models.weights_files import read_weights, write_weights

    stored = read_weights(ModelChoice(weights=str(FIXTURES / "mambaevt-format-1.safetensors")))
    record = TrainingRecord("", 1, 1, 0)
    return ["a.safetensors"], lambda folder: write_weights(folder / "a.safetensors", *stored[:2], record)


def checkpoint(inputs):
    import torch

    from evtrack.training.checkpoints import Checkpoint, write_checkpoint
    from evtrack.training.recipes import RECIPES

    state = Checkpoint("", RECIPES["mambaevt"].spec, 1, [torch.nn.Linear(100, 100).state_dict()])
    return ["a.checkpoint"], lambda folder: write_checkpoint(folder / "a.checkpoint", state)


def simulation(inputs):
    from evtrack.training.simulate import random_setup, write_simulation

    setup = random_setup(np.random.default_rng(0), (64, 48), 3, 20_000, 0, False)
    return ["a.aedat4", "a.csv"], lambda folder: write_simulation(np.random.default_rng(0), setup, folder / "a.aedat4")


WRITERS = {
    "convert to HDF5": conversion("a.h5"),
    "convert to CSV": conversion("a.csv"),
    "convert to NumPy": conversion("a.npy"),
    "convert to AEDAT4": conversion("a.aedat4"),
    "track": track,
    "maps": maps,
    "MP4": video("a.mp4"),
    "GIF": video("a.gif"),
    "snapshot": snapshot,
    "session": from_session("a.evtrack"),
    "exported track": from_session("a.csv"),
    "MOTChallenge result": from_session("a.txt"),
    "eval's results": eval_results,
    "eval's scores and plots": eval_report,
    "weights": weights,
    "checkpoint": checkpoint,
    "simulate": simulation,
}


class Attempt(NamedTuple):
    before: dict
    after: dict
    """The content of every file in the folder, hidden ones too."""
    error: BaseException | None
    was_writing: bool = False
    """A partial file was there when the signal came."""


class Bench:
    """One writer, and what it writes when nothing goes wrong."""

    def __init__(self, writer, root):
        (inputs := root / "inputs").mkdir()
        self.folder = root / "outputs"
        self.names, self._write = WRITERS[writer](inputs)
        # The first run loads libraries and kernels.
        self.whole = self.attempt(nullcontext(), False).after

    def attempt(self, fault, with_earlier):
        shutil.rmtree(self.folder, ignore_errors=True)
        for path in (self.folder / name for name in self.names):
            path.parent.mkdir(parents=True, exist_ok=True)
            if with_earlier:
                path.write_bytes(EARLIER)
        before, error = self._contents(), None
        try:
            with fault:
                self._write(self.folder)
        except (KeyboardInterrupt, OutputError) as raised:
            error = type(raised)(*raised.args)
        return Attempt(before, self._contents(), error)

    def _contents(self):
        files = filter(Path.is_file, self.folder.rglob("*"))
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in files}


class SignalAtCall:
    """Raises a real signal as the `moment`-th Python function begins, which includes callbacks from C libraries."""

    def __init__(self, moment, number, folder):
        self.calls, self.was_writing = 0, False
        self._moment, self._number, self._folder = moment, number, folder

    def __enter__(self):
        gc.disable()
        sys.settrace(self._trace)

    def __exit__(self, *error):
        sys.settrace(None)
        gc.enable()

    def _trace(self, frame, event, argument):
        # A signal in the test's own patching would leave the patch in place.
        if frame.f_code.co_filename in (mock.__file__, __file__):
            return
        self.calls += 1
        if self.calls == self._moment:
            self.was_writing = any(self._folder.rglob(".*.partial*"))
            signal.raise_signal(self._number)


def under_signals(writer, root, moments):
    """Returns what a whole run writes, and the attempts that met a signal."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = lambda unraisable: None
    bench, attempts = Bench(writer, root), []
    bench.attempt(counter := SignalAtCall(0, None, root), False)
    for index, moment in enumerate(np.linspace(1, counter.calls, moments).round()):
        fault = SignalAtCall(moment, (signal.SIGINT, signal.SIGTERM)[index // 2 % 2], bench.folder)
        attempts.append(bench.attempt(fault, index % 2)._replace(was_writing=fault.was_writing))
    return bench.whole, attempts


@contextmanager
def disk_full_after(size_bytes):
    """No file of this process can grow past this size."""
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def on_a_full_disk(writer, root):
    bench = Bench(writer, root)
    size = max(map(len, bench.whole.values()))
    limits = 0, 10, size // 3, size * 2 // 3, size - 100, size - 1
    return [bench.attempt(disk_full_after(max(0, limit)), earlier) for limit in limits for earlier in (False, True)]
