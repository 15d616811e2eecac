"""What a closed-loop rig is told: each row, and each entry into a zone and exit from it, as OSC or as JSON lines."""

import json
import math
import socket
import time
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from pythonosc.parsing.osc_types import write_double, write_float, write_int, write_int64, write_string

from evtrack import interrupts
from evtrack.errors import EvtrackWarning, OutputError, SettingsError
from evtrack.files import output_errors
from evtrack.ingest.live.addresses import host_and_port
from evtrack.measuring.visits import Crossing, ZoneWatcher
from evtrack.measuring.zones import Zone
from evtrack.results import Result

MAX_LEAD_US = 1_000_000
OSC_ROW_ADDRESS, OSC_ZONE_ADDRESS = "/evtrack", "/evtrack/zone"
# Bonsai takes at most eight arguments, an array counting as one, and reads them by the type tag that it was given.
# So the tags never vary.
OSC_ROW_TAG, OSC_ZONE_TAG = "shs[ff][ff][ffff][fid]", "sssh"
# Not python-osc's message builder, which parses what it has built, and so takes several times as long.
OSC_WRITERS: dict[str, Callable[[Any], bytes]] = {
    "s": write_string,
    "h": write_int64,
    "f": write_float,
    "i": write_int,
    "d": write_double,
}


def check_lead(lead_us: int | None) -> int | None:
    if lead_us is not None and lead_us > MAX_LEAD_US:
        raise SettingsError(f"No course holds that long; give a lead time of at most {MAX_LEAD_US / 1e6:g}s.")
    return lead_us


class Messages(ABC):
    """A consumer of rows, for one thread. Any other may change its lead time and its zones."""

    def __init__(self, never_waits: bool) -> None:
        self.never_waits = never_waits
        self._lead_us: int | None = None
        self._wanted = self._watchers = dict[Zone, ZoneWatcher]()

    def __call__(self, row: Result) -> None:
        self._send_row(self._fields(row))
        if self._watchers or self._wanted:
            # Ctrl-C must not come between the end of a visit and its message.
            with interrupts.deferred():
                self._send_crossings(row)

    def set_lead(self, lead_us: int | None) -> None:
        """With a lead time, the position is predicted for that long after the row was ready."""
        self._lead_us = check_lead(lead_us)

    def set_zones(self, zones: Iterable[Zone]) -> None:
        """Visits to the zones that stay go on, and those to the others end."""
        self._wanted = {zone: self._wanted.get(zone) or ZoneWatcher([zone]) for zone in zones}

    def close(self) -> None:
        """Ends the open visits, so that no stimulus is left on."""
        for watcher in self._watchers.values():
            for crossing in watcher.finish():
                self._send_crossing(crossing)

    def _send_crossings(self, row: Result) -> None:
        before, self._watchers = self._watchers, self._wanted
        for zone, watcher in (before | self._watchers).items():
            for crossing in watcher.crossings(row) if zone in self._watchers else watcher.finish():
                self._send_crossing(crossing)

    def _fields(self, row: Result) -> dict[str, Any]:
        """What is unknown is NaN."""
        timing, lead_us, unknown = row.timing, self._lead_us, (math.nan, math.nan)
        delay_us, centre, velocity = timing.delay_us if timing else 0, row.centre or unknown, row.velocity_px_s
        fields = {
            "t_us": row.t_us,
            "host_s": timing.host_s if timing else time.time(),
            **dict(zip("xywh", row.box or unknown * 2, strict=True)),
            **dict(zip(("vx_px_s", "vy_px_s"), velocity or unknown, strict=True)),
            "score": row.score,
            "state": row.state,
            "delay_us": delay_us,
            "target": row.target,
            **dict(zip(("centre_x", "centre_y"), centre, strict=True)),
        }
        if lead_us is not None:
            # The centre belongs to the window's middle.
            ahead_s = ((row.t_us - row.t_start_us) / 2 + min(delay_us, MAX_LEAD_US) + lead_us) / 1e6
            for name, place, speed in zip(("predicted_x", "predicted_y"), centre, velocity or (0, 0), strict=True):
                fields[name] = place + speed * ahead_s
        return fields

    @abstractmethod
    def _send_row(self, fields: dict[str, Any]) -> None: ...

    @abstractmethod
    def _send_crossing(self, crossing: Crossing) -> None: ...


class Datagrams:
    """A UDP receiver. Once a message has gone out, a failing network loses messages, but does not end the run."""

    def __init__(self, address: str, never_waits: bool = False) -> None:
        """`address` is HOST:PORT. With `never_waits`, a message for which the network has no room is lost too."""
        self._address, (host, port), self.never_waits = address, host_and_port(address), never_waits
        self._has_sent = self._is_failing = False
        try:
            # IPv4 first, which is what most receivers listen on.
            found = sorted(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM), key=lambda entry: entry[0])
            self._socket, self._receiver = socket.socket(found[0][0], socket.SOCK_DGRAM), found[0][4]
        except (OSError, UnicodeError) as error:
            raise self._refusal(error) from error
        weakref.finalize(self, self._socket.close)
        self._socket.setblocking(not never_waits)

    def send(self, content: bytes) -> None:
        try:
            self._socket.sendto(content, self._receiver)
            self._has_sent, self._is_failing = True, False
        except OSError as error:
            if not self._has_sent:
                raise self._refusal(error) from error
            if not self._is_failing:
                self._is_failing = True
                message = f"Messages to {self._address} are being lost ({error.strerror}); check the network."
                warnings.warn(message, EvtrackWarning, stacklevel=2)

    def _refusal(self, error: Exception) -> OutputError:
        return OutputError(f"Cannot send to {self._address} ({getattr(error, 'strerror', error)}); check the address.")


class JsonLines(Messages):
    def __init__(self, destination: TextIO | Datagrams) -> None:
        super().__init__(isinstance(destination, Datagrams) and destination.never_waits)
        self._destination = destination

    def _send_row(self, fields: dict[str, Any]) -> None:
        line = json.dumps({name: None if value != value else value for name, value in fields.items()}) + "\n"
        if isinstance(self._destination, Datagrams):
            self._destination.send(line.encode())
            return
        with output_errors("the JSON lines"):
            self._destination.write(line)
            self._destination.flush()

    def _send_crossing(self, crossing: Crossing) -> None:
        self._send_row(crossing._asdict())


class Osc(Messages):
    def __init__(self, receiver: Datagrams) -> None:
        super().__init__(receiver.never_waits)
        self._receiver = receiver

    def _send_row(self, fields: dict[str, Any]) -> None:
        place = "predicted" if "predicted_x" in fields else "centre"
        names = "target", "t_us", "state", f"{place}_x", f"{place}_y", "vx_px_s", "vy_px_s", *"xywh", "score"
        values = *(fields[name] for name in names), min(fields["delay_us"], 2**31 - 1), fields["host_s"]
        self._send(OSC_ROW_ADDRESS, OSC_ROW_TAG, values)

    def _send_crossing(self, crossing: Crossing) -> None:
        self._send(OSC_ZONE_ADDRESS, OSC_ZONE_TAG, crossing)

    def _send(self, address: str, tag: str, values: Iterable[Any]) -> None:
        arguments = [OSC_WRITERS[kind](value) for kind, value in zip(filter(str.isalpha, tag), values, strict=True)]
        self._receiver.send(b"".join([write_string(address), write_string(f",{tag}"), *arguments]))
