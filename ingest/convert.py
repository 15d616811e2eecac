"""Write any recording, or a span of it, exactly as read.

AEDAT4 and HDF5 take events, camera frames and triggers, and what was assumed or repaired in reading. CSV and NumPy take
only the events.
"""

import heapq
import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evtrack.errors import EvtrackWarning, OutputError
from evtrack.events import EARLIEST_US, LATEST_US, CameraFrame, Events, Triggers, count_before
from evtrack.files import replace_atomically
from evtrack.ingest.formats.aedat4.header import Stream
from evtrack.ingest.formats.aedat4.reader import Aedat4Recording
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer
from evtrack.ingest.recording import Progress, Recording, no_progress
from evtrack.ingest.sensors import infer_sensor

# Gzip, which every HDF5 reader has, MATLAB's included.
HDF5_STORAGE: dict[str, Any] = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
MAX_NAMED_PARTS = 40
HDF5_CHUNK_ROWS = 2**16
# The name of the time gives its unit, so that no reader has to guess.
TABLE_DTYPE = np.dtype([("t_us", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])


class Span:
    def __init__(self, recording: Recording, start_us: int, end_us: int, progress: Progress) -> None:
        self.recording, self.span_us, self._progress = recording, (start_us, end_us), progress
        self.frame_indices = range(*(bisect_left(recording.frame_times_us, t_us) for t_us in self.span_us))
        triggers = recording.triggers()
        self.triggers: Triggers = triggers[count_before(triggers, start_us) : count_before(triggers, end_us)]
        self.event_count = 0
        self.left_out = recording.unread_parts()
        """The parts of the source that the output will lack."""

    def describe_left_out(self) -> str:
        more = len(self.left_out) - MAX_NAMED_PARTS
        return ", ".join(self.left_out[:MAX_NAMED_PARTS]) + (f", and {more:,} more" if more > 0 else "")

    def assumptions(self) -> list[str]:
        """What the output lists when it is opened. Repairs are known only for the events read so far."""
        lines = self.recording.assumptions
        if self.left_out:
            lines.append(f"Not copied: {self.describe_left_out()}.")
        if not lines:
            return []
        count = "line applies" if len(lines) == 1 else f"{len(lines)} lines apply"
        return [f"Converted from {self.recording.path.absolute().name!r}, to which the next {count}.", *lines]

    def events(self) -> Iterator[Events]:
        first_us = max(self.span_us[0], self.recording.t_first_us or 0)
        length_us = min(self.span_us[1], self.recording.t_last_us or 0) - first_us
        for chunk in self.recording.events(*self.span_us):
            self._progress((int(chunk["t_us"][0]) - first_us) / max(1, length_us))
            self.event_count += len(chunk)
            yield chunk

    def frames(self) -> Iterator[CameraFrame]:
        return filter(None, map(self.recording.frame, self.frame_indices))

    def bare_tables(self) -> Iterator[NDArray[Any]]:
        """The events as TABLE_DTYPE, for a format that holds nothing else. The rest is added to `left_out`."""
        largest_x = largest_y = 0
        for chunk in self.events():
            largest_x, largest_y = max(largest_x, int(chunk["x"].max())), max(largest_y, int(chunk["y"].max()))
            yield chunk.astype(TABLE_DTYPE)
        width, height = self.recording.width, self.recording.height
        lacking = {
            f"the sensor size ({width}x{height})": infer_sensor(largest_x, largest_y)[:2] != (width, height),
            "the frames": len(self.frame_indices),
            "the triggers": len(self.triggers),
            "the list of assumptions": len(self.recording.assumptions),
        }
        self.left_out[:0] = [part for part, is_lacking in lacking.items() if is_lacking]


def convert(
    recording: Recording, out: Path, start_us: int | None, end_us: int | None, progress: Progress = no_progress
) -> int:
    """The format follows `out`'s suffix. The file appears only once it is whole. Returns the number of events.

    An EvtrackWarning names whatever the source holds that could not be copied.
    """
    if out.suffix.lower() not in WRITERS:
        raise OutputError(f"The suffix of {out} names no format that evtrack writes; choose {', '.join(WRITERS)}.")
    span = Span(
        recording, EARLIEST_US if start_us is None else start_us, LATEST_US if end_us is None else end_us, progress
    )
    WRITERS[out.suffix.lower()](out, span)
    if span.left_out:
        message = f"Not copied to {out}: {span.describe_left_out()}. Keep {recording.path} if you need that."
        warnings.warn(message, EvtrackWarning, stacklevel=2)
    return span.event_count


def _write_aedat4(out: Path, span: Span) -> None:
    recording = span.recording
    camera, copied, nodes = "evtrack", [], []
    if isinstance(recording, Aedat4Recording):
        # dv-processing finds a camera's streams by its name.
        camera, copied = recording.camera.source, recording.copyable_streams()
        nodes = [recording.header.nodes[stream.id] for stream in copied]
        for stream in copied:
            span.left_out.remove(recording.describe_stream(stream))

    def copies(number: int, stream: Stream) -> Iterator[tuple[int, Callable[[], None]]]:
        assert isinstance(recording, Aedat4Recording)
        for packet in recording.copied_packets(stream, *span.span_us):
            yield packet.t_last_us, partial(writer.write_copy, number, *packet)

    size, has_streams = (recording.width, recording.height), (bool(span.frame_indices), bool(len(span.triggers)))
    with replace_atomically(out) as file:
        writer = Aedat4Writer(file, *size, camera, *has_streams, nodes, span.assumptions())
        writer.write_triggers(span.triggers)
        # The streams are interleaved by time, as a camera would send them.
        streams: list[Iterator[tuple[int, Callable[[], None]]]] = [
            ((int(chunk["t_us"][0]), partial(writer.write_events, chunk)) for chunk in span.events()),
            ((frame.t_us, partial(writer.write_frame, frame)) for frame in span.frames()),
            *(copies(number, stream) for number, stream in enumerate(copied)),
        ]
        for _, write in heapq.merge(*streams, key=itemgetter(0)):
            write()
        writer.assumptions = span.assumptions()
        writer.finish()


def _write_hdf5(out: Path, span: Span) -> None:
    import h5py

    from evtrack.ingest.formats.hdf5 import ASSUMPTIONS_DATASET, FORMAT_ATTRIBUTE, FORMAT_VERSION
    from evtrack.ingest.hdf5_writer import write_hdf5

    with write_hdf5(out) as output:
        append: Callable[..., None] = partial(output.append, **HDF5_STORAGE)
        output.set_attribute("/", FORMAT_ATTRIBUTE, FORMAT_VERSION)
        output.write("events/width", span.recording.width)
        output.write("events/height", span.recording.height)
        columns = {"t": ("t_us", np.int64), "x": ("x", np.uint16), "y": ("y", np.uint16), "p": ("on", np.uint8)}
        for name, (_, dtype) in columns.items():
            append(f"events/{name}", np.zeros(0, dtype), HDF5_CHUNK_ROWS)
        output.set_attribute("events/t", "unit", "us")
        for chunk in span.events():
            for name, (field, dtype) in columns.items():
                append(f"events/{name}", chunk[field].astype(dtype), HDF5_CHUNK_ROWS)
        for frame in span.frames():
            try:
                append("frames/pixels", frame.pixels[None], 1)
            except ValueError as error:
                message = f"The frames of {span.recording.path} change their type midway; convert to .aedat4."
                raise OutputError(message) from error
            append("frames/t", np.array([frame.t_us], np.int64), 1024)
        output.write("triggers/t", span.triggers["t_us"])
        output.write("triggers/kind", span.triggers["kind"])
        if assumptions := span.assumptions():
            # HDF5's strings end at a zero byte, which a damaged header may have put into a name.
            texts = [text.replace("\0", "?").encode(errors="replace") for text in assumptions]
            output.write(ASSUMPTIONS_DATASET, np.array(texts, h5py.string_dtype()))


def _write_csv(out: Path, span: Span) -> None:
    import pyarrow
    from pyarrow import csv

    names = list(TABLE_DTYPE.names or ())
    with replace_atomically(out) as file:
        file.write(",".join(names).encode() + b"\n")
        for table in span.bare_tables():
            text = pyarrow.BufferOutputStream()
            columns = [np.ascontiguousarray(table[name]) for name in names]
            csv.write_csv(pyarrow.table(columns, names), text, csv.WriteOptions(include_header=False))
            file.write(text.getvalue())


def _write_npy(out: Path, span: Span) -> None:
    def write_header() -> None:
        # NumPy pads the header, so that it keeps its length as the count grows.
        file.seek(0)
        header = {"descr": TABLE_DTYPE.descr, "fortran_order": False, "shape": (span.event_count,)}
        npy.write_array_header_1_0(file, header)

    with replace_atomically(out) as file:
        write_header()
        for table in span.bare_tables():
            file.write(table.tobytes())
        write_header()


WRITERS: dict[str, Callable[[Path, Span], None]] = {
    ".aedat4": _write_aedat4,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".csv": _write_csv,
    ".npy": _write_npy,
}
