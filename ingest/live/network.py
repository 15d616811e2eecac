"""Read a DV network stream: AEDAT4's header and packets, without the magic and the index.

dv-processing's own reader drops packets silently when it falls behind, and loses those it holds when the server ends.
"""

import io
import socket
import struct
from functools import cache

import flatbuffers
import numpy as np

from evtrack.errors import DeviceError
from evtrack.events import EARLIEST_US, Events, join_events
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import MAGIC, MAX_HEADER_BYTES, read_header
from evtrack.ingest.formats.aedat4.packets import PACKET_HEADER
from evtrack.ingest.formats.aedat4.tables import Table, add_struct_vector, add_table, finish
from evtrack.ingest.live.addresses import host_and_port
from evtrack.ingest.live.device import Batch, CameraSettings, DeviceInfo

END_OF_STREAM = PACKET_HEADER.pack(0, 0)
"""`evtrack serve` sends this empty packet last, so that its end is not taken for a pulled cable."""
REACHED_SLOT = 1
"""A field of its event packets that other readers pass over: the time before which every event has been sent."""

CONNECT_S = 3
POLL_S = 0.02
# A silent stream may be healthy, so it is TCP's own probes that find a peer that has gone.
# macOS calls the idle time TCP_KEEPALIVE.
KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 1, "TCP_KEEPALIVE": 1, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 3}


def encode_stream_events(events: Events, reached_us: int) -> bytes:
    """A copy of an empty packet, with the events after it. Building each anew would take most of a server's time."""
    empty, table = _empty_packet()
    head = bytearray(empty)
    table.patch(head, REACHED_SLOT, "q", reached_us)
    # It begins with its size, and ends with its vector's length.
    head[:4], head[-4:] = struct.pack("<I", len(head) - 4 + events.nbytes), struct.pack("<I", len(events))
    return b"".join([head, events.view(np.uint8).data])


@cache
def _empty_packet() -> tuple[bytes, Table]:
    builder = flatbuffers.Builder()
    fields = {0: (payloads.OFFSET, add_struct_vector(builder, join_events([]))), REACHED_SLOT: ("Int64", 0)}
    content = finish(builder, add_table(builder, fields), payloads.EVENTS)
    return content, Table.root(content, payloads.EVENTS)


class NetworkDevice:
    def __init__(self, address: str) -> None:
        self._address, self._parts = address, list[bytes]()
        self._head: bytes | None = None
        """Of the packet that is on its way."""
        try:
            self._socket = socket.create_connection(host_and_port(address), CONNECT_S)
        except OSError as error:
            reason = error.strerror or error
            raise DeviceError(
                f"Cannot connect to {address} ({reason}); start the server, or check the address."
            ) from error
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in KEEPALIVE_OPTIONS.items():
            if hasattr(socket, name):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        try:
            prefix = self._receive(4)
            size = min(struct.unpack("<I", prefix)[0], MAX_HEADER_BYTES + 1)
            self._header = read_header(io.BytesIO(MAGIC + prefix + self._receive(size * (size <= MAX_HEADER_BYTES))))
            self._kinds = {stream.id: stream.kind for stream in self._header.streams}
            events = next(stream for stream in self._header.streams if stream.kind == payloads.EVENTS)
        except (*payloads.DAMAGE, StopIteration, DeviceError, TimeoutError) as error:
            self._socket.close()
            raise DeviceError(f"{address} does not send a DV event stream; check the port.") from error
        has = [kind in self._kinds.values() for kind in (payloads.FRAME, payloads.TRIGGERS)]
        self.info = DeviceInfo(events.source, events.width, events.height, address, has[0], has[1], is_camera=False)
        self._socket.settimeout(POLL_S)

    def poll(self) -> Batch | None:
        try:
            self._head = self._head or self._receive(PACKET_HEADER.size)
            if self._head == END_OF_STREAM:
                raise EOFError
            stream, size = PACKET_HEADER.unpack(self._head)
            if not 0 < size <= payloads.MAX_PAYLOAD_BYTES:
                raise ValueError("impossible packet size")
            payload, self._head = self._receive(size), None
            kind, content = self._kinds.get(stream), payloads.decompress(payload, self._header.compression)
            if kind == payloads.EVENTS:
                reached_us = Table.root(content, payloads.EVENTS).scalar(REACHED_SLOT, "q", EARLIEST_US)
                return Batch(payloads.decode_events(content), reached_us=reached_us)
            if kind == payloads.FRAME:
                return Batch(frames=[payloads.decode_frame(content, self.info.width, self.info.height)])
            return Batch(triggers=payloads.decode_triggers(content)) if kind == payloads.TRIGGERS else Batch()
        except TimeoutError:
            return None
        except payloads.DAMAGE as error:
            raise DeviceError(f"{self._address} sent a damaged packet ({error}); check the server.") from error

    def configure(self, settings: CameraSettings) -> None:
        """The protocol is one-way."""

    def _receive(self, size: int) -> bytes:
        """After a TimeoutError, the next call goes on with the same bytes: a stream may stall in mid-packet."""
        parts = self._parts
        size -= sum(map(len, parts))
        try:
            while size:
                if not (part := self._socket.recv(min(size, 2**22))):
                    raise ConnectionError("the server closed it")
                parts.append(part)
                size -= len(part)
        except OSError as error:
            # Unlike the system's own timeout, which means that the peer has gone, ours has no number.
            if isinstance(error, TimeoutError) and error.errno is None:
                raise
            reason = error.strerror or error
            raise DeviceError(f"The connection to {self._address} broke ({reason}); check the server.") from error
        self._parts = []
        return b"".join(parts)
