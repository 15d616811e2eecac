"""Small generated copies of the datasets' layouts. In each, a ring follows PATH."""

import cv2
import numpy as np

from evtrack.events import CameraFrame, join_events, make_events
from evtrack.export.tables import TrackWriter
from evtrack.representations.frames import Picture
from evtrack.representations.windows import single_window
from evtrack.results import Result
from support.data import line, ring_box, ring_events, write_aedat4

ROWS = 24
PATH = list(line(40 + 40j, 110 + 75j, ROWS))
TRUTH = np.array([ring_box(centre) for centre in PATH])
# The pictures' subfolder and names, the camera's subfolder, and the truth file.
PICTURE_LAYOUTS = {
    "EventVOT": ("img", lambda row: f"{row:04}.png", None, "groundtruth.txt"),
    "VisEvent": ("event_imgs", lambda row: f"frame{row + 990:04}.bmp", "vis_imgs", "groundtruth.txt"),
    "FE108": ("dvs", lambda row: f"frame{row:04}.png", None, "groundtruth_rect.txt"),
    "LasHeR": ("infrared", lambda row: f"i{row}.jpg", "visible", "init.txt"),
}
LAYOUTS = [*PICTURE_LAYOUTS, "EventVOT CSV", "lab"]


def photograph(centre):
    pixels = np.random.default_rng(0).integers(60, 100, (120, 160, 3), np.uint8)
    return cv2.circle(pixels, (round(centre.real), round(centre.imag)), 10, (230, 200, 180), -1)


def write_sequence(layout, root, name="ring"):
    root.mkdir(parents=True, exist_ok=True)
    if layout == "lab":
        frames = [CameraFrame(10_000 * row, photograph(centre)) for row, centre in enumerate(PATH)]
        write_aedat4(root / f"{name}.aedat4", ring_events(PATH), 160, 120, frames)
        with (root / f"{name}.csv").open("w") as file:
            rows = TrackWriter(file)
            for row, centre in enumerate(PATH):
                rows.write(Result(0, 10_000 * (row + 1), ring_box(centre), 1, "tracking"))
        return root
    (folder := root / name).mkdir()
    if layout == "EventVOT CSV":
        # 500 windows of 10 ms, of which the first has no picture.
        ends = make_events([0], 0, 0, True), make_events([5_000_000], 0, 0, True)
        events = join_events([ends[0], ring_events([PATH[0], *PATH]), ends[1]])
        table = np.stack([events[column] for column in ("x", "y", "on", "t_us")], axis=1)
        np.savetxt(folder / f"{name}.csv", table, "%d", ",", header="x,y,p,t", comments="")
    subfolder, name_of, camera, truth = PICTURE_LAYOUTS[layout.removesuffix(" CSV")]
    np.savetxt(folder / truth, TRUTH, "%g", ",")
    if layout.startswith("EventVOT"):
        (folder / "absent.txt").write_text("1\n" * ROWS)
    events = ring_events(PATH)
    for row, centre in enumerate(PATH * ("CSV" not in layout)):
        picture = Picture().render(single_window([events], 10_000 * row, 10_000 * (row + 1)), 160, 120)
        images = {subfolder: photograph(centre) if layout == "LasHeR" else picture, camera: photograph(centre)}
        for part, image in images.items():
            if part:
                (folder / part).mkdir(exist_ok=True)
                cv2.imwrite(str(folder / part / name_of(row)), image[..., ::-1])
    return root
