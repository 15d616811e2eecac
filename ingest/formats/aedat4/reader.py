"""An AEDAT4 file as a recording. Each event packet is a block."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import TRIGGER_DTYPE, Events, Triggers, join_events
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.copying import CopiedPacket, copy_packet, has_known_times
from evtrack.ingest.formats.aedat4.header import Header, Stream, read_header, stream_name
from evtrack.ingest.formats.aedat4.packets import PacketFile
from evtrack.ingest.formats.aedat4.payloads import DAMAGE, ELEMENTS, PLACE, STREAM, T_FIRST, T_LAST, Packet
from evtrack.ingest.recording import Recording
from evtrack.ingest.repairs import Times

Decoded = TypeVar("Decoded")
KIND_NAMES = {"EVTS": "events", "FRME": "frames", "TRIG": "triggers", "IMUS": "IMU"}


class Aedat4Recording(Recording):
    format = "AEDAT4"
    own_options = ("camera",)

    def unread_parts(self) -> list[str]:
        return [self.describe_stream(stream) for stream in self._unread_streams()]

    def describe_stream(self, stream: Stream) -> str:
        kind = stream.kind.decode()
        return (
            f"the stream {stream_name(self.header.nodes[stream.id])} ({KIND_NAMES.get(kind, kind)}) of {stream.source}"
        )

    def copyable_streams(self) -> list[Stream]:
        """The unread streams that can go into a converted file: not events, another event camera's, or mistimed."""
        other_cameras = {s.source for s in self.header.streams if s.kind == payloads.EVENTS} - {self.camera.source}
        is_retimed = self._offset_us != 0 or self._timeline.shifts_us.any()
        return [
            stream
            for stream in self._unread_streams()
            if stream.kind != payloads.EVENTS
            and stream.source not in other_cameras
            and (has_known_times(stream.kind) or not is_retimed)
        ]

    def copied_packets(self, stream: Stream, start_us: int, end_us: int) -> Iterator[CopiedPacket]:
        """What one of the copyable streams holds in [start_us, end_us), on the recording's clock."""
        entries = self._entries[self._entries[:, STREAM] == stream.id]
        blocks = self._blocks_before(entries)
        if len(self._events):
            # Without an index, all that is known of a packet's time is its place among the events.
            is_untimed = (entries[:, T_FIRST] == 0) & (entries[:, ELEMENTS] == 0)
            entries[is_untimed, T_FIRST:] = self._events[blocks[is_untimed].clip(0), T_FIRST:]
        for row, block in zip(entries, blocks.tolist(), strict=True):
            entry, place = Packet(*row.tolist()), partial(self._placed, block)
            first_us, last_us = place(row[T_FIRST:]).tolist()
            if entry.elements and first_us <= last_us and (last_us < start_us or first_us >= end_us):
                continue
            copy = partial(copy_packet, kind=stream.kind, entry=entry, span_us=(start_us, end_us), place=place)
            with self._reading():
                packet = self._decode(row, copy)
            if packet:
                yield packet

    def _placed(self, block: int, stored_us: Times) -> Times:
        return self._timeline.place(stored_us, np.full(len(stored_us), block)) + self._offset_us

    def _unread_streams(self) -> list[Stream]:
        used = np.unique(self._entries[:, STREAM]).tolist()
        return [stream for stream in self.header.streams if stream.id in used and stream not in self._read_streams]

    def _open(self) -> None:
        self._file = self._open_file()
        try:
            header = read_header(self._file)
        except DAMAGE as error:
            raise RecordingError(f"{self.path} has a damaged or cut header ({error}); copy it again.") from error
        self.header = header
        self.camera = camera = self._choose_event_stream(header)
        self._set_sensor(camera.width, camera.height)
        self._packets = PacketFile(self._file, header, self._report_loss)
        packets = self._packets.indexed()
        if packets is None:
            packets = self._cached(lambda: {"packets": self._packets.walked(self._progress)})["packets"]
        self._inherited = self._packets.assumptions
        self._entries = packets
        self._read_streams = [camera]

        def packets_of(kind: bytes) -> NDArray[np.int64]:
            # Another camera's frames, or frames of another size, would not line up with these events.
            own = [
                s
                for s in header.streams
                if (s.kind, s.source) == (kind, camera.source) and s[3:] in (camera[3:], (0, 0))
            ]
            self._read_streams += own[:1]
            return packets[np.isin(packets[:, STREAM], [stream.id for stream in own[:1]])]

        self._events = packets[(packets[:, STREAM] == camera.id) & (packets[:, ELEMENTS] > 0)]
        self._frames, self._triggers = packets_of(payloads.FRAME), packets_of(payloads.TRIGGERS)
        if not len(self._frames) and any(s.kind == payloads.FRAME and s[2:] != camera[2:] for s in header.streams):
            self._note("Frames from another camera, or of another size, are not read.")
        self._set_blocks(self._events[:, [T_FIRST, T_LAST]])
        self._set_frames(self._frames[:, T_FIRST], self._blocks_before(self._frames))

    def _choose_event_stream(self, header: Header) -> Stream:
        cameras = [stream for stream in header.streams if stream.kind == payloads.EVENTS]
        if not cameras:
            raise RecordingError(f"{self.path} has no event stream; record with events switched on.")
        return cameras[self._choose_camera([camera.source for camera in cameras], "event streams")]

    def _blocks_before(self, packets: NDArray[np.int64]) -> NDArray[np.intp]:
        return self._events[:, PLACE].searchsorted(packets[:, PLACE]) - 1

    def _read_block(self, block: int) -> Events:
        row = self._events[block]
        events = self._decode(row, partial(_decode_indexed_events, int(row[ELEMENTS])))
        return join_events([]) if events is None else events

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        decode = partial(payloads.decode_frame, width=self.width, height=self.height)
        frame = self._decode(self._frames[number], decode)
        return frame.pixels if frame else None

    def _read_triggers(self) -> tuple[Triggers, NDArray[np.intp]]:
        empty = np.zeros(0, TRIGGER_DTYPE)
        decoded = (self._decode(row, payloads.decode_triggers) for row in self._triggers)
        pieces = [empty if piece is None else piece for piece in decoded]
        return np.concatenate([empty, *pieces]), np.repeat(self._blocks_before(self._triggers), list(map(len, pieces)))

    def _decode(self, row: NDArray[np.int64], decode: Callable[[bytes], Decoded]) -> Decoded | None:
        packet = Packet(*row.tolist())
        try:
            return decode(self._packets.content(packet.offset, packet.size))
        except DAMAGE:
            held = f", with the {packet.elements:,} events, frames or samples in it" if packet.elements > 0 else ""
            self._report_loss(f"The packet at byte {packet.offset:,} is damaged, and was skipped{held}.")
            return None


def _decode_indexed_events(count: int, content: bytes) -> Events:
    events = payloads.decode_events(content)
    if len(events) != count:
        raise ValueError("the packet disagrees with the index")
    return events
