"""Drive a session without a window."""

import json
import threading
import zipfile
from contextlib import contextmanager

from evtrack.results import plain_result
from evtrack.session.exporting import export_table
from evtrack.session.jobs import ForwardJob
from evtrack.settings import ByDuration
from support.data import PATIENCE_S, RING_PATH, line, ring_box, wait_for

WINDOW = ByDuration(10_000, 10_000)
LOW_PATH, HIGH_PATH = line(30 + 90j, 130 + 90j, 50), line(130 + 20j, 30 + 20j, 50)


class StepGate:
    """Lets a test decide how many rows the tracker makes, however busy the machine is."""

    def __init__(self):
        self._changed, self._allowed, self._waiting = threading.Condition(), None, 0

    def pass_through(self):
        with self._changed:
            self._waiting += 1
            self._changed.wait_for(lambda: self._allowed != 0, timeout=PATIENCE_S)
            self._waiting -= 1
            self._allowed = self._allowed and self._allowed - 1

    def allow(self, steps=None):
        """None is any number."""
        with self._changed:
            self._allowed = steps
            self._changed.notify_all()

    def is_holding(self):
        with self._changed:
            return self._allowed == 0 and self._waiting > 0


def show(session, t_us):
    session.playing = False
    session.seek(t_us)
    wait_for(lambda: session.tick(0) or (session.view and session.view.request == session.wanted_view()))


def draw(session, step, box=None):
    show(session, 10_000 * step)
    session.place_box(box or ring_box(RING_PATH[step]))
    finish(session)


def finish(session):
    wait_for(lambda: session.tick(0) or session.progress is None)
    assert not session.errors


def stop_early(session, gate, start, rows):
    """Call `start`, and cancel once its run has made this many rows, or the rest of that batch. Returns how many."""
    gate.allow(rows - 1)
    start()
    wait_for(gate.is_holding)
    (job,) = (job for job in session._worker.jobs if isinstance(job, ForwardJob))
    (leg,) = job.legs.values()
    session.cancel_tracking()
    gate.allow()
    # The worker first stores the rest of its batch. It takes a request to preload only between two batches.
    session._worker.preload(session.work.settings.model)
    wait_for(lambda: session._worker._preload is None)
    assert len(leg.run.rows.table) >= rows
    return len(leg.run.rows.table)


def results_of(target):
    return list(map(plain_result, target.table()))


def export(session, path, kind="track"):
    export_table(kind, session.source, session.work, path, lambda share: None)
    return path


def description(work):
    """All that a session's work holds, in a form that can be compared."""
    targets = [
        (one.name, one.colour, one.keyframes, one.life_us, one.absent, one.is_detected, one.table().tobytes())
        for one in work.targets
    ]
    return targets, work.settings, work.calibration, work.zones, work.detect, work.range_us, work.orientation


@contextmanager
def stored_document(path):
    """The JSON of a session's file. What the block changes in it is written back."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["session.json"])
    yield document
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"session.json": json.dumps(document)}).items():
            archive.writestr(name, content)
