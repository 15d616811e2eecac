"""Reads an OSC message under the rules of Bonsai's parser, which goes by the type tag that the user typed."""

import io
import struct

MAX_ARGUMENTS = 8
NUMBERS = {"i": ">i", "h": ">q", "f": ">f", "d": ">d"}


def parse_like_bonsai(datagram, type_tag):
    """The address, and the arguments with a tuple for each array."""
    reader = io.BytesIO(datagram)

    def text():
        read = b""
        while b"\0" not in read:
            read += struct.unpack("4s", reader.read(4))[0]
        return read.partition(b"\0")[0].decode("ascii")

    def group(arguments):
        if len(arguments) > MAX_ARGUMENTS:
            raise ValueError("more than eight arguments")
        return tuple(arguments)

    address, sent_tag, levels = text(), text(), [[]]
    for kind in type_tag:
        if kind == "[":
            levels.append([])
        elif kind == "]":
            array = group(levels.pop())
            levels[-1].append(array)
        elif kind == "s":
            levels[-1].append(text())
        else:
            levels[-1] += struct.unpack(NUMBERS[kind], reader.read(struct.calcsize(NUMBERS[kind])))
    assert (sent_tag, reader.read()) == (f",{type_tag}", b"")
    return address, group(*levels)
