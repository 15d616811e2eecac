"""How a type of message is laid out, from its definition in the bag.

A type's name does not settle that: ports of Prophesee's driver to ROS 2 keep the name, and reorder the fields.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from rosbags.interfaces import Nodetype
from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg

from evtrack.ingest.formats.ros.storage import DAMAGE, Topic

Fields: TypeAlias = tuple[tuple[str, str], ...]
"""Each one's name, such as header.stamp.sec, and its type: NumPy's name, or `string`."""

IMAGE = "sensor_msgs/Image"
HEAD = "std_msgs/Header header\nuint32 height\nuint32 width\n"
EVENT = "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity"
RULE = f"{'=' * 80}\n"
# For a bag that has no definitions.
USUAL_DEFINITIONS = {
    IMAGE: f"{HEAD}string encoding\nuint8 is_bigendian\nuint32 step\nuint8[] data",
    **dict.fromkeys(
        ("event_camera_msgs/EventPacket", "event_array_msgs/EventArray"),
        f"{HEAD}uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
    ),
    **{
        f"{package}/EventArray": f"{HEAD}Event[] events\n{RULE}MSG: {package}/Event\n{EVENT}"
        for package in ("dvs_msgs", "prophesee_event_msgs", "dv_ros2_msgs")
    },
}
# The names in a list's events, and what they are called here.
EVENT_FIELDS = {"x": "x", "y": "y", "p|polarity": "on", r"\w+\.sec": "s", r"\w+\.nanosec": "ns"}
# Prophesee's first driver has the sensor's microseconds. In another type, a plain number might be in any unit.
MICROSECOND_LIST = "prophesee_event_msgs/PropheseeEventBuffer"
BYTE_TYPES = dict.fromkeys(("bool", "byte", "char", "octet"), "uint8")
MAX_DEFINITION_LETTERS, MAX_FIELDS = 2**16, 64


class Layout(Struct, frozen=True):
    """Of a message that ends with an array."""

    kind: Literal["image", "packet", "list"]
    """A packet has bytes in an encoding that it names. A list has x, y, on, and either s and ns, or us."""
    head: Fields
    element: Fields
    is_cdr: bool

    def place_element(self, start: int) -> list[int]:
        """The offsets of its fields and of its end. CDR aligns each number to its size, so they depend on the start."""
        offsets = []
        for _, type_name in self.element:
            size = np.dtype(type_name).itemsize
            offsets.append(start + -start % size * self.is_cdr)
            start = offsets[-1] + size
        return [*offsets, start]


@lru_cache(maxsize=64)
def layout_of(topic: Topic, definition: str) -> Layout | None:
    """None unless it holds pictures or events."""
    if topic.type != IMAGE and "event" not in topic.type.lower():
        return None
    # Writers that only pass messages on put a placeholder for the definition.
    for text in (definition, USUAL_DEFINITIONS.get(topic.type, "")):
        try:
            return _describe(topic, *_parse(topic, text))
        except (TypesysError, *DAMAGE):
            continue
    return None


def _parse(topic: Topic, definition: str) -> tuple[Fields, Fields]:
    """The fields before the last, and those of an element if the last is an array."""
    if len(definition) > MAX_DEFINITION_LETTERS:
        raise ValueError("the definition is past the limit")
    name = topic.type.replace("/", "/msg/")
    header = f"{'' if topic.is_cdr else 'uint32 seq'}\nbuiltin_interfaces/Time stamp\nstring frame_id"
    types = get_types_from_msg("int32 sec\nuint32 nanosec", "builtin_interfaces/msg/Time")
    types |= get_types_from_msg(header, "std_msgs/msg/Header")
    if idl_files := re.split(f"{RULE}IDL: .*", definition)[1:]:
        for text in idl_files:
            types |= get_types_from_idl(re.sub("#include.*", "", text))
    else:
        types |= get_types_from_msg(definition, name)

    def flatten(path: str, description: Any) -> Iterator[tuple[str, str]]:
        node, detail = description
        if node == Nodetype.NAME:
            if not types[detail][1]:
                raise ValueError("the type has no fields")
            for field, inner in types[detail][1]:
                yield from flatten(f"{path}.{field}".lstrip("."), inner)
        else:
            yield path, BYTE_TYPES.get(detail[0], detail[0]) if node == Nodetype.BASE else "array"

    head = tuple(islice(flatten("", (Nodetype.NAME, name)), MAX_FIELDS))[:-1]
    last: Any = types[name][1][-1][1]
    return head, tuple(islice(flatten("", last[1][0]), MAX_FIELDS)) if last[0] == Nodetype.SEQUENCE else ()


def _describe(topic: Topic, head: Fields, element: Fields) -> Layout | None:
    types = {type_name for _, type_name in element} | {type_name for _, type_name in head if type_name != "string"}
    if not all(re.fullmatch(r"(u?int|float)\d\d?", type_name) for type_name in types):
        return None
    if element == (("", "uint8"),) and ("encoding", "string") in head:
        return Layout("image" if topic.type == IMAGE else "packet", head, element, topic.is_cdr)
    names = EVENT_FIELDS | ({"t": "us"} if topic.type == MICROSECOND_LIST else {})
    element = tuple(
        (next((ours for theirs, ours in names.items() if re.fullmatch(theirs, name)), ""), type_name)
        for name, type_name in element
    )
    integers = sorted(name for name, type_name in element if name and "int" in type_name)
    is_list = integers in (["ns", "on", "s", "x", "y"], ["on", "us", "x", "y"])
    return Layout("list", head, element, topic.is_cdr) if is_list else None
