"""An AEDAT4 file as a recording. Each event packet is a block."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from evtrack.errors import RecordingError
from evtrack.events import CameraFrame, Events, Triggers, join_events
from evtrack.ingest.aedat4 import payloads
from evtrack.ingest.aedat4.header import Header, read_header
from evtrack.ingest.aedat4.packets import PacketFile
from evtrack.ingest.aedat4.payloads import DAMAGE, Packet
from evtrack.ingest.recording import Recording

Decoded = TypeVar("Decoded")


class Aedat4Recording(Recording):
    format = "AEDAT4"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = path.open("rb")
        try:
            self._index(self._read_header())
        except BaseException:
            self.close()
            raise

    def frame(self, index: int) -> CameraFrame | None:
        return self._decode(self._frames[index], partial(payloads.decode_frame, width=self.width, height=self.height))

    def triggers(self) -> Triggers:
        pieces = (self._decode(packet, payloads.decode_triggers) for packet in self._triggers)
        return np.concatenate([super().triggers(), *(piece for piece in pieces if piece is not None)])

    def close(self) -> None:
        self._file.close()

    def _read_header(self) -> Header:
        try:
            return read_header(self._file)
        except DAMAGE as error:
            raise RecordingError(f"{self.path} has a damaged or cut header ({error}); copy it again.") from error

    def _index(self, header: Header) -> None:
        cameras = [stream for stream in header.streams if stream.kind == payloads.EVENTS]
        if not cameras:
            raise RecordingError(f"{self.path} has no event stream; record with events switched on.")
        camera = cameras[0]
        if len(cameras) > 1:
            self._note(f"The file has {len(cameras)} event streams; the first ({camera.source}) is read.")
        self._set_sensor(camera.width, camera.height)
        self._packets = PacketFile(self._file, header, self._report_loss)
        packets = self._packets.packets()

        def packets_of(kind: bytes) -> list[Packet]:
            # Another camera's frames, or frames of another size, would not line up with these events.
            sizes = ((self.width, self.height), (0, 0))
            streams = [s.id for s in header.streams if (s.kind, s.source) == (kind, camera.source) and s[3:] in sizes]
            return [packet for packet in packets if packet.stream in streams[:1]]

        self._events = [packet for packet in packets_of(payloads.EVENTS) if packet.elements]
        self._frames = sorted(packets_of(payloads.FRAME), key=lambda packet: packet.t_first_us)
        self._triggers = packets_of(payloads.TRIGGERS)
        if not self._frames and any(stream.kind == payloads.FRAME and stream[2:] != camera[2:] for stream in header.streams):
            self._note("Frames from another camera, or of another size, are not read.")
        self.frame_times_us = [packet.t_first_us for packet in self._frames]
        self._set_blocks([(packet.t_first_us, packet.t_last_us) for packet in self._events])

    def _read_block(self, block: int) -> Events:
        events = self._decode(self._events[block], partial(_decode_indexed_events, self._events[block]))
        return join_events([]) if events is None else events

    def _decode(self, packet: Packet, decode: Callable[[bytes], Decoded]) -> Decoded | None:
        try:
            return decode(self._packets.content(packet.offset, packet.size))
        except DAMAGE:
            self._report_loss(f"The packet at byte {packet.offset:,} is damaged, and was skipped.")
            return None


def _decode_indexed_events(packet: Packet, content: bytes) -> Events:
    events = payloads.decode_events(content)
    if len(events) != packet.elements:
        raise ValueError("the packet disagrees with the index")
    return events
