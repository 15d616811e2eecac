"""A guess is made only when the events rule out the rest. Otherwise the message's own advice reads the file right."""

import json
import re

import h5py
import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackError, RecordingError
from evtrack.events import join_events, make_events
from evtrack.ingest.opening import open_with_usual_guesses
from evtrack.ingest.options import ReadOptions
from support import formats
from support.data import RING_PATH, random_events, read_all, ring_events, same_events, shared
from support.formats import TABLE_KINDS, WRITERS, columns, table, use_small_blocks

RING = ring_events(RING_PATH)
IN_UNIT = {
    "s": lambda t: t / 1e6,
    "whole ms": lambda t: t // 1000,
    "fractional ms": lambda t: t / 1e3,
    "us": lambda t: t,
    "ns": lambda t: t * 1000,
}
CLIPS = [
    "car.aedat4",
    "drone.h5",
    "fe_dove_1.h5",
    "football.aedat4",
    "person_a.h5",
    "phone.aedat4",
    "pupil.h5",
    "road.aedat4",
    "spinner.raw",
    "walker.aedat",
]

CHIP_SIZES = {"dvs128": (128, 128), "davis240": (240, 180), "davis346": (346, 260)} | dict.fromkeys(
    ("dvs640", "davis640", "dvxplorer"), (640, 480)
)
SHORT_RECORDINGS = ["davis346.aedat4", "evt3.raw", "ncars.dat", "rpg.txt"]


def read_as_advised(path, **options):
    """Follows the first option that each refusal names. Returns the events, and the options that were added."""
    added = {}
    while True:
        try:
            with evtrack.open(path, **options, **added) as recording:
                return read_all(recording), added
        except RecordingError as error:
            advice = re.search(r"--read ([a-z-]+)=([\w,-]*\w)", str(error))
            assert advice and advice[1] not in added, error
            added[advice[1]] = advice[2]


def refusal_without_advice(path, **options):
    with pytest.raises(EvtrackError) as caught, evtrack.open(path, **options) as recording:
        read_all(recording)
    assert "--read" not in str(caught.value)
    return str(caught.value)


def check_unit(path, kind, events, unit):
    t_us, *rest = columns(events)
    found, added = read_as_advised(table(kind, path, IN_UNIT[unit](t_us), *rest))
    assert np.array_equal(found["t_us"], t_us // 1000 * 1000 if unit == "whole ms" else t_us), unit
    assert added.keys() <= (set() if unit in ("s", "us") else {"time-unit"}), unit


@pytest.mark.parametrize("unit", IN_UNIT)
@pytest.mark.parametrize("kind", TABLE_KINDS)
@pytest.mark.parametrize("start_us", [0, 1_700_000_000_000_000])
def test_a_table_in_any_unit_is_read_right_or_asked_about(tmp_path, kind, unit, start_us):
    events = RING.copy()
    events["t_us"] += start_us
    check_unit(tmp_path / "a", kind, events, unit)


@pytest.mark.parametrize("name", CLIPS)
def test_real_recordings_in_any_unit(tmp_path, name):
    with evtrack.open(shared(f"clips/{name}")) as recording:
        events = read_all(recording)[:550_000]
    for unit in IN_UNIT:
        check_unit(tmp_path / "a", "npz", events, unit)


@pytest.mark.parametrize("index", range(24))
def test_unusual_files_give_their_known_figures(index):
    expected = json.loads(shared("formats/more/expected.json").read_text())[index]
    events, added = read_as_advised(path := shared(f"formats/more/{expected['file']}"))
    with evtrack.open(path, **added) as recording:
        assert (recording.width, recording.height) == (expected["width"], expected["height"])
    assert added.keys() <= {expected.get("may_ask_for")}
    assert [len(events), *events["t_us"][[0, -1]], *(events[field].sum() for field in ("x", "y", "on"))] == [
        expected[key] for key in ("events", "t_first_us", "t_last_us", "sum_x", "sum_y", "on_events")
    ]


def scene(rng, count, length_us):
    """Times on a clock finer than a nanosecond, x, y and polarity: noise, and up to two objects that go round."""
    width, height = [(128, 128), (346, 260), (640, 480), (1280, 720)][rng.integers(4)]
    count = min(count, int(50e-6 * width * height * length_us))
    t_us = np.sort(rng.uniform(0, length_us, count))
    t_us[[0, -1]] = 0, length_us
    points = rng.uniform(0, width, count) + 1j * rng.uniform(0, height, count)
    for _ in range(rng.integers(3)):
        radius, speed_px_s = rng.uniform(5, 25), 10 ** rng.uniform(1, 3.5)
        # A pixel fires some hundred times a second at most.
        own = rng.random(count) < min(rng.random(), 500e-6 * radius * length_us / count)
        centres = complex(width, height) / 2 + 30 * np.exp(1j * (speed_px_s / 30 * t_us[own] / 1e6 + rng.uniform(0, 7)))
        points[own] = centres + radius * np.exp(2j * np.pi * rng.random(own.sum()))
    points[0] = complex(width - 1, height - 1)
    return t_us, points.real.astype(int), points.imag.astype(int), rng.integers(2, size=count)


# For each way to store times: the unit, and the least and the greatest length, as powers of ten of a microsecond.
STORED_TIMES = {
    "whole ns": ("ns", lambda t_us: (1000 * t_us).astype(int), 3.1, 8),
    "fractional us": ("us", lambda t_us: t_us, 3.1, 8),
    "whole us": ("us", lambda t_us: t_us.astype(int), 3.1, 8),
    "fractional ms": ("ms", lambda t_us: t_us / 1e3, 3.1, 8),
    "whole ms": ("ms", lambda t_us: t_us.astype(int) // 1000, 3.1, 8),
    "fractional s": ("s", lambda t_us: t_us / 1e6, 3.1, 8),
    "whole s": ("s", lambda t_us: t_us // 1e6, 6, 10),
}


@pytest.mark.parametrize("stored", STORED_TIMES)
def test_no_unit_is_ever_misread_silently(stored):
    unit, store, *powers = STORED_TIMES[stored]
    for seed in range(300):
        rng = np.random.default_rng(seed)
        count = int(10 ** rng.uniform(0.4, 4.7))
        t_us, *rest = scene(rng, count, 10 ** rng.uniform(*powers))
        start_us = rng.choice([0, 1e6 * rng.integers(3600)])
        events = np.rec.fromarrays([store(t_us + start_us), *rest], names="t,x,y,p")
        try:
            with evtrack.open(events) as recording:
                assert recording.time_unit == unit, seed
        except RecordingError as error:
            assert unit in re.search(r"--read time-unit=([\w|]+)", str(error))[1].split("|"), seed


def test_whole_milliseconds_of_a_long_quiet_scene_are_asked_about(tmp_path):
    t_us, *rest = columns(random_events(120_000, 1280, 720, length_us=500_000_000))
    assert read_as_advised(table("npz", tmp_path / "a", t_us // 1000, *rest))[1].keys() == {"time-unit"}


@pytest.mark.parametrize(
    "name", ["clips/spinner.raw", "clips/road.aedat4", *(f"formats/{name}" for name in SHORT_RECORDINGS)]
)
def test_short_real_recordings_need_no_option(tmp_path, name):
    with evtrack.open(shared(name)) as recording:
        events = read_all(recording)
    events["t_us"] -= events["t_us"][0]
    for unit in ("s", "us"):
        check_unit(tmp_path / "a", "npz", events, unit)


def test_a_small_table_that_would_last_minutes_is_asked_about(tmp_path):
    for unit in ("fractional ms", "ns"):
        check_unit(tmp_path / "a", "npz", random_events(100, length_us=500_000), unit)


def test_the_only_possible_unit_is_taken_and_listed(tmp_path):
    t_us, *rest = columns(RING)
    with evtrack.open(table("npz", tmp_path / "a", (t_us + 1_700_000_000_000_000) // 1000, *rest)) as recording:
        assert recording.t_last_us - recording.t_first_us == np.ptp(t_us // 1000) * 1000
        assert "ms is assumed, because no sensor gives these events in us" in recording.assumptions[0]


def test_many_events_in_whole_seconds_are_not_taken_for_milliseconds(tmp_path):
    t_us, *rest = columns(random_events(50_000, 128, 128, length_us=60_000_000))
    with pytest.raises(RecordingError, match=r"time-unit=[\w|]*\bs\b"):
        evtrack.open(table("npz", tmp_path / "a", t_us // 1_000_000, *rest))


def test_quiet_and_coarse_recordings_need_no_option(tmp_path):
    t_us, x, y, p = columns(RING)
    # The ring passes now and then, for ten minutes, in a corner of a large sensor.
    laps = np.concatenate([t_us + lap * 20_000_000 for lap in range(30)])
    far_x, far_y, again = (np.tile(column, 30) for column in (x + 1100, y + 590, p))
    assert read_as_advised(table("npz", tmp_path / "a", laps, far_x, far_y, again))[1] == {}
    assert read_as_advised(table("npz", tmp_path / "b", t_us // 1000 / 1e3, x, y, p))[1] == {}


def test_a_published_layout_vouches_for_microseconds(tmp_path):
    events = random_events(6000, length_us=100_000_000)
    WRITERS["dsec"](tmp_path / "a", events)
    WRITERS["tum-vie"](tmp_path / "b", events)
    assert read_as_advised(tmp_path / "a")[1] == {}
    assert read_as_advised(tmp_path / "b")[1].keys() == {"time-unit"}


ORDERS = {
    "by polarity": lambda e: np.argsort(e["on"], kind="stable"),
    "by pixel": lambda e: np.lexsort((e["x"], e["y"])),
    "by half": lambda e: np.argsort(e["x"] > 170, kind="stable"),
    "two workers": lambda e: np.argsort(np.arange(len(e)) % 2, kind="stable"),
    "parts out of order": lambda e: np.roll(np.arange(len(e)), len(e) // 3),
    "backwards": lambda e: np.arange(len(e))[::-1],
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("length_us", [30_000, 3_000_000, 2**24 - 500_000])
@pytest.mark.parametrize(("kind", "block_rows"), [("text", 1500), ("npy", 2**18), ("npz", 1500), ("hdf5", 2**18)])
def test_rows_in_another_order_are_sorted_on_request(tmp_path, monkeypatch, kind, block_rows, length_us, order):
    use_small_blocks(monkeypatch, block_rows, 20 * block_rows)
    events = random_events(4000, length_us=length_us)
    events = events[np.unique(events["t_us"], return_index=True)[1]]
    found, added = read_as_advised(table(kind, tmp_path / "a", *columns(events[ORDERS[order](events)])), time_unit="us")
    assert added == {"time-jumps": "sort"}
    assert same_events(found, events)


def test_a_polarity_group_as_long_as_a_counters_period_is_no_wrap(tmp_path):
    events = random_events(20_000, start_us=0, length_us=2**24)
    table("npz", tmp_path / "a", *columns(events[ORDERS["by polarity"](events)]))
    with pytest.raises(RecordingError, match=r"grouped.*time-jumps=sort\.$"):
        evtrack.open(tmp_path / "a", time_unit="us")


def test_runs_that_overlap_may_be_a_clock_reset(tmp_path):
    runs = [random_events(40_000, length_us=length_us) for length_us in (3_000_000, 2_000_000)]
    table("npz", tmp_path / "a", *columns(join_events(runs)))
    with pytest.raises(RecordingError, match=r"time-jumps=sort.*time-jumps=reset"):
        evtrack.open(tmp_path / "a")
    with evtrack.open(tmp_path / "a", time_jumps="reset") as recording:
        assert recording.t_last_us - recording.t_first_us == 1 + sum(np.ptp(run["t_us"]) for run in runs)
        assert "Repaired clock resets: 1." in recording.assumptions


def test_a_table_too_long_to_sort_is_not_advised_to(tmp_path, monkeypatch):
    monkeypatch.setattr("evtrack.ingest.tabular.MAX_SORTED_ROWS", 100)
    table("npz", tmp_path / "a", *columns(RING[::-1]))
    for options in ({}, {"time_jumps": "sort"}):
        assert "at most 100" in refusal_without_advice(tmp_path / "a", **options)


def test_a_first_version_session_keeps_the_guesses_that_it_was_tracked_on(tmp_path):
    t_us, *rest = columns(RING)
    cases = [
        ((t_us, *rest), ReadOptions(), t_us[-1]),
        ((t_us // 1000, *rest), ReadOptions(time_unit="us"), t_us[-1] // 1000),
        ((t_us / 1e3, *rest), ReadOptions(time_unit="s"), t_us[-1] * 1000),
        (columns(join_events([RING, RING])), ReadOptions(time_jumps="reset"), 2 * t_us[-1] + 1),
    ]
    for stored, options, t_last_us in cases:
        with open_with_usual_guesses(table("npz", tmp_path / "a", *stored)) as recording:
            assert (recording.options, recording.t_last_us) == (options, t_last_us)


def test_a_later_session_keeps_the_unit_that_was_taken_without_asking(tmp_path):
    t_us, *rest = columns(RING)
    for stored, unit in (((t_us // 1000, *rest), "ms"), (columns(RING[:500]), "us")):
        with open_with_usual_guesses(table("npz", tmp_path / "a", *stored), may_overrule=True) as recording:
            assert recording.time_unit == unit


def chip_records(events, chip):
    t_us, x, y, p = columns(events)
    if chip != "dvxplorer":
        x, y = CHIP_SIZES[chip][0] - 1 - x, CHIP_SIZES[chip][1] - 1 - y
    address = {"dvs128": y << 8 | x << 1 | 1 - p, "dvs640": y << 11 | x << 1 | p}.get(chip, y << 22 | x << 12 | p << 11)
    return np.stack([address, t_us], axis=1)


def write_chip(path, chip, name):
    """Returns the events, which fill the chip."""
    events = random_events(5000, *CHIP_SIZES[chip])
    formats.aedat2(path, None, name, chip_records(events, chip))
    return events


@pytest.mark.parametrize("chip", ["dvs128", "dvs640", "davis240", "davis346"])
def test_the_only_chip_that_fits_is_taken_and_any_other_refused(tmp_path, chip):
    events = write_chip(tmp_path / "a", chip, "")
    for wrong in CHIP_SIZES.keys() - {chip}:
        with pytest.raises(RecordingError, match=f"contradict the chip {wrong}.*chip={chip}\\.$"):
            evtrack.open(tmp_path / "a", chip=wrong)
    found, added = read_as_advised(tmp_path / "a")
    assert (same_events(found, events), added) == (True, {})


@pytest.mark.parametrize("chip", ["davis640", "dvxplorer"])
def test_chips_that_differ_only_in_orientation_are_asked_about(tmp_path, chip):
    events = write_chip(tmp_path / "a", chip, "")
    with pytest.raises(RecordingError, match=r"chip=davis640\|dvxplorer\.$"):
        evtrack.open(tmp_path / "a")
    assert same_events(read_as_advised(tmp_path / "a", chip=chip)[0], events)


@pytest.mark.parametrize(
    ("name", "chip", "shift"),
    [
        ("MultiDAVIS240CCameraChip", "davis240", 0),
        ("MultiDVS128CameraChip", "dvs128", 24),
        ("DVS128StereoPair", "dvs128", 15),
    ],
)
def test_each_camera_of_a_multi_camera_chip_is_read_by_itself(tmp_path, name, chip, shift):
    events = random_events(5000, *CHIP_SIZES[chip])
    records, cameras = chip_records(events, chip), np.arange(len(events)) // 3 % 2
    records[:, 0] |= cameras << shift
    formats.aedat2(tmp_path / "a", None, f"ch.unizh.ini.jaer.chip.{name}", records)
    assert same_events(read_as_advised(tmp_path / "a")[0], events[cameras == 0])
    assert same_events(read_as_advised(tmp_path / "a", camera="2")[0], events[cameras == 1])


@pytest.mark.parametrize(("chip", "name"), [("dvs128", "DAVIS240C"), ("davis346", "DVS128"), ("davis346", "DAVIS240C")])
def test_a_header_may_name_the_wrong_chip(tmp_path, chip, name):
    events = write_chip(tmp_path / "a", chip, name)
    found, added = read_as_advised(tmp_path / "a")
    assert (same_events(found, events), added) == (True, {"chip": chip})


def test_an_unknown_address_layout_gets_no_advice(tmp_path):
    t_us, x, y, p = columns(random_events(5000, 1280, 720))
    formats.aedat2(tmp_path / "a", None, "", np.stack([y << 12 | x << 1 | p, t_us], axis=1))
    for options in ({}, {"chip": "davis640"}, {"chip": "dvs128"}):
        assert "does not know its address layout" in refusal_without_advice(tmp_path / "a", **options)


@pytest.mark.parametrize(
    "row",
    ["{y},{x},{p},{t}\n", "7,{t},{x},{y},{p}\n", "{x} {y} 9 {sign} {s:.6f}\n", "a;{t};{y};{x};{p}\n"],
)
@pytest.mark.parametrize("header", ["", "%geometry:346,260\n"])
def test_the_advised_column_order_is_the_right_one(tmp_path, header, row):
    formats.text(header, row)(tmp_path / "a", events := random_events())
    found, added = read_as_advised(tmp_path / "a")
    assert (same_events(found, events), added.keys()) == (True, {"columns"})


@pytest.mark.parametrize("kind", ["text", "npy"])
def test_columns_are_told_apart_although_the_table_starts_with_one_instant_in_pixel_order(tmp_path, kind):
    events = random_events(60_000, start_us=0, length_us=120_000)
    events["t_us"] -= events["t_us"] % 20_000
    events = events[np.lexsort((events["x"], events["y"], events["t_us"]))]
    found, added = read_as_advised(table(kind, tmp_path / "a", *columns(events)), time_unit="us")
    assert (same_events(found, events), added) == (True, {})


def test_a_row_number_is_not_taken_for_the_time(tmp_path):
    t_us, x, y, p = columns(events := random_events())
    np.save(tmp_path / "a.npy", np.stack([np.arange(len(x)), x, y, p, t_us], axis=1))
    assert same_events(read_as_advised(tmp_path / "a.npy")[0], events)


def test_a_stated_sensor_that_is_too_small_is_advised_the_true_one(tmp_path):
    formats.text("%geometry:240,180\n", "{x},{y},{p},{t}\n")(tmp_path / "a", events := random_events())
    found, added = read_as_advised(tmp_path / "a")
    assert (same_events(found, events), added) == (True, {"sensor": "346x260"})


def test_tables_that_no_option_reads_get_no_advice(tmp_path):
    t_us, x, y, p = columns(random_events())
    with h5py.File(tmp_path / "rows", "w") as file:
        file.update({name: column.reshape(50, 10, 10) for name, column in zip("txyp", (t_us, x, y, p), strict=True)})
    np.savez(tmp_path / "three.npz", when=t_us, col=x, row=y)
    table("text", tmp_path / "levels", t_us, x, y, t_us % 3 - 1)
    table("npz", tmp_path / "named levels", t_us, x, y, t_us % 3 - 1)
    table("npz", tmp_path / "vast", t_us, 100 * x, 100 * y, p)
    for path in tmp_path.iterdir():
        refusal_without_advice(path)


@pytest.mark.parametrize("kind", ["hdf5", "npz"])
def test_every_table_of_many_is_listed_and_can_be_chosen(tmp_path, kind):
    tables = {f"run{k:02}": np.stack(columns(make_events([10_000, 200_000], k + 2, 5, [0, 1])), 1) for k in range(70)}
    if kind == "npz":
        np.savez(path := tmp_path / "a.npz", **tables)
    else:
        with h5py.File(path := tmp_path / "a.h5", "w") as file:
            file.update(tables)
    with evtrack.open(path) as recording:
        assert all(name in " ".join(recording.assumptions) for name in tables)
    for camera in ("run69", "70"):
        assert read_as_advised(path, camera=camera)[0]["x"].tolist() == [71, 71]


def test_a_brief_table_of_busy_pixels_with_a_refractory_time_needs_no_option(tmp_path):
    rng = np.random.default_rng(0)
    t_us = (100 + rng.exponential(900, (2000, 100))).cumsum(1).astype(np.int64).ravel()
    x, y = rng.integers(0, (640, 480), (2000, 2)).repeat(100, axis=0).T
    order = t_us.argsort()
    np.savez(path := tmp_path / "busy.npz", t=t_us[order], x=x[order], y=y[order], p=order % 2)
    with evtrack.open(path) as recording:
        assert recording.t_last_us == t_us.max() < 150_000
