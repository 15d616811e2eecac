"""A bag as a recording. A block is a few chunks' messages, in the order in which they were stored."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import join_events
from evtrack.ingest.formats.folders import bag_files
from evtrack.ingest.formats.prophesee_codecs import HELD, initial_state
from evtrack.ingest.formats.ros import codecs
from evtrack.ingest.formats.ros.messages import Content, decode_image, parse
from evtrack.ingest.formats.ros.parts import open_parts
from evtrack.ingest.formats.ros.sqlite import write_ahead_logs
from evtrack.ingest.formats.ros.storage import DAMAGE, is_zeroed
from evtrack.ingest.formats.ros.topics import Stream, find_streams, frames_of, triggers_of
from evtrack.ingest.index_cache import Index
from evtrack.ingest.scanned import Decoded, ScannedRecording, State

BLOCK_BYTES = 2**19
# A chunk's messages keep all of it in memory, also where most of it is pictures.
MAX_BLOCK_SPAN = 2**23
MAX_LISTED_TOPICS = 20


class RosRecording(ScannedRecording):
    """A position in the state counts through all parts of the bag."""

    own_options = ("camera",)

    def _part_paths(self) -> list[Path]:
        return bag_files(self.path) if self.path.is_dir() else [self.path]

    def _stored_files(self) -> list[Path]:
        return (paths := self._part_paths()) + write_ahead_logs(paths)

    def _open(self) -> None:
        self._parts = parts = open_parts(self._part_paths(), self._resources, self._report_loss, self._progress)
        self.format = parts[0].format
        self._starts = list(accumulate((max(0, part.end - part.start) for part in parts), initial=0))
        streams = msgspec.json.decode(self._cached(self._list_streams, "topics")["streams"].item(), type=list[Stream])
        self._camera = camera = self._choose_stream(streams)
        # Prophesee's cameras have their own clock and no frames; the pictures beside their events are drawings of them.
        self._frames = frames_of(camera, streams) if camera.encoding != codecs.EVT3 else None
        self._triggers = triggers_of(camera, streams)
        for stream in streams:
            if stream not in (camera, self._frames, self._triggers):
                self._leave_unread(f"the topic {stream.topic.name} ({stream.topic.type})")
        self._scan(np.append(0, initial_state()), camera.size if all(camera.size) else None)
        if held := self._index["last_state"][1 + HELD]:
            self._note(f"Repaired small steps back of the sensor's clock: {held:,}.")

    def _list_streams(self) -> Index:
        return {"streams": np.array(msgspec.json.encode(find_streams(self._parts, self._progress)))}

    def _choose_stream(self, streams: list[Stream]) -> Stream:
        cameras = [stream for stream in streams if stream.has_events]
        if not cameras:
            held = ", ".join(f"{stream.topic.name} ({stream.topic.type})" for stream in streams[:MAX_LISTED_TOPICS])
            raise RecordingError(
                f"{self.path} is a ROS bag without events of dvs_msgs, prophesee_event_msgs, event_camera_msgs or "
                f"event_array_msgs (its topics: {held or 'none'}); record or convert to one of those."
            )
        camera = cameras[self._choose_camera([stream.topic.name for stream in cameras], "event topics")]
        if camera.encoding not in codecs.WORD_BYTES:
            raise RecordingError(
                f"{camera.topic.name} in {self.path} has the encoding {str(camera.encoding)[:40]!r}, not evt3, "
                "libcaer, libcaer_cmp or mono; convert it with event_camera_tools."
            )
        return camera

    @property
    def _end(self) -> int:
        return self._starts[-1]

    def _read_chunk(self, position: int, streams: list[Stream | None]) -> tuple[list[list[Content]], int]:
        """Each stream's intact messages in the chunk, and the next position."""
        number = bisect_right(self._starts, position) - 1
        part, contents = self._parts[number], [list[Content]() for _ in streams]
        offset = part.start - self._starts[number]
        wanted = {
            channel: (stream, found)
            for stream, found in zip(streams, contents, strict=True)
            if stream
            for owner, channel in stream.channels
            if owner == number
        }
        messages, following = part.read(position + offset, wanted)
        for channel, message in messages:
            stream, found = wanted[channel]
            try:
                content = parse(message, stream.topic)
            except DAMAGE:
                self._report_damage(stream)
                continue
            if size := len(content.data):
                is_like_first = content.encoding == stream.encoding and not content.is_big_endian
                if stream is self._frames or (is_like_first and not size % codecs.WORD_BYTES[content.encoding]):
                    found.append(content)
                else:
                    self._report_damage(stream)
        return contents, following - offset

    def _read_chunks(self, state: State, streams: list[Stream | None]) -> Iterator[tuple[int, list[list[Content]]]]:
        """The position and the messages of each chunk in the next block. The events come first among `streams`."""
        position, size = int(state[0]), 0
        stop = min(self._end, position + MAX_BLOCK_SPAN)
        while position < stop and size < BLOCK_BYTES:
            contents, following = self._read_chunk(position, streams)
            yield position, contents
            position, size = following, size + sum([len(content.data) for content in contents[0]])
        state[0] = position

    def _decode(self, state: State) -> Decoded:
        events = [content for _, (found,) in self._read_chunks(state, [self._camera]) for content in found]
        return self._decode_messages(events, self._camera, state)

    def _survey(self, state: State, needs_all: bool) -> Decoded:
        events: list[Content] = []
        pulses: list[Content] = []
        frames: list[tuple[int, int, int]] = []
        for position, found in self._read_chunks(state, [self._camera, self._triggers, self._frames]):
            events += found[0]
            pulses += found[1]
            frames += [(image.stamp_us, position, number) for number, image in enumerate(found[2])]
        # Only EVT 3.0 carries a state from one message to the next.
        can_skip = not needs_all and self._camera.encoding != codecs.EVT3 and len(events) > 2
        ends = [self._decode_messages([events[end]], self._camera, state).events for end in (0, -1) if can_skip]
        if ends and all(map(len, ends)):
            decoded = Decoded(join_events([ends[0][:1], ends[1][-1:]]))
        else:
            decoded = self._decode_messages(events, self._camera, state)
        if self._triggers and pulses:
            more = self._decode_messages(pulses, self._triggers, state).triggers
            decoded = decoded._replace(triggers=np.concatenate([decoded.triggers, more]))
        return decoded._replace(frames=frames)

    def _decode_messages(self, contents: list[Content], stream: Stream, state: State) -> Decoded:
        encoding = str(stream.encoding)
        if is_zeroed(data := codecs.join(contents, encoding)):
            self._report_damage(stream)
            contents = [content for content in contents if not is_zeroed(content.data)]
            data = codecs.join(contents, encoding)
        return codecs.decode(data, contents, encoding, state[1:])

    def _report_damage(self, stream: Stream) -> None:
        self._report_loss(f"Some messages of {stream.topic.name} are damaged, and were skipped.")

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        _, position, place, _ = self._index["frames"][number].tolist()
        try:
            return decode_image(self._read_chunk(position, [self._frames])[0][0][place])
        except DAMAGE:
            self._report_loss(f"Frame {number:,} is damaged, and was skipped.")
            return None
