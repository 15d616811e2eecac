from dataclasses import replace

import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.measuring import kinematics as module
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.kinematics import kinematics
from evtrack.measuring.rows import measured, measured_rows
from evtrack.measuring.summary import summarise
from evtrack.results import STATES, Result, plain_result
from support.tables import amplitude, jitter, table_of

LINE = 50 + 50j + (2 + 1j) * np.arange(200)


def test_a_centre_belongs_to_its_windows_middle():
    track = kinematics(table_of(LINE, 200, start_us=2**60), 2**60 - 1000)
    assert track.time_s[:2].tolist() == [0.0011, 0.0013]
    assert np.allclose(track.position, LINE) and np.allclose(track.velocity, 10_000 + 5000j)


def test_jitter_is_smoothed_away_and_a_vibration_is_kept():
    turn = 105 * np.exp(2j * np.pi * np.arange(500) / 500)
    speed = kinematics(table_of(turn + jitter(500, 0.5), 100), 0).speed
    assert speed.mean() == pytest.approx(2 * np.pi * 105 * 20, rel=0.01) and speed.std() < 0.03 * speed.mean()
    track = kinematics(table_of(1.5 * np.sin(2 * np.pi * 0.14 * np.arange(500)) + jitter(500, 0.1)), 0)
    assert amplitude(track.time_s, track.velocity.real, 140) == pytest.approx(1.5 * 2 * np.pi * 140, rel=0.03)


def test_a_vibration_keeps_its_part_in_an_octave_that_jitter_nearly_fills():
    track = kinematics(table_of(1.5 * np.sin(2 * np.pi * 0.14 * np.arange(500)) + jitter(500, 0.33)), 0)
    assert amplitude(track.time_s, track.velocity.real, 140) > 0.88 * 1.5 * 2 * np.pi * 140


def test_a_saccade_within_one_row_is_motion():
    track = kinematics(table_of(np.repeat([0, 30], 100) + jitter(200, 0.05)), 0)
    assert track.speed.max() > 14_000 and summarise(track).distance == pytest.approx(30, rel=0.15)


@pytest.mark.parametrize(
    ("field", "value"), [("score", 1), ("follows_seam", True), ("state", STATES.index("uncertain"))]
)
def test_a_step_at_an_operators_box_a_seam_or_a_leap_is_no_motion(field, value):
    table = table_of(LINE + 9j * (np.arange(200) >= 100))
    table[field][100] = value
    assert np.allclose(kinematics(table, 0).velocity, 2000 + 1000j)


def test_a_box_that_settles_after_the_operators_adds_no_speed_to_the_rows_before():
    table = table_of(LINE + 4 * (np.arange(200) >= 2))
    table["score"][0] = 1
    track = kinematics(table, 0)
    assert track.way.sum() < 199 * 5**0.5 + 4 and track.speed[0] < 1.3 * track.speed[100]


@pytest.mark.parametrize("is_lost", [True, False])
def test_nothing_is_smoothed_or_summed_across_a_break(is_lost):
    table = table_of([*LINE[:50], *[np.nan] * 3, *(500 - LINE[:50].real)])
    track = kinematics(table if is_lost else np.delete(table, [50, 51, 52]), 0)
    assert np.allclose(track.velocity[:50], 2000 + 1000j) and np.allclose(track.velocity[-50:], -2000)
    summary = summarise(track)
    assert summary.distance == pytest.approx(49 * (5**0.5 + 2)) and summary.duration_s == pytest.approx(0.102)
    assert summary.mean_speed == pytest.approx(500 * (5**0.5 + 2)) and summary.max_speed == pytest.approx(1000 * 5**0.5)
    assert summary.doubtful_share == (3 / 103 if is_lost else 0)


def test_jitter_adds_no_distance():
    path = np.append(np.full(1000, 0j), 0.2 * np.arange(1000)) + jitter(2000, 0.5)
    assert np.abs(np.diff(path)).sum() > 1500
    assert summarise(kinematics(table_of(path), 0)).distance == pytest.approx(200, rel=0.04)


def test_uneven_and_repeated_times():
    ends_us = np.random.default_rng(0).integers(0, 500, 100).cumsum()
    ends_us[50:53] = ends_us[50]
    table = table_of((ends_us[1:] + ends_us[:-1]) / 2000)
    table["t_start_us"], table["t_us"] = ends_us[:-1], ends_us[1:]
    assert np.allclose(kinematics(table, 0).velocity, 1000)


@pytest.mark.parametrize("path", [[], [1], [np.nan], [np.nan, 1, np.nan]])
def test_too_few_rows_give_no_velocity(path):
    track = kinematics(table_of(path), 0)
    assert np.isnan(track.velocity).all() and np.isnan(summarise(track).max_speed)


def test_a_stream_and_a_table_give_the_same_rows(monkeypatch):
    rng, tables = np.random.default_rng(0), {}
    for name, first, count in (("a", 0, 700), ("b", 40, 300), ("c", 650, 50)):
        path = np.where(rng.random(count) < 0.004, np.nan, jitter(count, 1, first).cumsum())
        table = tables[name] = table_of(path, start_us=1000 * first)
        table["score"][rng.random(count) < 0.05] = 1
    whole = [row for name, table in tables.items() for row in measured_rows(table, 0, name)]
    plain = [replace(plain_result(row), target=name) for name, table in tables.items() for row in table]
    batches = list(measured(([row] for row in sorted(plain, key=lambda row: row.t_us)), 0, is_live=False))
    assert [row for batch in batches for row in batch] == sorted(whole, key=lambda row: row.t_us)
    # The target that ended early held nothing up.
    assert len(batches[-1]) < 150
    monkeypatch.setattr(module, "BLOCK_ROWS", 37)
    assert list(measured_rows(tables["a"], 0, "a")) == whole[:700]


def test_the_rows_before_an_error_are_kept():
    def batches():
        yield list(map(plain_result, table_of(LINE[:5])))
        raise RecordingError("damaged")

    rows = []
    with pytest.raises(RecordingError):
        for batch in measured(batches(), 0, is_live=False):
            rows += batch
    assert [row.velocity_px_s for row in rows] == [pytest.approx((2000, 1000))] * 5


def test_a_live_row_comes_at_once_with_its_filters_velocity():
    rows = [Result(1000 * n, 1000 * n + 1000, Box(n, 0, 5, 5), 0.5, "tracking") for n in range(3)]
    rows[2] = replace(rows[2], velocity_px_s=(7, 8))
    batches = list(measured(([row] for row in rows), 0, is_live=True))[:3]
    assert [(row.time_s, row.velocity_px_s) for (row,) in batches] == [
        (5e-4, None),
        (15e-4, (1000, 0)),
        (25e-4, (7, 8)),
    ]


def test_a_calibration():
    # The x axis points up the picture, so y, anticlockwise from it, points left.
    calibration = Calibration(origin_px=(100, 50), x_axis_deg=90, y_up=True).with_scale("2 feet", 100)
    assert (calibration.unit_name, calibration.mm_per_px) == ("ft", pytest.approx(6.096))
    assert calibration.positions(75 + 0j) == pytest.approx(1 + 0.5j)
    assert calibration.on_sensor(1 + 0.5j) == pytest.approx(75)
    assert Calibration().with_scale("40 µm", 8).units_per_px == pytest.approx(5)
    for length in ("3 kg", "0 m", "1,500 mm"):
        with pytest.raises(SettingsError):
            calibration.with_scale(length, 10)
