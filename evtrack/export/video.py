"""A track drawn over its events, as MP4 or GIF."""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median_low

import cv2
import numpy as np
import PIL.Image

from evtrack.errors import OutputError, SettingsError
from evtrack.events import Image
from evtrack.export.box_checks import check_boxes_fit
from evtrack.files import partial_path
from evtrack.ingest.recording import Progress, Recording
from evtrack.representations.composing import compose
from evtrack.representations.frames import Picture
from evtrack.representations.window_reader import WindowReader
from evtrack.results import STATE_COLOURS, Result
from evtrack.settings import Filters

FRAMES_PER_S = {".mp4": 30, ".gif": 25}
MIN_WIDTH_PX = 640
# A GIF is put together in memory.
MAX_PIXELS = {".mp4": 2**40, ".gif": 2**29}
TRAIL_ROWS = 30
CAMERA_OPACITY = 0.5
# The size, the kind, and the real size if the first is 1.
MP4_BOX_HEADER = struct.Struct(">I4sQ")
FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass(frozen=True)
class Film:
    recording: Recording
    tracks: Mapping[str, Sequence[Result]]
    speed: float | None = None
    """Recording time per video time; None shows every row as one frame."""
    window_us: int | None = None
    """None for the time between rows."""


def render_video(film: Film, out: Path, progress: Progress = lambda share: None) -> int:
    """Returns the number of frames."""
    recording, suffix = film.recording, out.suffix.lower()
    if suffix not in FRAMES_PER_S:
        raise OutputError(f"The suffix of {out} names no video format; choose .mp4 or .gif.")
    times_us = sorted({row.t_us for rows in film.tracks.values() for row in rows})
    if not times_us or times_us[-1] < (recording.t_first_us or 0) or times_us[0] > (recording.t_last_us or 0) + 60e6:
        raise SettingsError(f"The track has no rows within the time of {recording.path}; choose its own recording.")
    boxes = [row.box for rows in film.tracks.values() for row in rows if row.box]
    check_boxes_fit(boxes, recording, "The track's boxes")
    if film.speed is not None and not 1e-6 <= film.speed <= 1e4:
        raise SettingsError("The speed is out of range; give one from 0.000001 to 10000, such as 0.1 for slow motion.")
    gaps_us = [b.t_us - a.t_us for rows in film.tracks.values() for a, b in pairwise(rows) if b.t_us > a.t_us]
    stride_us = median_low(gaps_us or [20_000])
    step_us = film.speed * 1e6 / FRAMES_PER_S[suffix] if film.speed else None
    count = math.floor((times_us[-1] - times_us[0]) / step_us) + 1 if step_us else len(times_us)
    zoom = math.ceil(MIN_WIDTH_PX / recording.width) if recording.height < 2 * MIN_WIDTH_PX else 1
    # Video codecs want even sides.
    size = tuple(side * zoom + side * zoom % 2 for side in (recording.width, recording.height))
    if count * size[0] * size[1] > MAX_PIXELS[suffix]:
        most = MAX_PIXELS[suffix] // (size[0] * size[1])
        raise SettingsError(
            f"That is {count:,} frames, and the limit for {suffix} is {most:,}; raise --speed, or use .mp4."
        )

    def frames() -> Iterator[Image]:
        reader = WindowReader(recording, Filters())
        for index in range(count):
            progress(index / count)
            end_us = times_us[0] + round(index * step_us) if step_us else times_us[index]
            observation = reader.at(end_us - (film.window_us or stride_us), end_us)
            image = cv2.resize(
                compose(observation, Picture(), CAMERA_OPACITY), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST
            )
            image = cv2.copyMakeBorder(
                image, 0, size[1] - len(image), 0, size[0] - image.shape[1], cv2.BORDER_REPLICATE
            )
            _annotate(np.asarray(image, np.uint8), film, end_us, stride_us, zoom)
            yield np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), np.uint8)

    with partial_path(out) as partial:
        (_write_gif if suffix == ".gif" else _write_mp4)(partial, frames(), (size[0], size[1]))
    return count


def _annotate(image: Image, film: Film, t_us: int, stride_us: int, zoom: int) -> None:
    caption = f"{(t_us - (film.recording.t_first_us or 0)) / 1e6:.4f} s"
    for name, rows in film.tracks.items():
        index = bisect_left(rows, t_us - stride_us // 2, key=lambda row: row.t_us)
        if index == len(rows) or rows[index].t_us > t_us + stride_us:
            continue
        row, colour = rows[index], STATE_COLOURS[rows[index].state]
        caption += f"   {name + ': ' if name else ''}{row.state}"
        for before, after in pairwise(rows[max(0, index - TRAIL_ROWS) : index + 1]):
            if before.box and after.box:
                start, end = ((round(x * zoom), round(y * zoom)) for x, y in (before.box.centre, after.box.centre))
                cv2.line(image, start, end, STATE_COLOURS[after.state], 1, cv2.LINE_AA)
        if row.box:
            x, y, w, h = (round(min(max(value * zoom, -1e5), 1e5)) for value in row.box)
            cv2.rectangle(image, (x, y), (x + w, y + h), colour, 2)
            cv2.putText(image, name, (x, y - 5), FONT, 0.5, colour, 1, cv2.LINE_AA)
    (width, height), _ = cv2.getTextSize(caption, FONT, 0.55, 1)
    cv2.rectangle(image, (0, 0), (width + 12, height + 14), (255, 255, 255), cv2.FILLED)
    cv2.putText(image, caption, (6, height + 6), FONT, 0.55, (0, 0, 0), 1, cv2.LINE_AA)


def _write_mp4(path: Path, frames: Iterator[Image], size: tuple[int, int]) -> None:
    # OpenCV raises nothing on a full disk. It logs a line for each frame, and only version 5 returns False.
    log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), FRAMES_PER_S[".mp4"], size)
    try:
        is_written = writer.isOpened() and all(writer.write(frame) is not False for frame in frames)
    finally:
        writer.release()
        cv2.utils.logging.setLogLevel(log_level)
    if not (is_written and _is_whole_mp4(path)):
        raise OSError("the video encoder failed, most likely because the disk is full")


def _is_whole_mp4(path: Path) -> bool:
    """Whether its boxes fill the file exactly and end with the index, which the encoder writes last."""
    start, kind = 0, b""
    with path.open("rb") as file:
        while len(header := file.read(MP4_BOX_HEADER.size)) == MP4_BOX_HEADER.size:
            size, kind, large_size = MP4_BOX_HEADER.unpack(header)
            size = large_size if size == 1 else size
            if not 8 <= size <= path.stat().st_size - start:
                return False
            start = file.seek(start + size)
    return kind == b"moov" and start == path.stat().st_size


def _write_gif(path: Path, frames: Iterator[Image], size: tuple[int, int]) -> None:
    pictures = (
        PIL.Image.fromarray(frame[..., ::-1]).quantize(64, PIL.Image.Quantize.FASTOCTREE, dither=PIL.Image.Dither.NONE)
        for frame in frames
    )
    next(pictures).save(
        path, "GIF", save_all=True, append_images=pictures, duration=1000 // FRAMES_PER_S[".gif"], loop=0
    )
