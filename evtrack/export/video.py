"""A track drawn over its events, as GIF, or as VP9 in MP4, which browsers play."""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image

from evtrack.errors import OutputError, SettingsError
from evtrack.events import Image
from evtrack.export.box_checks import check_boxes_fit
from evtrack.export.drawing import Shown, annotate
from evtrack.export.provenance import described
from evtrack.export.tracks import Tracks
from evtrack.ingest.recording import Progress, Recording
from evtrack.representations.composing import compose
from evtrack.representations.frames import Picture
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Table, as_table, target_colour
from evtrack.settings import Filters

FRAMES_PER_S = {".mp4": 30, ".gif": 25}
MIN_WIDTH_PX = 640
# A GIF is put together in memory.
MAX_PIXELS = {".mp4": 2**40, ".gif": 2**29}
TRAIL_ROWS = 30
LONE_ROW_US = 20_000
# From 0 to 63. Higher is smaller, but turns single events grey. A fixed bit rate would garble a busy scene's labels.
VP9_CRF = 50
# In frames.
KEYFRAME_INTERVAL = 150
CAMERA_OPACITY = 0.5
# The size, the kind, and the real size if the first is 1.
MP4_BOX_HEADER = struct.Struct(">I4sQ")


class Film(NamedTuple):
    recording: Recording
    tracks: Tracks
    speed: float | None = None
    """Recording time per video time; None shows every row as one frame."""
    window_us: int | None = None
    """None for the time between rows."""
    colours: Mapping[str, int] = {}
    """Indices into the targets' palette. By default they are taken in turn."""


def render_video(film: Film, out: Path, progress: Progress = lambda share: None) -> int:
    """Writes the video and its description, and returns the number of frames."""
    recording, tables, suffix = film.recording, film.tracks.tables.values(), out.suffix.lower()
    if suffix not in FRAMES_PER_S:
        raise OutputError(f"The suffix of {out} names no video format; choose .mp4 or .gif.")
    rows, first_us = np.concatenate([as_table([]), *tables]), recording.t_first_us or 0
    times_us, boxes = np.unique(rows["t_us"]), rows["box"]
    if not len(times_us) or times_us[-1] < first_us or times_us[0] > (recording.t_last_us or 0) + 60e6:
        raise SettingsError(f"The track has no rows within the time of {recording.path}; choose its own recording.")
    check_boxes_fit(boxes[~np.isnan(boxes[:, 0])], recording, "The track's boxes")
    if film.speed is not None and not 1e-6 <= film.speed <= 1e4:
        raise SettingsError("The speed is out of range; give one from 0.000001 to 10000, such as 0.1 for slow motion.")
    strides_us = {name: _stride_us(table) for name, table in film.tracks.tables.items()}
    window_us = film.window_us or min(strides_us.values())
    step_us = film.speed * 1e6 / FRAMES_PER_S[suffix] if film.speed else None
    count = math.floor((times_us[-1] - times_us[0]) / step_us) + 1 if step_us else len(times_us)
    zoom = math.ceil(MIN_WIDTH_PX / recording.width) if recording.height < 2 * MIN_WIDTH_PX else 1
    # Video codecs want even sides.
    width, height = (side * zoom + side * zoom % 2 for side in (recording.width, recording.height))
    if count > (most := MAX_PIXELS[suffix] // (width * height)):
        raise SettingsError(
            f"That is {count:,} frames, and the limit for {suffix} is {most:,}; raise --speed, or use .mp4."
        )

    def frames() -> Iterator[Image]:
        reader = WindowReader(recording, Filters())
        for index in range(count):
            progress(index / count)
            end_us = int(times_us[0]) + round(index * step_us) if step_us else int(times_us[index])
            picture = compose(reader.at(end_us - window_us, end_us), Picture(), CAMERA_OPACITY)
            zoomed = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
            borders = 0, height - len(zoomed), 0, width - zoomed.shape[1]
            image = np.asarray(cv2.copyMakeBorder(zoomed, *borders, cv2.BORDER_REPLICATE), np.uint8)
            caption, zones = f"{(end_us - first_us) / 1e6:.4f} s", film.tracks.provenance.zones
            annotate(image, zoom, caption, list(_shown(film, end_us, strides_us)), zones)
            yield np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), np.uint8)

    details = {"frames": count, "frames_per_s": FRAMES_PER_S[suffix], "speed": film.speed, "window_us": window_us}
    with described(out, "video", film.tracks.provenance, **details) as partial:
        (_write_gif if suffix == ".gif" else _write_mp4)(partial, frames(), (width, height))
    return count


def _stride_us(table: Table) -> int:
    spacings_us = np.diff(np.unique(table["t_us"]))
    return int(np.percentile(spacings_us, 50, method="lower")) if len(spacings_us) else LONE_ROW_US


def _shown(film: Film, t_us: int, strides_us: Mapping[str, int]) -> Iterator[Shown]:
    """The targets that have a row whose window ends near this time. A lone target needs no name."""
    tables = film.tracks.tables
    for number, (name, table) in enumerate(tables.items()):
        index = bisect_left(table["t_us"], t_us - strides_us[name] // 2)
        if index < len(table) and table["t_us"][index] < t_us + strides_us[name]:
            colour, trail = target_colour(film.colours.get(name, number)), table[: index + 1][-TRAIL_ROWS:]
            yield Shown(name if len(tables) > 1 else "", colour, trail)


def _write_mp4(path: Path, frames: Iterator[Image], size: tuple[int, int]) -> None:
    # OpenCV raises nothing on a full disk. It logs a line for each frame, and returns False.
    log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    quality = [cv2.VIDEOWRITER_PROP_CRF, VP9_CRF, cv2.VIDEOWRITER_PROP_GOP_SIZE, KEYFRAME_INTERVAL]
    codec = cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"vp09")
    writer = cv2.VideoWriter(str(path.absolute()), *codec, FRAMES_PER_S[".mp4"], size, quality)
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
