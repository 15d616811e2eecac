"""A folder of event pictures, as the tracking benchmarks ship them, alone or paired with camera images."""

from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.events import Events, Image, make_events, shared_depth_bits, to_rgb8
from evtrack.ingest.formats.folders import number_order
from evtrack.ingest.recording import Recording

IMAGE_PERIOD_US = 40_000
IMAGE_SUFFIXES = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")
# The subfolder with the pictures, what they show, and the one with the camera's images.
LAYOUTS = (
    ("event_imgs", "events", "vis_imgs"),
    ("img", "events", None),
    ("dvs", "events", "aps"),
    ("infrared", "thermal", "visible"),
    ("depth", "depth", "color"),
)
BACKGROUND_LEVELS = (255, 0, 127)
# Far enough from the background to be an event, even after JPEG compression.
EVENT_CONTRAST = 64
MAX_DEPTH = 10_000


class ImageFolder(Recording):
    """Image k fills the nominal span [k, k + 1) × 40 ms. Its marked pixels count as events at the span's start."""

    format = "image folder"
    image_period_us = IMAGE_PERIOD_US

    def _open(self) -> None:
        path = self.path
        if self.options.sensor or self.options.time_offset_us:
            raise SettingsError("An image folder's size and times are fixed; leave out sensor and time-offset-us.")
        subfolders = {entry.name.lower(): entry for entry in self._absolute_path.iterdir() if entry.is_dir()}
        name, self.modality, camera_name = next((row for row in LAYOUTS if row[0] in subfolders), ("", "events", None))
        self._pictures = _list_images(subfolders.get(name, self._absolute_path))
        self._camera_images = _list_images(subfolders[camera_name]) if camera_name in subfolders else []
        if not self._pictures:
            raise RecordingError(
                f"{path} holds no images ({', '.join(IMAGE_SUFFIXES)}), ROS 2 bag or series of NumPy files; choose a "
                "recording in it, or another folder."
            )
        if len(self._camera_images) not in (0, len(self._pictures)):
            raise RecordingError(
                f"{path} has {len(self._pictures)} images in {name} but {len(self._camera_images)} in {camera_name}; "
                "they must pair up one to one."
            )
        height, width = _read_image(self._pictures[0]).shape[:2]
        self._set_sensor(width, height)
        starts_us = range(0, len(self._pictures) * IMAGE_PERIOD_US, IMAGE_PERIOD_US)
        self._set_blocks([(start_us, start_us) for start_us in starts_us])
        with_frames = starts_us[: len(self._camera_images)]
        self._set_frames([start_us + IMAGE_PERIOD_US // 2 for start_us in with_frames], range(len(with_frames)))
        self._note(f"Images carry no times; they are taken to be {IMAGE_PERIOD_US // 1000} ms apart, in name order.")
        self.image_count = len(self._pictures)
        self.has_events = self._background is not None
        if self.has_events:
            self._note("Each pixel that differs from the background counts as one event.")

    def picture_at(self, t_us: int) -> Image:
        return self.picture(min(max(t_us // IMAGE_PERIOD_US, 0), self.image_count - 1))

    def picture(self, index: int) -> Image:
        """(height, width, 3) RGB, as the papers' trackers take it."""
        self._check_open()
        return self._flipped(self._stored_picture(index))

    def _stored_picture(self, index: int) -> Image:
        pixels = self._read(self._pictures[index])
        if self.modality == "depth" and pixels.ndim == 2:
            return _colour_depth(pixels)
        return to_rgb8(pixels, self._picture_depth_bits if pixels.dtype == np.uint16 else 8)

    @cached_property
    def _picture_depth_bits(self) -> int:
        return shared_depth_bits(len(self._pictures), lambda index: self._read(self._pictures[index]))

    def _read_frame(self, number: int) -> NDArray[Any]:
        return self._read(self._camera_images[number])

    def _stored_times(self, block: int) -> NDArray[np.int64]:
        return np.array([block * IMAGE_PERIOD_US])

    @cached_property
    def _background(self) -> int | None:
        if self.modality != "events":
            return None
        picture = self._stored_picture(0).astype(np.int16)
        shares = {level: float((np.abs(picture - level).max(-1) <= 4).mean()) for level in BACKGROUND_LEVELS}
        level = max(shares, key=shares.__getitem__)
        return level if shares[level] > 0.25 else None

    def _read_block(self, block: int) -> Events:
        if self._background is None:
            return make_events([], [], [], [])
        picture = self._stored_picture(block)
        contrast = cv2.absdiff(picture, np.full_like(picture, self._background))
        y, x = np.nonzero(np.maximum.reduce(cv2.split(contrast)) > EVENT_CONTRAST)
        red, _, blue = picture[y, x].T
        on = np.where(red == blue, red > self._background, red > blue)
        return make_events(np.full(len(x), block * IMAGE_PERIOD_US), x, y, on)

    def _read(self, path: Path) -> NDArray[Any]:
        pixels = _read_image(path)
        if pixels.shape[:2] != (self.height, self.width):
            raise RecordingError(
                f"{path} is {pixels.shape[1]}×{pixels.shape[0]}, but {self._pictures[0].name} is "
                f"{self.width}×{self.height}; all images must have one size."
            )
        return pixels


def _list_images(folder: Path) -> list[Path]:
    """In natural order, so that 2.png comes before 10.png."""
    images = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted((path for path in images if not path.name.startswith(".")), key=number_order)


def _read_image(path: Path) -> NDArray[Any]:
    """Grey or RGB, 8 or 16 bits."""
    try:
        # Through bytes, because OpenCV cannot open non-ASCII paths on Windows.
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except (OSError, cv2.error):
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise RecordingError(f"{path} is not a readable 8- or 16-bit image; replace or remove it.")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _colour_depth(depth: NDArray[Any]) -> Image:
    """As STTrack's authors feed it: capped, stretched, and coloured with JET in OpenCV's BGR order."""
    cap = int(min(3 * np.median(depth), MAX_DEPTH))
    stretched = cv2.normalize(np.minimum(depth.astype(np.uint16), cap), np.empty(0), 0, 255, cv2.NORM_MINMAX)
    return np.asarray(cv2.applyColorMap(stretched.astype(np.uint8), cv2.COLORMAP_JET), np.uint8)
