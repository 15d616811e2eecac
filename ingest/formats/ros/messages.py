"""The ROS messages that hold events and pictures, as ROS 1 and ROS 2 (little-endian CDR) serialise them.

Each begins with a header, a height and a width. CDR aligns each number to its size, counted from after a 4-byte prefix.
"""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.storage import Topic, decompress

# Lists of x, y, time and polarity.
EVENT_LISTS = ("dvs_msgs/EventArray", "prophesee_event_msgs/EventArray")
# Bytes in an encoding that the message names.
EVENT_PACKETS = ("event_camera_msgs/EventPacket", "event_array_msgs/EventArray")
IMAGE = "sensor_msgs/Image"
ROS1_LIST, CDR_LIST = "ROS 1 list", "CDR list"
"""What stands for the encoding of a list."""
# The type of a level, and which channels to take, of how many. A Bayer mosaic is shown as it is.
PIXELS: dict[str, tuple[str, int | list[int], int]] = {
    **dict.fromkeys(("mono8", "8UC1", "bayer_rggb8", "bayer_bggr8", "bayer_gbrg8", "bayer_grbg8"), ("u1", 0, 1)),
    "mono16": ("u2", 0, 1),
    "rgb8": ("u1", [0, 1, 2], 3),
    "bgr8": ("u1", [2, 1, 0], 3),
    "rgba8": ("u1", [0, 1, 2], 4),
    "bgra8": ("u1", [2, 1, 0], 4),
}
# After ROS 1's sequence number or CDR's prefix: the stamp's seconds and nanoseconds, and the length of a name.
HEADER = struct.Struct("<4xIII")
SIZE_AND_COUNT = struct.Struct("<III")
# A packet's sequence number, its time base, and the length of its encoding's name.
PACKET = struct.Struct("<8xQI")
LENGTH = struct.Struct("<I")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Content(NamedTuple):
    stamp_us: int
    width: int
    height: int
    encoding: str
    data: memoryview
    time_base_ns: int
    """Of a packet."""
    is_big_endian: bool


def parse(message: memoryview, topic: Topic) -> Content:
    """Raises ValueError or struct.error unless the message is whole."""
    is_cdr = topic.is_cdr
    if is_cdr and message[0]:
        # The recorder can compress each message by itself.
        if message[:4] != ZSTD_MAGIC:
            raise ValueError("the message is not CDR")
        message = memoryview(decompress(bytes(message), b"zstd"))
    seconds, nanoseconds, name_size = HEADER.unpack_from(message)
    stamp_us, pad = seconds * 1_000_000 + nanoseconds // 1000, 3 * is_cdr
    offset = HEADER.size + name_size + pad & ~pad
    height, width, count = SIZE_AND_COUNT.unpack_from(message, offset)
    time_base_ns = is_big_endian = 0
    if topic.type in EVENT_LISTS:
        offset += SIZE_AND_COUNT.size
        encoding, size = (CDR_LIST, max(0, 16 * count - 3)) if is_cdr else (ROS1_LIST, 13 * count)
    else:
        if topic.type == IMAGE:
            offset += SIZE_AND_COUNT.size
        else:
            offset += 8
            if is_cdr:
                # A multiple of eight, after the prefix.
                offset |= 4
            time_base_ns, count = PACKET.unpack_from(message, offset)
            offset += PACKET.size
        encoding, is_big_endian = str(message[offset : offset + count - is_cdr], "ascii"), message[offset + count]
        offset = offset + count + 1 + pad & ~pad
        if topic.type == IMAGE:
            # The length of a row, which follows from the rest.
            offset += LENGTH.size
        (size,) = LENGTH.unpack_from(message, offset)
        offset += LENGTH.size
    # Some writers pad a message to a multiple of four or eight bytes.
    if not 0 <= len(message) - offset - size < 8:
        raise ValueError("the message has the wrong length")
    data = message[offset : offset + size]
    return Content(stamp_us, width, height, encoding, data, time_base_ns, bool(is_big_endian))


def decode_image(image: Content) -> NDArray[Any]:
    """(height, width) grey or (height, width, 3) RGB."""
    level, channels, count = PIXELS[image.encoding]
    rows = np.frombuffer(image.data, (">" if image.is_big_endian else "<") + level).reshape(image.height, -1)
    return rows[:, : image.width * count].reshape(image.height, image.width, count)[..., channels].astype(level)
