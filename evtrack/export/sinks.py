"""Hand each result to a callback, a JSON-lines stream or an OSC receiver. A live tracker never waits for them."""

import json
import math
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TextIO

from pythonosc.osc_message_builder import OscMessageBuilder

from evtrack.errors import OutputError
from evtrack.export.tables import velocity_px_s
from evtrack.files import output_errors
from evtrack.ingest.live.addresses import host_and_port
from evtrack.results import Result

Consumer = Callable[[Result], object]

# Live, an old result is worth less than none. A burst while catching up still fits.
LIVE_BACKLOG = 32
# A result holds its maps, so a replay waits for a slow consumer rather than fill the memory.
REPLAY_BACKLOG = 256
OSC_ADDRESS = "/evtrack"
OSC_TYPES = "hdfffffffsis"


class Sink:
    """Calls one consumer on a thread of its own. Live, it drops the oldest results that the consumer cannot take."""

    def __init__(self, consumer: Consumer, live: bool, targets: int = 1) -> None:
        self.dropped_results = 0
        self.error: Exception | None = None
        """What the consumer raised, after which it is called no more."""
        self._consumer, self._live, self._closing = consumer, live, False
        self._waiting: deque[Result] = deque(maxlen=LIVE_BACKLOG * targets if live else None)
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="evtrack sink", daemon=True)
        self._thread.start()

    def put(self, result: Result) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._live or len(self._waiting) < REPLAY_BACKLOG or self.error or self._closing
            )
            self.dropped_results += len(self._waiting) == self._waiting.maxlen
            if not self.error:
                self._waiting.append(result)
            self._changed.notify_all()

    def close(self) -> None:
        """Waits until a replay's consumer has had everything, and a second at most for a live one."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        # The consumer itself may close the track.
        if threading.current_thread() is not self._thread:
            self._thread.join(1 if self._live else None)
        with self._changed:
            self.dropped_results += len(self._waiting)
            self._waiting.clear()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                result = self._waiting.popleft()
                self._changed.notify_all()
            try:
                self._consumer(result)
            except Exception as error:
                with self._changed:
                    self.error = error
                    self._changed.notify_all()
                return


class _Messages:
    """Turns successive results into the fields that JSON and OSC share. What is unknown is NaN."""

    def __init__(self, named: bool) -> None:
        """With `named`, the target's name is added as the last field."""
        self._named, self._before = named, dict[str, Result]()

    def fields(self, result: Result) -> dict[str, Any]:
        (vx, vy), timing = velocity_px_s(self._before.get(result.target), result), result.timing
        self._before[result.target] = result
        return {
            "t_us": result.t_us,
            "host_s": timing.host_s if timing else time.time(),
            **dict(zip("xywh", result.box or [math.nan] * 4, strict=True)),
            "vx_px_s": vx,
            "vy_px_s": vy,
            "score": result.score,
            "state": result.state,
            "delay_us": timing.delay_us if timing else 0,
        } | ({"target": result.target} if self._named else {})


class JsonLines(_Messages):
    def __init__(self, stream: TextIO, named: bool = False) -> None:
        super().__init__(named)
        self._stream = stream

    def __call__(self, result: Result) -> None:
        fields = {name: None if value != value else value for name, value in self.fields(result).items()}
        with output_errors("the JSON lines"):
            self._stream.write(json.dumps(fields) + "\n")
            self._stream.flush()


class Osc(_Messages):
    def __init__(self, address: str, named: bool = False) -> None:
        """`address` is HOST:PORT."""
        super().__init__(named)
        host, port = host_and_port(address if "://" in address else f"udp://{address}")
        try:
            # IPv4 first, which is what most receivers listen on.
            found = sorted(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM), key=lambda entry: entry[0])
            self._family, self._receiver = found[0][0], found[0][4]
        except OSError as error:
            raise OutputError(f"Cannot send to {address} ({error.strerror}); check the address.") from error

    def __call__(self, result: Result) -> None:
        message, fields = OscMessageBuilder(OSC_ADDRESS), self.fields(result)
        fields["delay_us"] = min(fields["delay_us"], 2**31 - 1)
        for value, kind in zip(fields.values(), OSC_TYPES, strict=False):
            message.add_arg(value, kind)
        # A socket per message costs microseconds, and leaves nothing to close.
        with socket.socket(self._family, socket.SOCK_DGRAM) as sender:
            sender.sendto(message.build().dgram, self._receiver)
