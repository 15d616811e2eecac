"""An AEDAT4 file as a recording. Each event packet is a block."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import TRIGGER_DTYPE, Events, Triggers, join_events
from evtrack.ingest.aedat4 import payloads
from evtrack.ingest.aedat4.header import Header, Stream, read_header
from evtrack.ingest.aedat4.packets import PacketFile
from evtrack.ingest.aedat4.payloads import DAMAGE, ELEMENTS, PLACE, STREAM, T_FIRST, T_LAST, Packet
from evtrack.ingest.options import choose
from evtrack.ingest.recording import Recording

Decoded = TypeVar("Decoded")


class Aedat4Recording(Recording):
    format = "AEDAT4"
    own_options = ("camera",)

    def _open(self) -> None:
        self._file = self._open_file()
        try:
            header = read_header(self._file)
        except DAMAGE as error:
            raise RecordingError(f"{self.path} has a damaged or cut header ({error}); copy it again.") from error
        camera = self._choose_camera(header)
        self._set_sensor(camera.width, camera.height)
        self._packets = PacketFile(self._file, header, self._report_loss)
        packets = self._packets.indexed()
        if packets is None:
            packets = self._cached(lambda: {"packets": self._packets.walked(self._progress)})["packets"]

        def packets_of(kind: bytes) -> NDArray[np.int64]:
            # Another camera's frames, or frames of another size, would not line up with these events.
            own = [
                s
                for s in header.streams
                if (s.kind, s.source) == (kind, camera.source) and s[3:] in (camera[3:], (0, 0))
            ]
            return packets[np.isin(packets[:, STREAM], [stream.id for stream in own[:1]])]

        self._events = packets[(packets[:, STREAM] == camera.id) & (packets[:, ELEMENTS] > 0)]
        self._frames, self._triggers = packets_of(payloads.FRAME), packets_of(payloads.TRIGGERS)
        if not len(self._frames) and any(s.kind == payloads.FRAME and s[2:] != camera[2:] for s in header.streams):
            self._note("Frames from another camera, or of another size, are not read.")
        self._set_blocks(self._events[:, [T_FIRST, T_LAST]])
        self._set_frames(self._frames[:, T_FIRST], self._blocks_before(self._frames))

    def _choose_camera(self, header: Header) -> Stream:
        cameras = [stream for stream in header.streams if stream.kind == payloads.EVENTS]
        if not cameras:
            raise RecordingError(f"{self.path} has no event stream; record with events switched on.")
        names = [camera.source for camera in cameras]
        camera = cameras[choose(names, self.options.camera, "cameras")]
        if len(cameras) > 1:
            self._note(
                f"Of the event streams {', '.join(names[:8])}, {camera.source} is read. Choose with camera=NAME."
            )
        return camera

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
            held = f", with the {packet.elements:,} events or frames in it" if packet.elements > 0 else ""
            self._report_loss(f"The packet at byte {packet.offset:,} is damaged, and was skipped{held}.")
            return None


def _decode_indexed_events(count: int, content: bytes) -> Events:
    events = payloads.decode_events(content)
    if len(events) != count:
        raise ValueError("the packet disagrees with the index")
    return events
