"""What a bag's topics hold, learnt from their first messages, and which of them belong to one camera."""

from functools import cached_property
from pathlib import PurePosixPath

from msgspec import Struct

from evtrack.ingest.formats.ros import codecs
from evtrack.ingest.formats.ros.definitions import Layout, layout_of
from evtrack.ingest.formats.ros.images import PIXELS
from evtrack.ingest.formats.ros.messages import HEIGHT, WIDTH, ZSTD_MAGIC, Parser
from evtrack.ingest.formats.ros.storage import Messages, Storage, Topic
from evtrack.ingest.recording import Progress


class Stream(Struct, dict=True):
    topic: Topic
    channels: list[list[int]] = []
    """For each part of the bag, the topic's channels in it."""
    layout: Layout | None = None
    """None unless it holds pictures or events, and most of some block's messages are intact."""
    encoding: str = ""
    size: tuple[int, int] = (0, 0)
    is_packed: bool = False
    """Whether the recorder compressed each message by itself."""

    @property
    def kind(self) -> str | None:
        return self.layout.kind if self.layout else None

    @property
    def namespace(self) -> PurePosixPath:
        return PurePosixPath("/", self.topic.name).parent

    @property
    def has_events(self) -> bool:
        return self.kind in ("packet", "list") and self.encoding != codecs.TRIGGER

    @cached_property
    def parser(self) -> Parser:
        assert self.layout
        if self.kind == "packet":
            return Parser(self.layout, self.is_packed, self.encoding, codecs.WORD_BYTES[self.encoding])
        return Parser(self.layout, self.is_packed)


def find_streams(parts: list[Storage], block_bytes: int, progress: Progress) -> list[Stream]:
    """Every topic, in name order."""
    streams: dict[Topic, Stream] = {}

    def unseen(part: Storage) -> dict[int, Layout]:
        """By channel. A part may declare more while it is read."""
        layouts = {c: layout_of(t, part.definitions[t.type]) for c, t in part.topics.items() if t not in streams}
        return {channel: layout for channel, layout in layouts.items() if layout}

    for part in parts:
        is_listed, position = part.read_summary(), part.start
        while position < part.end and (unseen(part) or not is_listed):
            progress(position / part.end)
            messages, position = part.read(position, block_bytes, unseen(part))
            for channel, layout in unseen(part).items():
                if stream := _first_seen(part.topics[channel], layout, messages, channel):
                    streams.setdefault(stream.topic, stream)
    for topic in {topic for part in parts for topic in part.topics.values()}:
        channels = [[channel for channel, own in part.topics.items() if own == topic] for part in parts]
        streams.setdefault(topic, Stream(topic)).channels = channels
    return [streams[topic] for topic in sorted(streams)]


def _first_seen(topic: Topic, layout: Layout, messages: Messages, channel: int) -> Stream | None:
    starts = messages.rows[messages.rows[:, 0] == channel, 2]
    is_packed = any(messages.data[start : start + 4].tobytes() == ZSTD_MAGIC for start in starts)
    batch, damaged = Parser(layout, is_packed).parse(messages, [channel])
    # Where the bag has no definitions, a brief message may fit the usual layout by chance.
    if len(batch.heads) <= damaged:
        return None
    width, height = batch.heads[0, [WIDTH, HEIGHT]].tolist()
    return Stream(topic, [], layout, batch.encoding(0) if layout.kind != "list" else "", (width, height), is_packed)


def triggers_of(camera: Stream, streams: list[Stream]) -> Stream | None:
    pulses = (stream for stream in streams if (stream.kind, stream.encoding) == ("packet", codecs.TRIGGER))
    return next((stream for stream in pulses if stream.namespace == camera.namespace), None)


def frames_of(camera: Stream, streams: list[Stream]) -> Stream | None:
    """Pictures of the events' size from the same driver. Those that a node draws from the events do not count."""
    own = [
        stream
        for stream in streams
        if stream.kind == "image"
        and stream.encoding in PIXELS
        and (stream.namespace, stream.size) == (camera.namespace, camera.size)
        and not any(word in PurePosixPath(stream.topic.name).name.lower() for word in ("render", "event", "depth"))
    ]
    return min(own, key=lambda stream: not stream.topic.name.endswith("image_raw"), default=None)
