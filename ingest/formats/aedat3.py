"""cAER's AEDAT 3.1: comment lines, then little-endian packets that each hold one type of event."""

import re
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import FALLING_EDGE, PULSE, RISING_EDGE, Triggers, join_events, make_events, make_triggers
from evtrack.ingest.formats.chips import CHIPS, chip_named
from evtrack.ingest.formats.text_header import read_header
from evtrack.ingest.scanned import Decoded, ScannedRecording, State
from evtrack.ingest.shared_file import SharedFile

PACKET_HEADER = struct.Struct("<hhiiiiii")
SPECIAL, POLARITY, FRAME = range(3)
IMU_KINDS = (3, 4)
RECORD_DTYPE = np.dtype([("data", "<u4"), ("t_us", "<i4")])
# The info word; the start and end of the frame and of its exposure; width, height, left and top.
FRAME_HEADER = struct.Struct("<I8i")
TRIGGER_KINDS = {2: RISING_EDGE, 3: FALLING_EDGE, 4: PULSE}
MAX_PACKET_BYTES = 2**28
BLOCK_BYTES = 2**20
# A polarity packet's type, any source, its record size and its time's place: how the next one is found after damage.
POLARITY_HEADER = re.compile(rb"\x01\0..\x08\0\0\0\x04\0\0\0", re.DOTALL)


class Packet(NamedTuple):
    kind: int
    source: int
    record_bytes: int
    time_place: int
    overflows: int
    capacity: int
    number: int
    valid: int

    @property
    def is_plausible(self) -> bool:
        sized = self.record_bytes >= 8 and self.record_bytes * self.capacity <= MAX_PACKET_BYTES
        counted = 0 <= self.valid <= self.number <= self.capacity
        return sized and counted and 0 <= self.overflows < 2**20 and (self.kind > POLARITY or self.record_bytes == 8)


class Aedat3Recording(ScannedRecording):
    format = "AEDAT 3.1"
    own_options = ("chip", "camera")

    def _open(self) -> None:
        with self.path.open("rb") as file:
            header = "\n".join(read_header(file, b"#", b"#!END-HEADER"))
            data_start = file.tell()
        if (encoding := re.search(r"^#Format: *(.*)", header, re.M)) and encoding[1].upper() != "RAW":
            raise RecordingError(f"{self.path} is compressed ({encoding[1][:40]}); save it again with the format RAW.")
        sources = re.findall(r"^#Source (\d{1,5}): *(.*)", header, re.M) or [("-1", "")]
        chosen = self._choose_camera([name for _, name in sources], "cameras")
        number, name = sources.pop(chosen)
        self._unread = [f"the camera {other}" for _, other in sources]
        # A DVXplorer's name does not tell its size.
        stated = None if "dvxplorer" in name.lower() else chip_named(name)
        if stated and self.options.chip not in (None, stated):
            raise RecordingError(f"{self.path} comes from a {name[:80]}, not a {self.options.chip}; leave out chip.")
        self._source = int(number) if sources else None
        chip = self.options.chip or stated
        self._scan(np.array([data_start], np.int64), CHIPS[chip].size if chip else None)

    def _decode(self, state: State) -> Decoded:
        pieces, triggers, frames, stop = [], [make_triggers([], PULSE)], [], state[0] + BLOCK_BYTES
        file, size = self._file, self._file.size
        while state[0] < min(stop, size):
            packet = _packet_at(file, start := int(state[0]))
            if not packet.is_plausible:
                later = file.find(POLARITY_HEADER, start + 1)
                state[0] = next((offset for offset in later if _packet_at(file, offset).is_plausible), size)
                self._report_loss(f"Bytes {start:,} to {state[0]:,} are damaged or incomplete, and were skipped.")
                continue
            content = file.read(packet.record_bytes * packet.number)
            state[0] = start + PACKET_HEADER.size + packet.record_bytes * packet.capacity
            if state[0] > size:
                self._report_loss("The file is cut inside its last packet.")
            if self._source not in (None, packet.source):
                continue
            if packet.kind == FRAME:
                frames += _frame_places(packet, content, start + PACKET_HEADER.size)
            elif packet.kind in (SPECIAL, POLARITY):
                records = np.frombuffer(content, RECORD_DTYPE, len(content) // 8)
                records = records[records["data"] & 1 == 1]
                if len(records) < packet.valid and state[0] <= size:
                    self._report_loss(f"The packet at byte {start:,} is damaged, and some of its events are lost.")
                data, t_us = records["data"], records["t_us"].astype(np.int64) + (packet.overflows << 31)
                if packet.kind == POLARITY:
                    pieces.append(make_events(t_us, data >> 17, data >> 2 & 0x7FFF, data & 2))
                else:
                    triggers += _triggers(data >> 1 & 0x7F, t_us)
            elif packet.valid:
                self._leave_unread(
                    "the IMU samples" if packet.kind in IMU_KINDS else f"the packets of type {packet.kind}"
                )
        return Decoded(join_events(pieces), np.concatenate(triggers), frames)

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        _, start, end, _ = self._index["frames"][number].tolist()
        content = self._file.read_at(start, end - start)
        info, *_, width, height, left, top = FRAME_HEADER.unpack_from(content)
        channels = info >> 1 & 7
        fits = min(left, top, width, height) >= 0 and left + width <= self.width and top + height <= self.height
        if not fits or channels not in (1, 3, 4) or FRAME_HEADER.size + 2 * width * height * channels > len(content):
            self._report_loss(f"The frame at byte {start:,} is damaged, and was skipped.")
            return None
        stored = np.frombuffer(content, "<u2", width * height * channels, FRAME_HEADER.size)
        pixels = np.zeros((self.height, self.width, min(channels, 3)), np.uint16)
        pixels[top : top + height, left : left + width] = stored.reshape(height, width, channels)[..., :3]
        return pixels[..., 0] if channels == 1 else pixels


def _triggers(types: NDArray[Any], t_us: NDArray[np.int64]) -> list[Triggers]:
    return [make_triggers(t_us[types == special], kind) for special, kind in TRIGGER_KINDS.items()]


def _frame_places(packet: Packet, content: bytes, start: int) -> list[tuple[int, int, int]]:
    places = []
    for offset in range(0, len(content) - packet.record_bytes + 1, packet.record_bytes):
        if packet.record_bytes >= FRAME_HEADER.size and content[offset] & 1:
            exposure_end_us = FRAME_HEADER.unpack_from(content, offset)[4] + (packet.overflows << 31)
            places.append((exposure_end_us, start + offset, start + offset + packet.record_bytes))
    return places


def _packet_at(file: SharedFile, start: int) -> Packet:
    return Packet(*PACKET_HEADER.unpack(file.read_at(start, PACKET_HEADER.size).ljust(PACKET_HEADER.size, b"\0")))
