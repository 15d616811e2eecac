"""A scientist's whole day, with mouse and keys only."""

import json

import numpy as np
import pytest
from PySide6.QtGui import QImage

from evtrack.results import STATES
from support.data import csv_rows, line, ring_box, ring_events, write_aedat4
from support.operator import SHIFT
from support.scenes import merged

STEPS = 50
# Each has a level of its own. The last waves at 10 Hz, by 3 px.
UPPER, MIDDLE = line(25 + 20j, 135 + 20j, STEPS), line(135 + 58j, 25 + 58j, STEPS)
LOWER = [at + 3j * np.sin(2 * np.pi * step / 10) for step, at in enumerate(line(25 + 98j, 135 + 98j, STEPS))]
RADIUS_PX = 9
# The scale line of 100 px is half a metre.
SPEED_CM_S = 0.5 * 110 / 0.49


def steps_of(target):
    return (target.table()["t_start_us"] // 10_000).tolist()


def levels_of(target):
    """For each row, the path that it lies on: 0 for UPPER to 2 for LOWER."""
    boxes = target.table()["box"]
    return ((boxes[:, 1] + boxes[:, 3] / 2) // 40).tolist()


def lines_of(table):
    items = map(table.topLevelItem, range(table.topLevelItemCount()))
    return [[item.text(column) for column in range(table.columnCount())] for item in items]


def get_targets(operator):
    operator.go_to("0")
    operator.click(UPPER[0].real, UPPER[0].imag)
    operator.settle()
    assert operator.session.target.boxes[0].box.iou(ring_box(UPPER[0], RADIUS_PX)) > 0.6
    sizes = operator.window.sidebar.detect
    operator.type_into(sizes.smallest, "12")
    operator.type_into(sizes.largest, "30")
    operator.click_button("Detect moving objects")
    operator.settle()
    assert operator.notices() == ["Detect found 2 objects."]
    work = operator.session.work
    assert (work.detect.min_size_px, work.detect.max_size_px) == (12, 30)
    assert sorted(tuple(set(levels_of(target))) for target in work.targets) == [(0,), (1,), (2,)]
    operator.go_to("200 ms")
    for name, path in (("<b>upper</b>", UPPER), ("middle", MIDDLE), ("lower", LOWER)):
        operator.click(path[20].real, path[20].imag)
        operator.will_answer(name)
        operator.press("F2")
        operator.settle()
    names = {target.name: levels_of(target)[0] for target in operator.session.work.targets}
    assert names == {"<b>upper</b>": 0, "middle": 1, "lower": 2}


def edit_and_undo(operator):
    session = operator.session
    operator.click_line(operator.window.sidebar.targets, 0)
    before = [target.table() for target in session.work.targets]
    operator.press("W")
    operator.pick("middle")
    assert levels_of(session.target) == [0] * 20 + [1] * 30
    operator.press("Ctrl+Z")

    operator.go_to("0.05")
    operator.press("S")
    operator.go_to("0.3")
    operator.click_button("End here")
    assert steps_of(session.target) == list(range(5, 31))
    operator.select_span(105_000, 155_000)
    operator.press("A")
    table = session.target.table()
    assert (table["t_start_us"][table["state"] == STATES.index("lost")] // 10_000).tolist() == list(range(10, 16))
    assert len(set(operator.lane_colours(0, 125_000))) == 1

    operator.go_to("0.4")
    operator.click(UPPER[40].real, UPPER[40].imag)
    operator.settle()
    operator.press("S")
    operator.click_line(operator.window.sidebar.targets, 0)
    operator.press("J")
    operator.pick(session.work.targets[3].name)
    operator.settle()
    assert (len(session.work.targets), steps_of(session.target)[-10:]) == (3, list(range(40, 50)))
    operator.click(UPPER[40].real, UPPER[40].imag, SHIFT)
    operator.settle()
    assert len(session.work.targets) == 3

    operator.press("I")
    operator.go_to("0.45")
    operator.press("O")
    assert [steps_of(target) for target in session.work.targets] == [list(range(40, 46))] * 3
    for _ in range(9):
        operator.press("Ctrl+Z")
    operator.settle()
    assert [target.table().tobytes() for target in session.work.targets] == [table.tobytes() for table in before]


def calibrate_and_draw_zones(operator):
    operator.click_button("Draw a known length")
    operator.will_answer("50 cm")
    operator.drag((20, 80), (120, 80))
    operator.press("C")
    operator.click(80, 58)
    operator.press("Z")
    operator.drag((60, 2), (100, 38))
    operator.press("Shift+Z")
    operator.drag((60, 40), (100, 76))
    operator.press("P")
    for corner in ((110, 82), (158, 82), (158, 118), (110, 118), (110, 82)):
        operator.click(*corner)
    operator.settle()
    operator.click_line(operator.window.sidebar.zones, 2)
    operator.will_answer("goal")
    operator.press("F2")
    assert [len(zone.corners_px) for zone in operator.session.work.zones] == [4, 64, 4]


def read_plots_and_summary(operator):
    tabs, plots = operator.window.tabs, operator.window.tabs.plots
    operator.show_tab(tabs.tabBar(), "Plots")
    operator.wait(lambda: len(plots.motion.curves) == 3)
    _, y, speed = (curve.yData for curve in plots.motion.curves["<b>upper</b>"])
    assert (np.median(y), np.median(speed)) == pytest.approx((19, SPEED_CM_S), rel=0.05)
    assert "&lt;b&gt;upper" in plots.legend.text()
    operator.show_tab(plots.choice, "Path")
    assert plots.path.curves["middle"][0].xData[-1] == pytest.approx(-27.5, abs=1)
    operator.show_tab(plots.choice, "Spectrum")
    peak_hz = plots.legend.text().partition("lower:&nbsp;<b>")[2].partition("&nbsp;Hz")[0]
    assert float(peak_hz) == pytest.approx(10, abs=0.5)

    operator.show_tab(tabs.tabBar(), "Summary")
    name, _, distance, mean_speed, *_ = lines_of(tabs.summary.targets)[0]
    assert name == "<b>upper</b>"
    assert (float(distance), float(mean_speed)) == pytest.approx((55, SPEED_CM_S), rel=0.05)
    visited = {(target, zone): rest for target, zone, *rest in lines_of(tabs.summary.visits)}
    assert {pair: rest[:2] for pair, rest in visited.items()} == {
        ("<b>upper</b>", "zone 1"): ["1", "1"],
        ("middle", "zone 2"): ["1", "1"],
        ("lower", "goal"): ["1", "0"],
    }
    assert float(visited["middle", "zone 2"][2]) == pytest.approx(40 / 110 * 0.49, abs=0.02)


def export_everything(operator, folder):
    for title, name in {
        "Tracks as CSV": "track.csv",
        "Summary as CSV": "summary.csv",
        "Zone visits as CSV": "visits.csv",
        "Spectra as CSV": "spectra.csv",
        "Tracks for MOTChallenge": "mot.txt",
        "This track for the benchmarks": "benchmark.txt",
        "Maps and masks as HDF5": "maps.h5",
        "Video at the playback speed": "video.mp4",
    }.items():
        operator.will_answer(folder / name)
        operator.pick("File", "Export", title)
        operator.settle()
        assert f"Wrote {folder / name}." in operator.notices()
        assert "arena.aedat4" in json.dumps(json.loads((folder / f"{name}.json").read_text()))
    operator.will_answer(folder / "view")
    operator.press("Ctrl+P")
    assert QImage(str(folder / "view.png")).size() == operator.window.view.size()
    rows = sum(len(target.table()) for target in operator.session.work.targets)
    assert len(csv_rows(folder / "track.csv")) == len((folder / "mot.txt").read_text().splitlines()) == rows
    assert [len(csv_rows(folder / name)) for name in ("summary.csv", "visits.csv")] == [3, 3]


def test_a_whole_day(operator, tmp_path):
    rings = (
        ring_events(path, radius=RADIUS_PX, noise=3, seed=seed) for seed, path in enumerate((UPPER, MIDDLE, LOWER))
    )
    operator.will_answer(write_aedat4(tmp_path / "arena.aedat4", merged(*rings), 160, 120))
    operator.click_button("Open")
    operator.settle()
    operator.choose(operator.window.toolbar.windowing, "10ms")
    get_targets(operator)
    edit_and_undo(operator)
    calibrate_and_draw_zones(operator)
    read_plots_and_summary(operator)
    export_everything(operator, tmp_path)

    operator.press("Shift+R")
    operator.will_answer(tmp_path / "day")
    operator.press("Ctrl+S")
    saved = operator.session.work
    operator.press("Ctrl+W")
    operator.click_line(operator.window.start_page.recent, 0)
    operator.settle()
    work = operator.session.work
    assert (work.zones, work.calibration, tuple(work.orientation)) == (saved.zones, saved.calibration, (1, False))
    assert [(one.name, one.colour, levels_of(one)) for one in work.targets] == [
        (one.name, one.colour, levels_of(one)) for one in saved.targets
    ]
    assert not operator.errors()
