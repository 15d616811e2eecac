"""Write AEDAT4 that dv-processing opens."""

from array import array
from collections.abc import Sequence
from types import TracebackType
from typing import BinaryIO, Self
from xml.etree.ElementTree import Element

import lz4.frame
import numpy as np

from evtrack.events import CameraFrame, Events, Triggers
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import NO_INDEX, Stream, encode_header
from evtrack.ingest.formats.aedat4.packets import PACKET_HEADER
from evtrack.ingest.formats.aedat4.payloads import Packet

EVENTS_PER_PACKET = 2**16


class Aedat4Writer:
    """Each packet is flushed as it is written, so the file is readable at any moment; `finish` adds the index.

    Each stream must be written in time order. A failed write raises OSError. The caller owns `file`.
    """

    def __init__(
        self,
        file: BinaryIO,
        width: int,
        height: int,
        camera: str,
        frames: bool = False,
        triggers: bool = False,
        copied: Sequence[Element] = (),
        assumptions: Sequence[str] = (),
    ) -> None:
        """`copied` describes further streams, as another file's header does."""
        self.assumptions = assumptions
        """What was assumed or repaired in reading the events. The list may be replaced until `finish`."""
        self._early_assumptions = tuple(assumptions)
        self._copied = copied
        kinds = [payloads.EVENTS] + [payloads.FRAME] * frames + [payloads.TRIGGERS] * triggers
        self._streams = {kind: Stream(index, kind, camera, width, height) for index, kind in enumerate(kinds)}
        self._file = file
        # Flat, because a recording of hours has millions of packets.
        self._index = array("q")
        self._write_header(NO_INDEX)

    def write_events(self, events: Events) -> None:
        for first in range(0, len(events), EVENTS_PER_PACKET):
            part = events[first : first + EVENTS_PER_PACKET]
            self._write(payloads.EVENTS, payloads.encode_events(part), len(part), part["t_us"][0], part["t_us"][-1])

    def write_frame(self, frame: CameraFrame) -> None:
        self._write(payloads.FRAME, payloads.encode_frame(frame), 1, frame.t_us, frame.t_us)

    def write_triggers(self, triggers: Triggers) -> None:
        if len(triggers):
            content = payloads.encode_triggers(triggers)
            self._write(payloads.TRIGGERS, content, len(triggers), triggers["t_us"][0], triggers["t_us"][-1])

    def write_copy(self, number: int, content: bytes, elements: int, t_first_us: int, t_last_us: int) -> None:
        """An uncompressed packet of the stream `copied[number]`."""
        self._write_packet(len(self._streams) + number, content, elements, t_first_us, t_last_us)

    def finish(self) -> None:
        index_offset = self._file.tell()
        packets = np.reshape(self._index, (-1, len(Packet._fields)))
        self._file.write(lz4.frame.compress(payloads.encode_index(packets, self.assumptions)))
        self._file.flush()
        self._write_header(index_offset)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        # After a failed write the file's end is unknown; without an index, readers walk it and keep what is whole.
        if not isinstance(error, OSError):
            self.finish()

    def _write_header(self, index_offset: int) -> None:
        self._file.seek(0)
        streams = list(self._streams.values())
        self._file.write(encode_header(streams, index_offset, copied=self._copied, assumptions=self._early_assumptions))
        self._file.flush()

    def _write(self, kind: bytes, content: bytes, elements: int, t_first_us: int, t_last_us: int) -> None:
        self._write_packet(self._streams[kind].id, content, elements, t_first_us, t_last_us)

    def _write_packet(self, stream: int, content: bytes, elements: int, t_first_us: int, t_last_us: int) -> None:
        payload = lz4.frame.compress(content)
        offset = self._file.tell() + PACKET_HEADER.size
        self._file.write(PACKET_HEADER.pack(stream, len(payload)) + payload)
        self._file.flush()
        self._index.extend(Packet(offset, stream, len(payload), elements, int(t_first_us), int(t_last_us)))
