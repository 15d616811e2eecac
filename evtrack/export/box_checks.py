"""Refuse boxes that cannot be right. A spreadsheet set to a decimal comma reads 54.000 as 54000, and saves it so."""

import numpy as np
from numpy.typing import ArrayLike

from evtrack.errors import SettingsError
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX
from evtrack.ingest.recording import Recording

SPREADSHEET_ADVICE = (
    "a spreadsheet has probably taken the decimal points for thousands marks (54.000 as 54000); use the original file"
)
# A thousand times a side of two pixels, and more than any event camera has.
MAX_USUAL_SIDE_PX = 2000


def check_box_sizes(boxes: ArrayLike, subject: object) -> None:
    """For boxes (rows, 4) whose recording is not at hand. A tracker may stray, so it goes by the typical box."""
    rows = np.reshape(boxes, (-1, 4))
    rows = rows[(rows[:, 2:] > 0).all(axis=1)]
    if not len(rows):
        return
    usual = np.median(np.abs(rows), axis=0)
    if usual[2:].min() >= MAX_USUAL_SIDE_PX or usual.max() > MAX_SENSOR_SIDE_PX:
        raise SettingsError(
            f"The boxes of {subject}, such as {_text(usual)}, are off any sensor: {SPREADSHEET_ADVICE}."
        )


def check_boxes_fit(boxes: ArrayLike, recording: Recording, subject: str) -> None:
    """Of boxes (rows, 4), a few may have just left the sensor. None may lie far from it."""
    rows, size = np.reshape(boxes, (-1, 4)), np.array([recording.width, recording.height])
    starts, ends = rows[:, :2], rows[:, :2] + rows[:, 2:]
    is_far = ((starts < -size.max()) | (ends > size + size.max())).any(axis=1)
    is_off = ((starts >= size) | (ends <= 0)).any(axis=1)
    if is_far.any() or is_off.sum() > len(rows) / 2:
        example = rows[(is_far if is_far.any() else is_off).argmax()]
        is_spreadsheet = np.abs(example).max() >= MAX_USUAL_SIDE_PX
        cause = SPREADSHEET_ADVICE if is_spreadsheet else "they may be another recording's; check the file"
        raise SettingsError(
            f"{subject} lie off the {size[0]}×{size[1]} sensor of {recording.path}, as {_text(example)} does: {cause}."
        )


def _text(box: ArrayLike) -> str:
    return ",".join(f"{value:.0f}" for value in np.ravel(box))
