"""Write any recording, or a span of it, as AEDAT4 or HDF5: events, camera frames and triggers, exactly as read."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evtrack.errors import OutputError
from evtrack.events import EARLIEST_US, LATEST_US, CameraFrame, Events, Triggers, count_before
from evtrack.files import replace_atomically
from evtrack.ingest.aedat4.writer import Aedat4Writer
from evtrack.ingest.recording import Progress, Recording

HDF5_CHUNK_ROWS = 2**16


class Span:
    def __init__(self, recording: Recording, start_us: int, end_us: int, progress: Progress) -> None:
        self.recording, self._span_us, self._progress = recording, (start_us, end_us), progress
        self.frame_indices = range(*(bisect_left(recording.frame_times_us, t_us) for t_us in self._span_us))
        triggers = recording.triggers()
        self.triggers: Triggers = triggers[count_before(triggers, start_us) : count_before(triggers, end_us)]
        self.event_count = 0

    def events(self) -> Iterator[Events]:
        first_us = max(self._span_us[0], self.recording.t_first_us or 0)
        length_us = min(self._span_us[1], self.recording.t_last_us or 0) - first_us
        for chunk in self.recording.events(*self._span_us):
            self._progress((int(chunk["t_us"][0]) - first_us) / max(1, length_us))
            self.event_count += len(chunk)
            yield chunk

    def frames(self) -> Iterator[CameraFrame]:
        return filter(None, map(self.recording.frame, self.frame_indices))


def convert(
    recording: Recording, out: Path, start_us: int | None, end_us: int | None, progress: Progress = lambda share: None
) -> int:
    """The format follows `out`'s suffix. The file appears only once it is whole. Returns the number of events."""
    if out.suffix.lower() not in WRITERS:
        raise OutputError(f"The suffix of {out} names no format that evtrack writes; choose {', '.join(WRITERS)}.")
    span = Span(
        recording, EARLIEST_US if start_us is None else start_us, LATEST_US if end_us is None else end_us, progress
    )
    with replace_atomically(out) as file:
        WRITERS[out.suffix.lower()](file, span)
    return span.event_count


def _write_aedat4(file: BinaryIO, span: Span) -> None:
    recording, frames = span.recording, span.frames()
    streams = bool(span.frame_indices), bool(len(span.triggers))
    with Aedat4Writer(file, recording.width, recording.height, "evtrack", *streams) as writer:
        writer.write_triggers(span.triggers)
        frame = next(frames, None)
        for chunk in span.events():
            writer.write_events(chunk)
            while frame and frame.t_us <= chunk["t_us"][-1]:
                writer.write_frame(frame)
                frame = next(frames, None)
        for last in filter(None, [frame]):
            writer.write_frame(last)
        for later in frames:
            writer.write_frame(later)


def _write_hdf5(file: BinaryIO, span: Span) -> None:
    import h5py

    from evtrack.ingest.hdf5 import FORMAT_ATTRIBUTE, FORMAT_VERSION

    def append(name: str, values: np.ndarray, chunk_rows: int = HDF5_CHUNK_ROWS) -> None:
        if name not in output:
            # Gzip, which every HDF5 reader has, MATLAB's included.
            shape = values.shape[1:]
            storage = {"chunks": (chunk_rows, *shape), "compression": "gzip", "compression_opts": 1, "shuffle": True}
            output.create_dataset(name, (0, *shape), values.dtype, maxshape=(None, *shape), **storage)
        dataset = output[name]
        if (dataset.shape[1:], dataset.dtype) != (values.shape[1:], values.dtype):
            raise OutputError(f"The frames of {span.recording.path} change their type midway; convert to .aedat4.")
        dataset.resize(len(dataset) + len(values), axis=0)
        dataset[len(dataset) - len(values) :] = values

    with h5py.File(file, "w") as output:
        output.attrs[FORMAT_ATTRIBUTE] = FORMAT_VERSION
        output["events/width"], output["events/height"] = span.recording.width, span.recording.height
        columns = {"t": ("t_us", np.int64), "x": ("x", np.uint16), "y": ("y", np.uint16), "p": ("on", np.uint8)}
        for name, (_, dtype) in columns.items():
            append(f"events/{name}", np.zeros(0, dtype))
        output["events/t"].attrs["unit"] = "us"
        for chunk in span.events():
            for name, (field, dtype) in columns.items():
                append(f"events/{name}", chunk[field].astype(dtype))
        for frame in span.frames():
            append("frames/pixels", frame.pixels[None], chunk_rows=1)
            append("frames/t", np.array([frame.t_us], np.int64), chunk_rows=1024)
        output["triggers/t"], output["triggers/kind"] = span.triggers["t_us"], span.triggers["kind"]


WRITERS: dict[str, Callable[[BinaryIO, Span], None]] = {
    ".aedat4": _write_aedat4,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
}
