"""What a bag's topics hold, learnt from their first messages, and which of them belong to one camera."""

from collections.abc import Container
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec import Struct

from evtrack.ingest.formats.ros import codecs
from evtrack.ingest.formats.ros.messages import EVENT_LISTS, EVENT_PACKETS, IMAGE, PIXELS, parse
from evtrack.ingest.formats.ros.storage import DAMAGE, Storage, Topic
from evtrack.ingest.recording import Progress

KNOWN_TYPES = (*EVENT_LISTS, *EVENT_PACKETS, IMAGE)


class Stream(Struct):
    topic: Topic
    channels: list[tuple[int, int]] = []
    """The number of a part of the bag, and the topic's channel in it."""
    encoding: str | None = None
    """None if the type is unknown, or no message is intact and has content."""
    size: tuple[int, int] = (0, 0)

    @property
    def namespace(self) -> PurePosixPath:
        return PurePosixPath("/", self.topic.name).parent

    @property
    def has_events(self) -> bool:
        return self.topic.type != IMAGE and self.encoding not in (None, codecs.TRIGGER)


class _Unseen(Container[int]):
    """The channels of a part whose first message is yet to be found. The part may declare more while it is read."""

    def __init__(self, part: Storage, streams: dict[Topic, Stream]) -> None:
        self._topics, self._streams = part.topics, streams

    def __contains__(self, channel: object) -> bool:
        topic = self._topics.get(channel) if isinstance(channel, int) else None
        return topic is not None and topic.type in KNOWN_TYPES and topic not in self._streams


def find_streams(parts: list[Storage], progress: Progress) -> list[Stream]:
    """Every topic, in name order."""
    streams: dict[Topic, Stream] = {}
    for part in parts:
        is_listed, unseen, position = part.read_summary(), _Unseen(part, streams), part.start
        while position < part.end and (not is_listed or any(channel in unseen for channel in part.topics)):
            progress(position / part.end)
            messages, position = part.read(position, unseen)
            for channel, message in messages:
                if channel in unseen:
                    with suppress(*DAMAGE):
                        content = parse(message, topic := part.topics[channel])
                        if len(content.data):
                            streams[topic] = Stream(topic, [], content.encoding, (content.width, content.height))
    for number, part in enumerate(parts):
        for channel, topic in part.topics.items():
            streams.setdefault(topic, Stream(topic)).channels.append((number, channel))
    return [streams[topic] for topic in sorted(streams)]


def triggers_of(camera: Stream, streams: list[Stream]) -> Stream | None:
    return next((s for s in streams if s.encoding == codecs.TRIGGER and s.namespace == camera.namespace), None)


def frames_of(camera: Stream, streams: list[Stream]) -> Stream | None:
    """Pictures of the events' size from the same driver. Those that a node draws from the events do not count."""
    own = [
        stream
        for stream in streams
        if stream.topic.type == IMAGE
        and stream.encoding in PIXELS
        and (stream.namespace, stream.size) == (camera.namespace, camera.size)
        and not any(word in PurePosixPath(stream.topic.name).name.lower() for word in ("render", "event", "depth"))
    ]
    return min(own, key=lambda stream: not stream.topic.name.endswith("image_raw"), default=None)
