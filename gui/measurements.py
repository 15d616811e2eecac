"""The numbers behind the plots and the summary, worked out on a thread so that long tracks never stall the window."""

from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from evtrack.gui.pacing import Pace
from evtrack.measuring.kinematics import Kinematics, kinematics
from evtrack.measuring.spectrum import Spectrum, spectrum
from evtrack.measuring.summary import Summary, summarise
from evtrack.measuring.visits import Visit, visits
from evtrack.session.base import Session
from evtrack.session.state import SessionState
from evtrack.session.targets import Target


class Measured(NamedTuple):
    """One target, in the calibration's unit and axes."""

    motion: Kinematics
    summary: Summary
    spectrum: Spectrum | None
    visits: list[list[Visit]]
    """For each zone."""


class Measurements(NamedTuple):
    work: SessionState
    """The state that was measured."""
    targets: list[tuple[Target, Measured]]
    """Those with rows."""


class Measurer:
    def __init__(self) -> None:
        self.latest: Measurements | None = None
        self._pool = ThreadPoolExecutor(1, "evtrack measuring")
        self._running: Future[Measurements] | None = None
        self._revision: object = None
        self._pace = Pace()
        self._kept: dict[Hashable, Measured] = {}
        """So that only the targets that have changed are measured again. The pool's thread owns it."""

    def poll(self, session: Session[Any]) -> Measurements | None:
        """The latest measurements. If the session has changed since, new ones are begun."""
        if self._running and self._running.done():
            finished, self._running = self._running, None
            self.latest = finished.result()
        if not self._running and session.revision != self._revision and self._pace.is_due:
            self._revision = session.revision
            self._running = self._pool.submit(self._measure_all, session.work, session.origin_us)
        return self.latest

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _measure_all(self, work: SessionState, origin_us: int) -> Measurements:
        earlier, self._kept, targets = self._kept, {}, []
        with self._pace.working():
            for target in work.tracked:
                key = target.revision, work.calibration, work.zones
                if key in earlier or len(table := target.table()):
                    self._kept[key] = earlier.get(key) or _measure(kinematics(table, origin_us), work)
                    targets.append((target, self._kept[key]))
        return Measurements(work, targets)


def _measure(motion_px: Kinematics, work: SessionState) -> Measured:
    motion = motion_px.calibrated(work.calibration)
    return Measured(motion, summarise(motion), spectrum(motion), [visits(motion_px, zone) for zone in work.zones])
