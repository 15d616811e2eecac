"""A bag as a recording. A block is a few chunks' messages, in the order in which they were stored."""

from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.formats.folders import bag_files
from evtrack.ingest.formats.prophesee_codecs import HELD, initial_state
from evtrack.ingest.formats.ros import codecs
from evtrack.ingest.formats.ros.messages import IMAGE, Content, decode_image, parse
from evtrack.ingest.formats.ros.parts import open_parts
from evtrack.ingest.formats.ros.sqlite import write_ahead_logs
from evtrack.ingest.formats.ros.storage import DAMAGE, check_not_zeroed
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
            for owner, channel in (stream.channels if stream else ())
            if owner == number
        }
        messages, following = part.read(position + offset, wanted)
        for channel, message in messages:
            stream, found = wanted[channel]
            try:
                content = parse(message, stream.topic)
                size = len(content.data)
                if size and stream.topic.type != IMAGE:
                    _check_events(content, stream)
            except DAMAGE:
                self._report_loss(f"Some messages of {stream.topic.name} are damaged, and were skipped.")
            else:
                if size:
                    found.append(content)
        return contents, following - offset

    def _decode(self, state: State) -> Decoded:
        return self._decode_chunks(state, None, None)

    def _survey(self, state: State) -> Decoded:
        return self._decode_chunks(state, self._triggers, self._frames)

    def _decode_chunks(self, state: State, triggers: Stream | None, frames: Stream | None) -> Decoded:
        events: list[Content] = []
        pulses: list[Content] = []
        places: list[tuple[int, int, int]] = []
        position, size = int(state[0]), 0
        stop = min(self._end, position + MAX_BLOCK_SPAN)
        while position < stop and size < BLOCK_BYTES:
            (more, more_pulses, images), following = self._read_chunk(position, [self._camera, triggers, frames])
            events += more
            pulses += more_pulses
            places += [(image.stamp_us, position, number) for number, image in enumerate(images)]
            position, size = following, size + sum(len(content.data) for content in more)
        state[0] = position
        found = codecs.decode(events, str(self._camera.encoding), state[1:])
        if pulses:
            more_triggers = codecs.decode(pulses, codecs.TRIGGER, state[1:]).triggers
            found = found._replace(triggers=np.concatenate([found.triggers, more_triggers]))
        return found._replace(frames=places)

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        _, position, place, _ = self._index["frames"][number].tolist()
        try:
            return decode_image(self._read_chunk(position, [self._frames])[0][0][place])
        except DAMAGE:
            self._report_loss(f"Frame {number:,} is damaged, and was skipped.")
            return None


def _check_events(content: Content, stream: Stream) -> None:
    data = content.data
    if content.encoding != stream.encoding or content.is_big_endian or len(data) % codecs.WORD_BYTES[content.encoding]:
        raise ValueError("the message is unlike the topic's first")
    check_not_zeroed(data)
