"""Find an AEDAT4 file's packets: from its index or, in a cut or unfinished file, by walking through it."""

import re
import struct
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import NO_INDEX, Header
from evtrack.ingest.formats.aedat4.payloads import DAMAGE, ELEMENTS, MAX_PAYLOAD_BYTES, PLACE, SIZE, Packet
from evtrack.ingest.shared_file import SharedFile

PACKET_HEADER = struct.Struct("<ii")
SEARCH_BYTES = 2**20
# How a payload begins, for finding the next one after damage: a compressor's magic, or a FlatBuffer's identifier.
PAYLOAD_START = re.compile(rb"(?=.{8}(?:\x04\x22\x4d\x18|\x28\xb5\x2f\xfd|.{8}(?:EVTS|FRME|TRIG|IMUS)))", re.DOTALL)


class PacketFile:
    def __init__(self, file: SharedFile, header: Header, report_loss: Callable[[str], None]) -> None:
        """`file` stands at the first packet."""
        self._file, self._header, self._report_loss = file, header, report_loss
        self._kinds = {stream.id: stream.kind for stream in header.streams}
        self.assumptions = header.assumptions
        """Those stored with a converted file. The header has the early ones, and the index has all."""
        self._data_start, self._size = file.tell(), file.size

    def content(self, offset: int, size: int) -> bytes:
        """A decompressed payload. Raises one of DAMAGE."""
        if not (0 < size <= MAX_PAYLOAD_BYTES and 0 <= offset <= self._size - size):
            raise ValueError("payload lies outside the file")
        return payloads.decompress(self._file.read_at(offset, size), self._header.compression)

    def indexed(self) -> NDArray[np.int64] | None:
        """(packets, 6) from the file's own index; None if that is missing, damaged or without times."""
        index_offset = self._header.index_offset
        try:
            content = self.content(index_offset, self._size - index_offset)
            packets = payloads.decode_index(content)
            self.assumptions = payloads.decode_index_assumptions(content) or self.assumptions
        except DAMAGE:
            return None
        # The packets must tile the data exactly, or some would go missing without a word.
        ends = np.append(self._data_start, packets[:, PLACE] + packets[:, SIZE])
        tiled = np.array_equal(ends, np.append(packets[:, PLACE] - PACKET_HEADER.size, index_offset))
        return packets if tiled and packets[:, ELEMENTS].any() else None

    def walked(self, progress: Callable[[float], object]) -> NDArray[np.int64]:
        """(packets, 6): every intact one."""
        index_offset = self._header.index_offset
        if index_offset == NO_INDEX:
            self._report_loss("The recording was not closed properly, so its last moments may be missing.")
        elif index_offset > self._size:
            self._report_loss(f"The file is cut short: {index_offset - self._size:,} bytes of data are missing.")
        packets = self._walk(index_offset if self._data_start <= index_offset <= self._size else self._size, progress)
        return np.fromiter(packets, np.dtype((np.int64, 6)))

    def _walk(self, end: int, progress: Callable[[float], object]) -> Iterator[Packet]:
        position = self._data_start
        while position < end:
            progress(position / end)
            packet = self._packet_at(position)
            if packet is None:
                packet = self._next_intact_packet(position + 1, end)
                resumed = packet.offset - PACKET_HEADER.size if packet else end
                self._report_loss(f"Bytes {position:,} to {resumed:,} are damaged or incomplete, and were skipped.")
                if packet is None:
                    return
            yield packet
            position = packet.offset + packet.size

    def _next_intact_packet(self, start: int, end: int) -> Packet | None:
        for base in range(start, end, SEARCH_BYTES):
            for match in PAYLOAD_START.finditer(self._file.read_at(base, SEARCH_BYTES + 20)):
                if packet := self._packet_at(base + match.start()):
                    return packet
        return None

    def _packet_at(self, position: int) -> Packet | None:
        try:
            stream, size = PACKET_HEADER.unpack(self._file.read_at(position, PACKET_HEADER.size))
            return self._inspect(position + PACKET_HEADER.size, stream, size)
        except DAMAGE:
            return None

    def _inspect(self, offset: int, stream: int, size: int) -> Packet:
        if stream not in self._kinds:
            raise ValueError("unknown stream")
        content = self.content(offset, size)
        if self._kinds[stream] == payloads.EVENTS and len(times_us := payloads.decode_events(content)["t_us"]):
            return Packet(offset, stream, size, len(times_us), int(times_us[0]), int(times_us[-1]))
        if self._kinds[stream] == payloads.FRAME:
            t_us = payloads.decode_frame_time(content)
            return Packet(offset, stream, size, 1, t_us, t_us)
        return Packet(offset, stream, size, 0, 0, 0)
