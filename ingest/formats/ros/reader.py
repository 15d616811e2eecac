"""A bag as a recording. A block is the messages of a few chunks."""

import tempfile
from bisect import bisect_right
from functools import cached_property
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
from evtrack.ingest.formats.ros.event_lists import decode_lists
from evtrack.ingest.formats.ros.images import decode_image
from evtrack.ingest.formats.ros.messages import NANOSECONDS, SECONDS, Batch
from evtrack.ingest.formats.ros.parts import open_parts
from evtrack.ingest.formats.ros.reordering import FIRST_ORDER, SortedCopy, are_in_order
from evtrack.ingest.formats.ros.sqlite import write_ahead_logs
from evtrack.ingest.formats.ros.storage import DAMAGE, Messages, Storage
from evtrack.ingest.formats.ros.topics import Stream, find_streams, frames_of, triggers_of
from evtrack.ingest.index_cache import Index
from evtrack.ingest.scanned import Decoded, ScannedRecording, State

BLOCK_BYTES = 2**19
# A bag of this size is indexed from the start of each block, if it holds nothing else that the index needs.
MIN_PEEKED_BYTES = 2**24
MAX_LISTED_TOPICS = 20
ORDER_STATE, CODEC_STATE = slice(1, 1 + len(FIRST_ORDER)), slice(1 + len(FIRST_ORDER), None)


class _StoredOutOfOrder(Exception):
    pass


class RosRecording(ScannedRecording):
    """A position in the state counts through all parts of the bag."""

    own_options = ("camera",)
    _uses_numba = True
    _min_cached_build_s = 0.02
    _is_copied = False

    @cached_property
    def _part_paths(self) -> list[Path]:
        return bag_files(self.path) if self.path.is_dir() else [self.path]

    def _stored_files(self) -> list[Path]:
        return [] if self._is_copied else self._part_paths + write_ahead_logs(self._part_paths)

    def _open(self) -> None:
        self._parts = parts = open_parts(self._part_paths, self._resources, self._report_loss, self._progress)
        self.format = parts[0].format
        streams = msgspec.json.decode(self._cached(self._list_streams, "topics")["streams"].item(), type=list[Stream])
        self._camera = camera = self._choose_stream(streams)
        # Prophesee's cameras have their own clock and no frames; the pictures beside their events are drawings of them.
        self._frames = frames_of(camera, streams) if camera.encoding != codecs.EVT3 else None
        self._triggers = triggers_of(camera, streams)
        self._streams = [stream for stream in (camera, self._frames, self._triggers) if stream]
        for stream in streams:
            if stream not in self._streams:
                self._leave_unread(f"the topic {stream.topic.name} ({stream.topic.type})")
        # Only EVT 3.0 carries a state from one message to the next.
        is_plain = self._streams == [camera] and camera.encoding != codecs.EVT3
        self._may_peek = is_plain and self._size_bytes >= MIN_PEEKED_BYTES
        try:
            self._scan_parts(parts)
        except _StoredOutOfOrder:
            self._scan_parts([self._sorted_copy()])
        if held := self._index["last_state"][CODEC_STATE][HELD]:
            self._note(f"Repaired small steps back of the sensor's clock: {held:,}.")

    def _list_streams(self) -> Index:
        return {"streams": np.array(msgspec.json.encode(find_streams(self._parts, BLOCK_BYTES, self._progress)))}

    def _choose_stream(self, streams: list[Stream]) -> Stream:
        cameras = [stream for stream in streams if stream.has_events]
        if not cameras:
            held = ", ".join(f"{stream.topic.name} ({stream.topic.type})" for stream in streams[:MAX_LISTED_TOPICS])
            raise RecordingError(
                f"{self.path} is a ROS bag without events that evtrack can read (its topics: {held or 'none'}); "
                "record or convert to the messages of dvs_msgs or event_camera_msgs."
            )
        camera = cameras[self._choose_camera([stream.topic.name for stream in cameras], "event topics")]
        if camera.kind == "packet" and camera.encoding not in codecs.WORD_BYTES:
            raise RecordingError(
                f"{camera.topic.name} in {self.path} has the encoding {camera.encoding[:40]!r}, not evt3, "
                "libcaer, libcaer_cmp or mono; convert it with event_camera_tools."
            )
        return camera

    def _scan_parts(self, parts: list[Storage]) -> None:
        self._parts = parts
        self._starts = list(accumulate((max(0, part.end - part.start) for part in parts), initial=0))
        self._latest_block: dict[int, tuple[int, Messages, int]] = {}
        self._resources.callback(self._latest_block.clear)
        state = np.array([0, *FIRST_ORDER, *initial_state()], np.int64)
        self._scan(state, self._camera.size if all(self._camera.size) else None)

    def _sorted_copy(self) -> SortedCopy:
        file = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy = SortedCopy(self._parts, self._streams, file, BLOCK_BYTES, self._progress)
        for place, stream in enumerate(self._streams):
            stream.channels = [[place]]
        self._is_copied, self._may_peek = True, False
        self._note("The messages are not stored in the order of their recording, and were sorted.")
        return copy

    @property
    def _end(self) -> int:
        return self._starts[-1]

    def _check_whole(self) -> None:
        for part in self._parts:
            part.file.check_whole()

    def _read_messages(self, position: int, is_peek: bool = False) -> tuple[int, Messages, int]:
        """The number of the block's part, its messages, and the next position."""
        number = bisect_right(self._starts, position) - 1
        offset = self._parts[number].start - self._starts[number]
        channels = [channel for stream in self._streams for channel in stream.channels[number]]
        messages, following = self._parts[number].read(position + offset, BLOCK_BYTES, channels, is_peek)
        return number, messages, following - offset

    def _read_whole(self, position: int) -> tuple[int, Messages, int]:
        """As `_read_messages`. Unpacking is slow, and a view reads a block's events and frames again and again."""
        if position not in self._latest_block:
            # Freed first, the last block's memory takes this one, and is still in the processor's cache.
            self._latest_block.clear()
            self._latest_block[position] = self._read_messages(position)
        return self._latest_block[position]

    def _read_batch(self, position: int, stream: Stream, is_peek: bool = False) -> tuple[Batch, int]:
        """The stream's intact messages in the block, and the next position."""
        number, messages, following = self._read_messages(position, True) if is_peek else self._read_whole(position)
        batch, damaged = stream.parser.parse(messages, stream.channels[number])
        if damaged and not is_peek:
            self._report_loss(f"Some messages of {stream.topic.name} are damaged, and were skipped.")
        return batch, following

    def _decode(self, state: State) -> Decoded:
        batch, state[0] = self._read_batch(state.item(0), self._camera)
        return self._decode_batch(batch, self._camera, state)

    def _decode_batch(self, batch: Batch, stream: Stream, state: State, is_skim: bool = False) -> Decoded:
        if stream.layout and stream.kind == "list":
            return Decoded(decode_lists(batch, stream.layout))
        return codecs.decode_packets(batch, stream.encoding, state[CODEC_STATE], is_skim)

    def _survey(self, state: State, needs_all: bool) -> Decoded:
        position = state.item(0)
        if self._may_peek and not needs_all:
            batch, following = self._read_batch(position, self._camera, is_peek=True)
            if len(events := self._decode_batch(batch, self._camera, state).events):
                self._advance(state, batch, following)
                return Decoded(events, is_head=True)
        batch, following = self._read_batch(position, self._camera)
        self._advance(state, batch, following)
        decoded = self._decode_ends(batch, state) if not needs_all else self._decode_batch(batch, self._camera, state)
        if self._triggers:
            pulses = self._decode_batch(self._read_batch(position, self._triggers)[0], self._triggers, state).triggers
            decoded = decoded._replace(triggers=np.concatenate([decoded.triggers, pulses]))
        if self._frames:
            heads = self._read_batch(position, self._frames)[0].heads
            stamps_us = (heads[:, SECONDS] * 1_000_000 + heads[:, NANOSECONDS] // 1000).tolist()
            decoded = decoded._replace(frames=[(t_us, position, place) for place, t_us in enumerate(stamps_us)])
        return decoded

    def _advance(self, state: State, batch: Batch, following: int) -> None:
        if not are_in_order(batch.heads, state[ORDER_STATE]):
            raise _StoredOutOfOrder
        state[0] = following

    def _decode_ends(self, batch: Batch, state: State) -> Decoded:
        """At least the first and the last event."""
        if self._camera.encoding != codecs.EVT3 and len(batch.heads) > 2:
            first, last = (Batch(batch.data, heads) for heads in (batch.heads[:1], batch.heads[-1:]))
            ends = [self._decode_batch(end, self._camera, state).events for end in (first, last)]
            if all(map(len, ends)):
                return Decoded(join_events([ends[0][:1], ends[1][-1:]]))
        return self._decode_batch(batch, self._camera, state, is_skim=True)

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        assert self._frames
        _, position, place, _ = self._index["frames"][number].tolist()
        try:
            return decode_image(self._read_batch(position, self._frames)[0], place)
        except DAMAGE:
            self._report_loss(f"Frame {number:,} is damaged, and was skipped.")
            return None
