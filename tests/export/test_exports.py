import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import cv2
import h5py
import numpy as np
import PIL.Image
import pytest

import evtrack
from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.export.maps import write_maps
from evtrack.export.provenance import Provenance
from evtrack.export.tables import TrackWriter, read_tracks, write_benchmark_result
from evtrack.measuring.calibration import Calibration
from evtrack.results import Result, as_table, target_colour
from support.data import FIXTURES, RING_PATH, ring_box, ring_recording

ROWS = [
    Result(0, 10_000, Box(10, 20, 4, 6), 1.0, "tracking"),
    Result(10_000, 20_000, Box(13, 24, 4, 6), 0.5, "uncertain"),
    Result(20_000, 30_000, None, 0.0, "lost"),
]


def as_csv(rows, name="", **options):
    TrackWriter(text := io.StringIO(), **options).write_all(replace(row, target=name) for row in rows)
    return text.getvalue()


def measured_csv(calibration, **options):
    rows = [replace(ROWS[0], time_s=0.005), replace(ROWS[1], time_s=0.015, velocity_px_s=(300, 400))]
    return as_csv([*rows, replace(ROWS[2], time_s=0.025)], calibration=calibration, **options).splitlines()


def test_the_measured_columns_follow_the_earlier_ones():
    assert measured_csv(Calibration(0.5)) == [
        "t_us,x,y,w,h,score,state,centre_x_mm,centre_y_mm,speed_mm_s,"
        "time_s,centre_x,centre_y,vx_px_s,vy_px_s,vx_mm_s,vy_mm_s",
        "10000,10.000,20.000,4.000,6.000,1.0000,tracking,6.000,11.500,,0.0050000,12.000,23.000,,,,",
        "20000,13.000,24.000,4.000,6.000,0.5000,uncertain,7.500,13.500,250.000,"
        "0.0150000,15.000,27.000,300.000,400.000,150.000,200.000",
        "30000,,,,,0.0000,lost,,,,0.0250000,,,,,,",
    ]
    assert measured_csv(Calibration(), live=True, named=True)[0].endswith(
        "state,target,delay_us,skipped_windows,dropped_events,time_s,centre_x,centre_y,vx_px_s,vy_px_s"
    )


def test_a_unit_an_origin_and_axes():
    axes = Calibration(origin_px=(5, 47), y_up=True)
    row = list(csv.DictReader(measured_csv(axes.with_scale("0.001 km", 1000))))[1]
    names = "centre_x_km", "centre_y_km", "vx_km_s", "vy_km_s", "speed_km_s", "centre_y_mm", "centre_y"
    assert [float(row[name]) for name in names] == [10e-6, 20e-6, 300e-6, -400e-6, 500e-6, 20, 27]
    row = list(csv.DictReader(measured_csv(axes)))[1]
    assert (row["centre_y_axes_px"], row["vy_axes_px_s"], row["vy_px_s"]) == ("20.000", "-400.000", "400.000")


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "-2", 'fly, "left"', "'quoted"])
def test_a_targets_name_stays_text(tmp_path, name):
    (tmp_path / "a.csv").write_text(text := as_csv(ROWS, name, named=True))
    assert text.splitlines()[1].split("tracking,")[1][0] in "'\""
    assert list(read_tracks(tmp_path / "a.csv")) == [name]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: (
            "\ufeffMy track\r\n\r\n" + text.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;;;\r\n")
        ),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", ").replace("10000,", "10000.0,"),
    ],
)
def test_a_track_is_read_as_a_spreadsheet_saves_it(tmp_path, resave):
    (tmp_path / "a.csv").write_text(resave((FIXTURES / "track.csv").read_text()), encoding="utf-8")
    assert [row[1:] for row in map(summary, read_tracks(tmp_path / "a.csv")[""])] == [
        row[1:] for row in map(summary, ROWS)
    ]
    assert (FIXTURES / "track.csv").read_text() == as_csv(ROWS)


def summary(row):
    return row.t_start_us, row.t_us, row.box, row.score, row.state


@pytest.mark.parametrize("time", ["1.63395E+15", '"20,000"', "20.000"])
def test_a_bad_track_names_its_line(tmp_path, time):
    (tmp_path / "a.csv").write_text(as_csv(ROWS).replace("20000", time))
    with pytest.raises(SettingsError, match="Line 3"):
        read_tracks(tmp_path / "a.csv")


def test_the_benchmark_format():
    write_benchmark_result(text := io.StringIO(), as_table(ROWS))
    assert np.loadtxt(io.StringIO(text.getvalue())).tolist() == [[10, 20, 4, 6], [13, 24, 4, 6], [0, 0, 0, 0]]


def test_maps_and_masks(tmp_path):
    rows = list(
        evtrack.track(ring_recording(tmp_path), ring_box(RING_PATH[0]), window="10ms", end="60ms", model="sttrack")
    )
    write_maps(tmp_path / "maps.h5", [("a/b", rows)], Provenance())
    with h5py.File(tmp_path / "maps.h5") as file, h5py.File(FIXTURES / "maps-format-1.h5") as released:
        names, released_names = [], []
        file.visit(names.append)
        released.visit(released_names.append)
        assert (names, dict(file.attrs)) == (released_names, dict(released.attrs))
        assert file["targets/1"].attrs["name"] == "a/b"
        for kind in ("response", "masks"):
            assert file[f"targets/1/{kind}/t_us"][:].tolist() == [row.t_us for row in rows[1:]]
            assert np.array_equal(file[f"targets/1/{kind}/values"], [getattr(row, kind).values for row in rows[1:]])
            assert np.array_equal(file[f"targets/1/{kind}/region"], [getattr(row, kind).region for row in rows[1:]])


def test_videos(tmp_path, cli, refusal):
    rows = [
        Result(10_000 * step, 10_000 * (step + 1), ring_box(centre), 1.0, "tracking")
        for step, centre in enumerate(RING_PATH[:11])
    ]
    others = [replace(row, box=Box(10, 90, 20, 20)) for row in rows[5:]]
    (tmp_path / "t.csv").write_text(as_csv(rows, "a", named=True) + as_csv(others, "b", named=True))
    command = "render", ring_recording(tmp_path), "--track", tmp_path / "t.csv", "--out"
    assert cli(*command, "a.gif")[0] == cli(*command, "slow.mp4", "--speed", "0.2")[0] == 0
    with PIL.Image.open("a.gif") as animation:
        animation.seek(10)
        assert animation.n_frames == 11
        for number, box in enumerate((rows[10].box, others[0].box)):
            x, y, w, h = (round(4 * value) for value in box)
            assert np.allclose(animation.convert("RGB").getpixel((x + w, y + h // 2)), target_colour(number), atol=20)
    assert cv2.VideoCapture("slow.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 16
    assert b"vp09" in Path("slow.mp4").read_bytes()
    assert json.loads(Path("slow.mp4.json").read_text())["speed"] == 0.2
    assert "already exists" in refusal(*command, "a.gif")
    assert "limit for .gif" in refusal(*command, "b.gif", "--speed", "0.00001")
    assert ".mp4 or .gif" in refusal(*command, "a.avi")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace(".", ""), "54.000 as 54000"),
        (lambda text: text.replace("13.000", "13000"), "54.000 as 54000"),
        (lambda text: text.replace("13.000", "Jan-13"), "spreadsheet may have changed"),
        (lambda text: text.replace("20000", '"1,58916E+15"'), "spreadsheet has rounded"),
        (lambda text: re.sub(r"\d0000,", "1589160000000000,", text), "spreadsheet has probably rounded"),
        (lambda text: re.sub(r",(1\d\.000,2)", r",2\1", text), "off the 160×120 sensor"),
    ],
)
def test_a_track_that_a_spreadsheet_has_spoilt_is_not_drawn(tmp_path, refusal, spoil, cause):
    (tmp_path / "t.csv").write_text(spoil(as_csv(ROWS)))
    assert cause in refusal("render", ring_recording(tmp_path), "--track", tmp_path / "t.csv", "--out", "a.mp4")


@pytest.mark.parametrize("time", ["1589160.0", '"1,589,160"', "1.589.160", "1 589 160", "1.589160000e+06"])
def test_a_time_that_has_kept_its_digits_is_read(tmp_path, time):
    (tmp_path / "a.csv").write_text(as_csv(ROWS).replace("30000", time))
    assert read_tracks(tmp_path / "a.csv")[""][-1].t_us == 1_589_160
