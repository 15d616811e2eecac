"""Play a recording as a DV network stream, in real time. Each client gets its own playback, from the start."""

import socket
import socketserver
import sys
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator
from itertools import count

from evtrack.errors import OutputError, RecordingError
from evtrack.events import CameraFrame, Events, count_before, join_events, make_events
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import MAGIC, NO_INDEX, Stream, encode_header
from evtrack.ingest.formats.aedat4.packets import PACKET_HEADER
from evtrack.ingest.live.network import END_OF_STREAM, encode_stream_events
from evtrack.ingest.recording import Recording

PACKET_US = 1000
# In a quiet stretch an empty packet goes out this often. Each packet says how far the clock has come, which tells
# stillness from a frozen server.
HEARTBEAT_US = 5000
# dv-processing's reader throws away what it still holds when the connection closes.
LINGER_US = 300_000
EVENTS_ID, FRAMES_ID, TRIGGERS_ID = range(3)


class StreamServer(socketserver.ThreadingTCPServer):
    """Without `loop`, `serve_forever` returns once a client has had the whole recording and no other is playing."""

    daemon_threads = True

    def __init__(self, recording: Recording, host: str, port: int, loop: bool = False, frames: bool = False) -> None:
        """`frames` adds camera frames and triggers, which dv-processing's reader does not take on one port."""
        if recording.t_first_us is None or recording.t_last_us is None:
            raise RecordingError(f"{recording.path} holds no events; choose another recording.")
        self._recording, self._loop, self._with_frames = recording, loop, frames
        self._first_us, self._period_us = recording.t_first_us, recording.t_last_us - recording.t_first_us + 1
        self._clients: set[socket.socket] = set()
        self._stopping = threading.Event()
        self.error: RecordingError | None = None
        """Why the recording could not be played to its end."""
        # On Windows that would let a second server take the same port, and a closed one is free at once anyway.
        self.allow_reuse_address = sys.platform != "win32"
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), socketserver.BaseRequestHandler)
        except OSError as error:
            raise OutputError(f"Cannot listen on {host}:{port} ({error.strerror}); choose another port.") from error

    def server_close(self) -> None:
        self._stopping.set()
        super().server_close()

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # type: ignore[override]
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._clients.add(request)
        try:
            self._play(request)
        except OSError:  # The client left.
            return
        except RecordingError as error:
            self.error = error
        finally:
            self._clients.discard(request)
        if not self._clients and not self._stopping.is_set():
            self.shutdown()

    def _play(self, client: socket.socket) -> None:
        recording = self._recording
        kinds = [payloads.EVENTS]
        if self._with_frames:
            kinds += [payloads.FRAME, payloads.TRIGGERS]
        streams = [
            Stream(index, kind, "evtrack", recording.width, recording.height) for index, kind in enumerate(kinds)
        ]
        if not recording.frame_times_us:
            streams = [stream for stream in streams if stream.kind != payloads.FRAME]
        client.sendall(encode_header(streams, NO_INDEX, payloads.UNCOMPRESSED)[len(MAGIC) :])
        began_s = time.perf_counter()
        for shift_us in count(0, self._period_us) if self._loop else [0]:
            for due_us, stream, content in self._packets(shift_us):
                # Even a sleep of no time gives up the core, and on a busy machine the stream would never catch up.
                if (early_s := began_s + (due_us + shift_us - self._first_us) / 1e6 - time.perf_counter()) > 0:
                    # Not the event's own wait, which Windows rounds up to 16 ms.
                    time.sleep(early_s)
                if self._stopping.is_set():
                    return
                client.sendall(PACKET_HEADER.pack(stream, len(content)) + content)
        client.sendall(END_OF_STREAM)

    def _packets(self, shift_us: int) -> Iterator[tuple[int, int, bytes]]:
        """One pass: when each packet is due on the recording's clock, its stream, and its content."""
        recording, frames_sent = self._recording, 0
        frame_times_us = recording.frame_times_us if self._with_frames else ()
        triggers = recording.triggers()[: None if self._with_frames else 0]
        triggers["t_us"] += shift_us
        end_us = self._first_us + self._period_us
        for due_us, events in self._slices():
            frames_due = (
                len(frame_times_us) if due_us >= end_us and not self._loop else bisect_left(frame_times_us, due_us)
            )
            for frame in filter(None, map(recording.frame, range(frames_sent, frames_due))):
                yield due_us, FRAMES_ID, payloads.encode_frame(CameraFrame(frame.t_us + shift_us, frame.pixels))
            frames_sent = frames_due
            if due := len(triggers) if due_us >= end_us else count_before(triggers, due_us + shift_us):
                yield due_us, TRIGGERS_ID, payloads.encode_triggers(triggers[:due])
                triggers = triggers[due:]
            events["t_us"] += shift_us
            yield due_us, EVENTS_ID, encode_stream_events(events, due_us + shift_us)
        for due_us in range(end_us, end_us + (0 if self._loop else LINGER_US), HEARTBEAT_US):
            yield due_us, EVENTS_ID, encode_stream_events(join_events([]), end_us)

    def _slices(self) -> Iterator[tuple[int, Events]]:
        """The events a millisecond at a time, each with the time before which all have now been given.

        They are copied field by field, so that no stray memory in a record's padding goes out.
        """
        end_us, pieces = self._first_us + PACKET_US, list[Events]()
        for chunk in self._recording.events():
            while len(chunk):
                # Only a later event shows that a packet is whole: a chunk may end within its millisecond.
                if (first_us := int(chunk["t_us"][0])) >= end_us:
                    yield end_us, join_events(pieces)
                    for beat_us in range(end_us + HEARTBEAT_US, first_us, HEARTBEAT_US):
                        yield beat_us, join_events([])
                    end_us, pieces = first_us + PACKET_US - (first_us - self._first_us) % PACKET_US, []
                size = count_before(chunk, end_us)
                pieces.append(make_events(*(chunk[name][:size] for name in ("t_us", "x", "y", "on"))))
                chunk = chunk[size:]
        yield self._first_us + self._period_us, join_events(pieces)
