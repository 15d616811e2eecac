"""The start of an AEDAT4 file: the compression, where the index is, and an XML list of the streams."""

import json
import struct
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

import flatbuffers
import numpy as np

from evtrack.ingest.formats.aedat4.payloads import EVENTS, FRAME, LZ4, OFFSET, TRIGGERS, ZSTD_HIGH, decode_assumptions
from evtrack.ingest.formats.aedat4.tables import Table, add_table, finish
from evtrack.ingest.shared_file import SharedFile

MAGIC = b"#!AER-DAT4.0\r\n"
NO_INDEX = -1
MAX_HEADER_BYTES = 2**24
ASSUMPTIONS_KEY = "evtrackAssumptions"
STREAM_NAMES = {EVENTS: "events", FRAME: "frames", TRIGGERS: "triggers"}


class Stream(NamedTuple):
    id: int
    kind: bytes
    source: str
    """The camera's name."""
    width: int
    height: int


class Header(NamedTuple):
    compression: int
    index_offset: int
    streams: list[Stream]
    nodes: dict[int, ElementTree.Element]
    """Each stream's whole description, by its id."""
    assumptions: list[str]


def read_header(file: BinaryIO | SharedFile) -> Header:
    """Leaves `file` at the first packet. Raises one of DAMAGE."""
    (size,) = struct.unpack("<I", file.read(len(MAGIC) + 4)[len(MAGIC) :])
    if size > MAX_HEADER_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_HEADER_BYTES // 2**20} MiB")
    table = Table.root(file.read(size), b"IOHE", start=0)
    if table.scalar(0, "I") > ZSTD_HIGH:
        raise ValueError("unknown compression")
    try:
        root = ElementTree.fromstring(table.array(2, np.uint8).tobytes())
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from error
    nodes = {int(node.get("name", "")): node for node in root.iterfind("node[@name='outInfo']/node")}
    streams = sorted(map(_parse_stream, nodes.values()))
    assumptions = decode_assumptions(root.findtext(f".//attr[@key='{ASSUMPTIONS_KEY}']", ""))
    return Header(table.scalar(0, "I"), table.scalar(1, "q", NO_INDEX), streams, nodes, assumptions)


def stream_name(node: ElementTree.Element) -> str:
    return node.findtext("attr[@key='originalOutputName']") or f"number {node.get('name')}"


def _parse_stream(node: ElementTree.Element) -> Stream:
    values = {attribute.get("key"): attribute.text or "" for attribute in node.iter("attr")}
    size = (int(values.get(key, 0)) for key in ("sizeX", "sizeY"))
    return Stream(int(node.get("name", "")), values.get("typeIdentifier", "").encode(), values.get("source", ""), *size)


def encode_header(
    streams: Sequence[Stream],
    index_offset: int,
    compression: int = LZ4,
    copied: Sequence[ElementTree.Element] = (),
    assumptions: Sequence[str] = (),
) -> bytes:
    """`compression` is LZ4 or none. The length does not depend on `index_offset`, so it can be rewritten in place.

    `copied` describes further streams, from another file's header. They are numbered on from `streams`.
    """
    compression_name = "LZ4" if compression else "NONE"
    root = ElementTree.Element("dv", version="2.0")
    outputs = _add_node(root, "outInfo", {})
    for stream in streams:
        description = {
            "compression": compression_name,
            "originalModuleName": "evtrack",
            "originalOutputName": STREAM_NAMES[stream.kind],
            "typeDescription": STREAM_NAMES[stream.kind],
            "typeIdentifier": stream.kind.decode(),
        }
        size = {} if stream.kind == TRIGGERS else {"sizeX": stream.width, "sizeY": stream.height}
        notes = {ASSUMPTIONS_KEY: json.dumps(list(assumptions))} if assumptions and stream.kind == EVENTS else {}
        _add_node(_add_node(outputs, str(stream.id), description), "info", {**size, "source": stream.source, **notes})
    for number, node in enumerate(copied, len(streams)):
        copy = _add_copy(outputs, str(number), node)
        for attribute in copy.iterfind("attr[@key='compression']"):
            attribute.text = compression_name
    builder = flatbuffers.Builder()
    text = builder.CreateString(ElementTree.tostring(root))
    table = add_table(builder, {0: ("Int32", compression), 1: ("Int64", index_offset), 2: (OFFSET, text)})
    return MAGIC + finish(builder, table, b"IOHE")


def _add_node(parent: ElementTree.Element, name: str, values: Mapping[str, object]) -> ElementTree.Element:
    node = ElementTree.SubElement(parent, "node", name=name, path=f"{parent.get('path', '/')}{name}/")
    for key, value in values.items():
        kind = "int" if isinstance(value, int) else "string"
        ElementTree.SubElement(node, "attr", key=key, type=kind).text = str(value)
    return node


def _add_copy(parent: ElementTree.Element, name: str, original: ElementTree.Element) -> ElementTree.Element:
    node = _add_node(parent, name, {})
    node.extend(map(deepcopy, original.iterfind("attr")))
    for child in original.iterfind("node"):
        _add_copy(node, child.get("name", ""), child)
    return node
