"""Remake the docs' pictures by working the window on the demo: PYTHONPATH=tests python docs/images/make.py FOLDER."""

import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

from PIL import Image, ImageDraw
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

from evtrack.gui.application import start_application
from evtrack.gui.themes import use_theme
from evtrack.recordings import DEMO
from support.operator import Operator

OBJECTS = {"moth": (71, 70), "ball": (298, 40), "block": (32, 222)}
POINTER = ((0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12))
STEP_MS = 60


def picture(operator: Operator, pointer: QPoint | None = None) -> Image.Image:
    operator.settle()
    pixels = operator.window.grab().toImage()
    image = Image.frombytes("RGB", (pixels.width(), pixels.height()), bytes(pixels.bits()), "raw", "BGRX")
    if pointer:
        tip = operator.window.view.mapTo(operator.window, pointer)
        ImageDraw.Draw(image).polygon([(tip.x() + x, tip.y() + y) for x, y in POINTER], "white", "black")
    return image


def save_still(operator: Operator, path: Path) -> None:
    # The charts lay their axes out only after a first drawing.
    QTest.qWait(300)
    picture(operator).quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(path, optimize=True)


def show_tab(operator: Operator, title: str) -> None:
    """Wait for its measurements too."""
    operator.settle()
    operator.show_tab(operator.window.tabs.tabBar(), title)
    operator.wait(lambda: (latest := operator.window.tabs.measurer.latest) and latest.work is operator.session.work)


def animation(operator: Operator, path: Path) -> None:
    """Three clicks, and the tracks played back."""
    frames, pointer = [], operator.point(170, 140)
    for name, point in OBJECTS.items():
        way = operator.point(*point) - pointer
        frames += [picture(operator, pointer + way * share) for share in (0, 0.1, 0.3, 0.55, 0.8, 0.95, 1, 1)]
        pointer += way
        operator.click(*point)
        operator.session.rename_target(name)
        frames += [picture(operator, pointer)] * 7
    operator.press("Down")
    show_tab(operator, "Plots")
    for t_us in range(0, 3_960_000, 1000 * STEP_MS):
        operator.session.seek(operator.session.origin_us + t_us)
        frames.append(picture(operator))
    # One palette for all, so that only what changes from frame to frame is stored.
    sample = Image.new("RGB", (frames[0].width, 2 * frames[0].height))
    for index, frame in enumerate((frames[42], frames[70])):
        sample.paste(frame, (0, index * frame.height))
    palette = sample.quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=STEP_MS, loop=0, optimize=True)


def stills(operator: Operator, folder: Path) -> None:
    window = operator.window
    use_theme("Light")
    window.tabs.setCurrentIndex(0)
    operator.go_to("0.7")
    save_still(operator, folder / "tracking.png")
    operator.press("L")
    operator.will_answer("20 cm")
    operator.drag((70, 130), (270, 130))
    operator.press("C")
    operator.click(20, 170)
    operator.press("Shift+Z")
    operator.drag((195, 45), (295, 145))
    operator.session.rename_zone(0, "lamp")
    operator.go_to("1.76")
    show_tab(operator, "Summary")
    save_still(operator, folder / "summary.png")
    use_theme("Dark")
    show_tab(operator, "Plots")
    operator.show_tab(window.tabs.plots.choice, "Path")
    save_still(operator, folder / "plots.png")
    operator.choose(window.toolbar.model, "STTrack")
    operator.settle()
    window.tabs.setCurrentIndex(0)
    operator.press("7")
    operator.go_to("0.7")
    save_still(operator, folder / "sttrack.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = home
        start_application()
        person = Operator(Mock(waitExposed=QTest.qWaitForWindowExposed))
        use_theme("Dark")
        person.window.resize(1240, 700)
        person.window.documents.open(str(DEMO))
        person.wait(lambda: person.session and person.session.models.device_name)
        animation(person, Path(sys.argv[1]) / "demo.gif")
        stills(person, Path(sys.argv[1]))
        person.leave()
