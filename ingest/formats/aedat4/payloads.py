"""What AEDAT4's packets hold: events, a frame, triggers, or the index of all packets."""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import flatbuffers
import lz4.frame
import numpy as np
import zstandard
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, TRIGGER_DTYPE, CameraFrame, Events, Triggers, join_events
from evtrack.ingest.formats.aedat4.tables import Table, add_struct_vector, add_table, add_table_vector, finish

EVENTS, FRAME, TRIGGERS, INDEX = b"EVTS", b"FRME", b"TRIG", b"FTAB"
UNCOMPRESSED, LZ4, LZ4_HIGH, ZSTD, ZSTD_HIGH = range(5)
MAX_PAYLOAD_BYTES = 2**28
DAMAGE = (ValueError, RuntimeError, IndexError, struct.error, zstandard.ZstdError)
"""What decoding a damaged payload raises."""

OFFSET = "UOffsetTRelative"
# A frame's format is an OpenCV type: the depth in the low three bits, and the channel count less one above them.
PIXEL_TYPES: dict[int, np.dtype[Any]] = {0: np.dtype("u1"), 2: np.dtype("<u2")}
FRAME_TIME, FRAME_FORMAT, FRAME_WIDTH, FRAME_HEIGHT, FRAME_LEFT, FRAME_TOP, FRAME_PIXELS = 0, 5, 6, 7, 8, 9, 10
# A slot of the index that only evtrack uses; FlatBuffers readers pass over those that they do not know.
INDEX_ASSUMPTIONS = 15


class Packet(NamedTuple):
    """An entry of the index. `offset` and `size` are the payload's, after the 8-byte packet header."""

    offset: int
    stream: int
    size: int
    elements: int
    t_first_us: int
    t_last_us: int


PLACE, STREAM, SIZE, ELEMENTS, T_FIRST, T_LAST = range(6)
"""The same fields, as the columns of a (packets, 6) array."""


def decompress(payload: bytes, compression: int) -> bytes:
    if compression in (LZ4, LZ4_HIGH):
        # LZ4 expands at most 255-fold, so a small payload is safe as it is. A large one is held to its stated size.
        if (
            255 * len(payload) <= MAX_PAYLOAD_BYTES
            and not lz4.frame.get_frame_info(payload)["content_size"] > MAX_PAYLOAD_BYTES
        ):
            content = lz4.frame.decompress(payload)
        else:
            size = _stated_size(lz4.frame.LZ4FrameDecompressor().decompress(payload[: 2**23], 4))
            content = lz4.frame.LZ4FrameDecompressor().decompress(payload, 4 + size)
    elif compression in (ZSTD, ZSTD_HIGH):
        size = _stated_size(zstandard.ZstdDecompressor().stream_reader(payload).read(4))
        content = zstandard.ZstdDecompressor().stream_reader(payload).read(4 + size)
    else:
        content = payload
    if len(content) != 4 + _stated_size(content):
        raise ValueError("payload is cut short")
    return content


def _stated_size(content: bytes) -> int:
    (size,) = struct.unpack_from("<I", content)
    if not 0 < size <= MAX_PAYLOAD_BYTES:
        raise ValueError("payload has an impossible size")
    return size


def decode_events(content: bytes) -> Events:
    events = Table.root(content, EVENTS).array(0, EVENT_DTYPE)
    return events if events.flags.aligned else join_events([events])


def encode_events(events: Events) -> bytes:
    builder = flatbuffers.Builder(events.nbytes + 64)
    vector = add_struct_vector(builder, events)
    # NumPy leaves each record's padding as it found the memory, which has no place in a file and does not compress.
    np.frombuffer(builder.Bytes, "<u8", 2 * len(events), len(builder.Bytes) - events.nbytes)[1::2] &= 2**40 - 1
    return finish(builder, add_table(builder, {0: (OFFSET, vector)}), EVENTS)


def decode_frame_time(content: bytes) -> int:
    return Table.root(content, FRAME).scalar(FRAME_TIME, "q")


def decode_frame(content: bytes, width: int, height: int) -> CameraFrame:
    """A frame that covers only a region of interest is placed on a black one of `width` × `height`."""
    table = Table.root(content, FRAME)
    extra_channels, depth = divmod(table.scalar(FRAME_FORMAT, "B"), 8)
    if depth not in PIXEL_TYPES or extra_channels not in (0, 2, 3):
        raise ValueError("unknown pixel format")
    w, h, left, top = (table.scalar(slot, "H") for slot in (FRAME_WIDTH, FRAME_HEIGHT, FRAME_LEFT, FRAME_TOP))
    stored = table.array(FRAME_PIXELS, np.uint8).view(PIXEL_TYPES[depth]).reshape(h, w, extra_channels + 1)
    stored = stored[..., 2::-1] if extra_channels else stored[..., 0]
    pixels = np.zeros((height, width, *stored.shape[2:]), stored.dtype)
    pixels[top : top + h, left : left + w] = stored
    return CameraFrame(table.scalar(FRAME_TIME, "q"), pixels)


def encode_frame(frame: CameraFrame) -> bytes:
    pixels = frame.pixels[..., ::-1] if frame.pixels.ndim == 3 else frame.pixels[..., None]
    height, width, channels = pixels.shape
    depth = next(depth for depth, dtype in PIXEL_TYPES.items() if dtype == pixels.dtype)
    builder = flatbuffers.Builder(pixels.nbytes + 128)
    fields = {
        FRAME_PIXELS: (OFFSET, builder.CreateByteVector(pixels.tobytes())),
        FRAME_TIME: ("Int64", frame.t_us),
        FRAME_FORMAT: ("Int8", 8 * (channels - 1) + depth),
        FRAME_WIDTH: ("Int16", width),
        FRAME_HEIGHT: ("Int16", height),
    }
    return finish(builder, add_table(builder, fields), FRAME)


def decode_triggers(content: bytes) -> Triggers:
    rows = Table.root(content, TRIGGERS).tables(0)
    return np.array([(row.scalar(0, "q"), row.scalar(1, "b")) for row in rows], TRIGGER_DTYPE)


def encode_triggers(triggers: Triggers) -> bytes:
    builder = flatbuffers.Builder()
    rows = [add_table(builder, {0: ("Int64", t_us), 1: ("Int8", kind)}) for t_us, kind in triggers.tolist()]
    return finish(builder, add_table(builder, {0: (OFFSET, add_table_vector(builder, rows))}), TRIGGERS)


def decode_index(content: bytes) -> NDArray[np.int64]:
    """(packets, 6). Early writers left the element count and the times at zero."""
    place, stream_and_size, *counts = Table.root(content, INDEX).table_columns(0, range(5))
    return np.stack([place, stream_and_size.astype(np.int32), stream_and_size >> 32, *counts], axis=1)


def decode_index_assumptions(content: bytes) -> list[str]:
    return decode_assumptions(Table.root(content, INDEX).array(INDEX_ASSUMPTIONS, np.uint8).tobytes())


def decode_assumptions(text: bytes | str) -> list[str]:
    """From a JSON list; an empty text holds none."""
    assumptions = json.loads(text or "[]")
    if not isinstance(assumptions, list):
        raise ValueError("the assumptions are no list")
    return list(map(str, assumptions))


def encode_index(packets: NDArray[np.int64], assumptions: Sequence[str] = ()) -> bytes:
    """packets: (count, 6), with the fields of Packet."""
    builder = flatbuffers.Builder()
    rows = []
    for offset, stream, size, *counts in map(np.ndarray.tolist, packets):
        # Slot 1 is a struct of two 32-bit integers, which has the same bytes as this one of 64 bits.
        values = (offset, size << 32 | stream, *counts)
        rows.append(add_table(builder, {slot: ("Int64", value) for slot, value in enumerate(values)}))
    fields = {0: (OFFSET, add_table_vector(builder, rows))}
    if assumptions:
        fields[INDEX_ASSUMPTIONS] = OFFSET, builder.CreateString(json.dumps(list(assumptions)))
    return finish(builder, add_table(builder, fields), INDEX)
