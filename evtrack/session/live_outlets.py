"""The messages that a live session sends, and how they are doing."""

import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TypeAlias

from evtrack.errors import OutputError
from evtrack.export.messages import Datagrams, JsonLines, Messages, Osc, check_lead
from evtrack.export.sinks import DirectSink, Sink
from evtrack.files import open_text_output
from evtrack.measuring.zones import Zone
from evtrack.results import Result
from evtrack.session.live_delays import RecentDelays
from evtrack.settings import Detect

Kind: TypeAlias = Literal["OSC", "JSON lines"]

JSON_SUFFIXES = (".jsonl", ".json", ".txt")


class Outlet:
    def __init__(self, kind: Kind, destination: str) -> None:
        """`destination` is HOST:PORT. JSON lines may also go to a new file, or with `-` to standard output."""
        self.destination, self.sent_rows, self._files = destination, 0, ExitStack()
        self.delays_us = RecentDelays()
        """From a window's last event until the message had left."""
        self.messages: Messages = (
            Osc(Datagrams(destination, never_waits=True)) if kind == "OSC" else self._json_lines(destination)
        )
        self.sink = (
            DirectSink(self._send)
            if self.messages.never_waits
            else Sink(self._send, live=True, targets=Detect().max_targets)
        )

    def close(self) -> None:
        with self._files:
            self.sink.close()
            if not self.sink.error:
                self.messages.close()

    def _json_lines(self, destination: str) -> JsonLines:
        if destination == "-":
            return JsonLines(sys.stdout)
        if not destination.lower().endswith(JSON_SUFFIXES):
            return JsonLines(Datagrams(destination, never_waits=True))
        if (path := Path(destination).expanduser()).exists():
            raise OutputError(f"{path} already exists; choose another name.")
        return JsonLines(self._files.enter_context(open_text_output(path, overwrite=False)))

    def _send(self, row: Result) -> None:
        self.messages(row)
        self.sent_rows += 1
        if row.timing:
            self.delays_us.add(row.timing.delay_us + 1e6 * (time.time() - row.timing.host_s))


class Outlets:
    """The tracker's thread calls `put`, and the session's the rest."""

    def __init__(self, report: Callable[[Exception], object]) -> None:
        self.open: dict[Kind, Outlet] = {}
        """Replaced, never changed."""
        self.lead_us: int | None = None
        self._report, self._zones = report, tuple[Zone, ...]()

    def start(self, kind: Kind, destination: str) -> None:
        self.stop(kind)
        outlet = Outlet(kind, destination.strip())
        self._configure(outlet)
        self.open = self.open | {kind: outlet}

    def stop(self, kind: Kind) -> None:
        if outlet := self.open.get(kind):
            self.open = {other: one for other, one in self.open.items() if other != kind}
            outlet.close()

    def set_lead(self, lead_us: int | None) -> None:
        self.lead_us = check_lead(lead_us)
        self._configure(*self.open.values())

    def set_zones(self, zones: Iterable[Zone]) -> None:
        self._zones = tuple(zones)
        self._configure(*self.open.values())

    def put(self, row: Result) -> None:
        for outlet in self.open.values():
            outlet.sink.put(row)

    def stop_failed(self) -> None:
        for kind, outlet in self.open.items():
            if error := outlet.sink.error:
                self._report(OutputError(f"{kind} is switched off. {error}"))
                self.stop(kind)

    def close(self) -> None:
        for kind in self.open:
            self.stop(kind)

    def _configure(self, *outlets: Outlet) -> None:
        for outlet in outlets:
            outlet.messages.set_lead(self.lead_us)
            outlet.messages.set_zones(self._zones)
