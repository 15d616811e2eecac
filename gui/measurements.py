"""The numbers behind the plots and the summary, worked out on a thread so that long tracks never stall the window."""

import time
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from evtrack.measuring.kinematics import Kinematics, kinematics
from evtrack.measuring.spectrum import Spectrum, spectrum
from evtrack.measuring.summary import Summary, summarise
from evtrack.measuring.visits import Visit, visits
from evtrack.session.base import Session
from evtrack.session.state import SessionState
from evtrack.session.targets import Target

REFRESH_S, MAX_BUSY_SHARE = 0.4, 0.2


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
        self._due_s = 0.0
        self._kept: dict[Hashable, Measured] = {}
        """So that only the targets that have changed are measured again. The pool's thread owns it."""

    def poll(self, session: Session[Any]) -> Measurements | None:
        """The latest measurements. If the session has changed since, new ones are begun."""
        if self._running and self._running.done():
            finished, self._running = self._running, None
            self.latest = finished.result()
        if not self._running and session.revision != self._revision and time.monotonic() > self._due_s:
            self._revision = session.revision
            self._running = self._pool.submit(self._measure_all, session.work, session.origin_us)
        return self.latest

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _measure_all(self, work: SessionState, origin_us: int) -> Measurements:
        began_s, kept, targets = time.monotonic(), {}, []
        for target in work.tracked:
            key = target.revision, work.calibration, work.zones
            if len(table := target.table()):
                kept[key] = self._kept.get(key) or _measure(kinematics(table, origin_us), work)
                targets.append((target, kept[key]))
        self._kept = kept  # type: ignore[assignment]
        self._due_s = began_s + max(REFRESH_S, (time.monotonic() - began_s) / MAX_BUSY_SHARE)
        return Measurements(work, targets)


def _measure(motion_px: Kinematics, work: SessionState) -> Measured:
    motion = motion_px.calibrated(work.calibration)
    return Measured(motion, summarise(motion), spectrum(motion), [visits(motion_px, zone) for zone in work.zones])
