import cv2
import numpy as np
import pytest

import evtrack
from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning, SettingsError
from evtrack.events import make_events
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Detect, Filters
from evtrack.tracking.detector import Detector
from evtrack.tracking.foreground import Foreground, Pixels
from evtrack.tracking.patches import find_patches
from evtrack.tracking.picking import box_at
from support.data import csv_rows, line, ring_box, ring_events, row_box, shared, write_aedat4
from support.scenes import SENSOR, ious, merged, smooth_ring, track
from support.streams import serving

STEP_US = 10_000
SMALL, LARGE = line(20 + 20j, 140 + 25j, 40), line(135 + 85j, 25 + 80j, 40)
TWO_SIZES = merged(ring_events(SMALL, radius=7), ring_events(LARGE, radius=20, seed=1))


class KeepsItsSize:
    """A tracker that moves its box to the mean of the events in it."""

    def init(self, frame, box):
        return box

    def locate(self, frames, states, regions):
        return [self.find(*search) for search in zip(frames, states, regions, strict=True)]

    def find(self, frame, first, region):
        events, (x, y) = frame.events, region.centre
        near = events[(abs(events["x"] - x) < 0.7 * first.w) & (abs(events["y"] - y) < 0.7 * first.h)]
        return [evtrack.Candidate(Box.around(near["x"].mean(), near["y"].mean(), *first[2:]), 0.8)] if len(near) else []

    def update(self, state, frame, candidate):
        return state


def by_target(rows):
    return {name: [row for row in rows if row.target == name] for name in dict.fromkeys(row.target for row in rows)}


def first_boxes(events, steps=40, step_us=STEP_US, detect=Detect()):  # noqa: B008
    """The boxes of the first row in which the detector finds anything."""
    with evtrack.open(events, sensor=SENSOR, time_unit="us") as source:
        detector = Detector(WindowReader(source, Filters()), 0)
        for t_us in range(0, steps * step_us, step_us):
            if movers := detector.new_movers(t_us, t_us + step_us, detect):
                return t_us, [mover.box_for(t_us, t_us + step_us) for mover in movers]
    return None, []


def scattered(rng, count, region, times_us):
    x, y = (rng.uniform(start, start + length, count) for start, length in (region[::2], region[1::2]))
    return make_events(np.sort(times_us), x, y, rng.random(count) < 0.5)


def plain_block(steps=40):
    """A block of 36×24 without texture, of which only the front and the back fire."""
    t_us, y, side = np.meshgrid(np.arange(0, steps * STEP_US, 4000), range(48, 72), (0, 35), indexing="ij")
    return make_events(t_us.ravel(), (20 + side + t_us // 4000).ravel(), y.ravel(), side.ravel() > 0)


def test_each_object_is_one_track_from_when_it_has_come_in_until_it_has_left():
    early = line(60 + 30j, 200 + 30j, 36) + [None] * 24
    late = [None] * 15 + line(-15 + 90j, 140 + 85j, 45)
    tracks = by_target(track(merged(ring_events(early), ring_events(late, seed=1)), None, detect=True))
    assert list(tracks) == ["target 1", "target 2"]
    for rows, path, firsts, lasts in zip(tracks.values(), (early, late), ((0, 1), (21, 26)), ((23, 29), (59, 59))):  # noqa: B905
        steps = [row.t_start_us // STEP_US for row in rows]
        assert steps == list(range(steps[0], steps[-1] + 1))
        assert firsts[0] <= steps[0] <= firsts[1] and lasts[0] <= steps[-1] <= lasts[1]
        assert ious(rows[:20], path[steps[0] :][:20]).min() > 0.6 and all(row.box for row in rows)


def test_an_animal_that_rests_keeps_its_track():
    path = line(25 + 60j, 80 + 60j, 20) + [80 + 60j] * 40 + line(83 + 60j, 135 + 60j, 18)
    (rows,) = by_target(track(ring_events(path), None, detect=True)).values()
    assert len(rows) == len(path) and rows[40].state == "resting" and ious(rows, path).min() > 0.5


def test_two_targets_that_come_to_follow_one_object_become_one():
    upper, lower = (line(15 + y, 50 + 60j, 18) + line(52 + 60j, 145 + 60j, 50) for y in (25j, 95j))
    events = merged(ring_events(upper, radius=10), ring_events(lower[:18], radius=10, seed=1))
    rows = track(events, None, detect=True)
    last = [row for row in rows if row.t_us == rows[-1].t_us and row.state == "tracking"]
    assert len(by_target(rows)) == 2 and len(last) == 1 and last[0].box.iou(ring_box(upper[-1], 10)) > 0.6


def test_a_target_on_a_part_goes_on_as_the_whole_and_says_so():
    path = line(30 + 60j, 130 + 60j, 50)
    body = ring_events(path, radius=20, seed=1)
    part = ring_events([centre + 8 for centre in path], radius=6)
    events = merged(part[::3], body[body["t_us"] >= 200_000])
    (rows,) = by_target(track(events, None, detect=True, model=KeepsItsSize())).values()
    assert rows[5].box.iou(ring_box(path[5] + 8, 6)) > 0.5 and ious(rows[30:], path[30:], 20).min() > 0.6
    leap = next(index for index, row in enumerate(rows) if row.box.w > 30)
    assert rows[leap].state == "uncertain"


@pytest.mark.parametrize(
    ("detect", "wanted"),
    [(Detect(), [14, 40]), (Detect(min_size_px=25), [40]), (Detect(max_size_px=25), [14]), (Detect(20, 30), [])],
)
def test_the_size_range_chooses_the_objects(detect, wanted):
    sizes_px = sorted(max(box.w, box.h) for box in first_boxes(TWO_SIZES, detect=detect)[1])
    assert sizes_px == pytest.approx(wanted, abs=4)


@pytest.mark.parametrize("crossing_us", [8000, 100_000, 2_000_000, 20_000_000])
def test_any_speed_is_found_whatever_the_rows(crossing_us):
    def centre_at(t_us):
        return 25 + 60j + 110 * t_us / crossing_us

    stretch = max(1, crossing_us // 100_000)
    events = smooth_ring(lambda t_us: centre_at(t_us * stretch), crossing_us // stretch)
    events["t_us"] *= stretch
    t_us, (box,) = first_boxes(events, step_us=1000)
    assert box.iou(ring_box(centre_at(t_us + 500))) > 0.55


def test_rows_far_too_long_for_an_object_still_give_it_one_track():
    events = smooth_ring(lambda t_us: 80 + 60j + 40 * np.exp(1j * t_us / 16_000), 160_000, events_per_px=60)
    rows = track(events, None, detect=True, window="40ms")
    assert [(row.target, row.state) for row in rows] == [("target 1", "tracking")] * 4


def test_the_two_edges_of_a_plain_object_are_one_target():
    t_us, (box,) = first_boxes(plain_block())
    assert box.iou(Box(21 + t_us / 4000, 48, 37, 24)) > 0.7


@pytest.mark.parametrize("kind", ["noise", "hot pixels", "lamp", "lit room", "vibrating"])
def test_what_does_not_travel_is_no_target(kind):
    rng, count, whole = np.random.default_rng(0), 60_000, (0, 0, *SENSOR)
    steady_us = rng.integers(0, 800_000, count)
    flashes_us = steady_us // 5000 * 5000 + rng.integers(0, 1500, count)
    events = {
        "noise": lambda: scattered(rng, count, whole, steady_us),
        "hot pixels": lambda: scattered(rng, count, (50, 50, 4, 3), steady_us),
        "lamp": lambda: scattered(rng, count, (60, 40, 25, 25), flashes_us),
        "lit room": lambda: scattered(rng, count, whole, flashes_us),
        "vibrating": lambda: smooth_ring(lambda t_us: 80 + 60j + np.sin(t_us / 3000), 800_000),
    }[kind]()
    assert first_boxes(merged(events, scattered(rng, 4000, whole, steady_us[:4000])), steps=80) == (None, [])
    if kind != "vibrating":
        assert first_boxes(merged(events[::4], ring_events(line(20 + 100j, 140 + 100j, 40))))[1]


def test_what_comes_straight_at_the_camera_is_a_target():
    rng, t_us = np.random.default_rng(0), np.arange(0, 1_000_000, 40)
    places = 80 + 60j + (12 + t_us / 40_000) * np.exp(2j * np.pi * rng.random(len(t_us)))
    t_us, (box,) = first_boxes(make_events(t_us, places.real, places.imag, rng.random(len(t_us)) < 0.5))
    assert t_us == 0 and box.iou(ring_box(80 + 60j, 13)) > 0.55


def test_an_arm_that_never_comes_wholly_into_view_is_a_target():
    grid = np.meshgrid(np.arange(0, 400_000, 4000), np.arange(0, 1, 0.01), (-8, 8), indexing="ij")
    t_us, along, side = (one.ravel() for one in grid)
    t_us, (box,) = first_boxes(make_events(t_us, along * (85 + t_us / 8000), 40 + side + t_us / 8000, side > 0))
    assert t_us == 0 and box.iou(Box(0, 32, 86, 18)) > 0.6


def test_a_large_faint_object_is_one_target():
    events = ring_events(line(50 + 60j, 110 + 60j, 30), radius=40, noise=0)
    _, (box,) = first_boxes(events[np.random.default_rng(0).random(len(events)) < 130 * 30 / len(events)])
    assert box.w > 70 and box.h > 70


def test_the_bright_and_the_dark_half_of_a_disc_are_one_target():
    t_us, y, x = (one.ravel() for one in np.meshgrid(range(0, 400_000, 4000), range(45, 75), np.r_[:14, 26:40]))
    t_us, (box,) = first_boxes(merged(make_events(t_us, 10 + x + t_us // 4000, y, x > 20)))
    assert box.iou(Box(10 + t_us / 4000, 45, 42, 30)) > 0.7


def flicker(duration_us):
    """Nine in ten pixels fire as the lamps brighten, and again as they dim."""
    half, y, x = np.indices((duration_us // 5000, *SENSOR[::-1])).reshape(3, -1)
    rng = np.random.default_rng(0)
    events = merged(make_events(5000 * half + rng.integers(0, 3000, len(x)), x, y, half % 2 == 0))
    return events[events["x"] * 7 % 10 != events["y"] * 3 % 10]


def test_flicker_that_fires_the_whole_sensor_hides_nothing():
    block = plain_block(12)
    t_us, (box,) = first_boxes(merged(flicker(120_000), block, block))
    assert box.iou(Box(21 + t_us / 4000, 48, 37, 24)) > 0.7
    assert first_boxes(flicker(120_000), steps=12) == (None, [])


def test_the_foreground_is_what_plain_sums_give_and_leaves_no_trace():
    foreground, events = Foreground(*SENSOR), ring_events([80 + 60j], noise=60)
    fired, polarity = np.zeros((2, *SENSOR[::-1]))
    fired[events["y"], events["x"]] = 1
    np.add.at(polarity, (events["y"], events["x"]), 2.0 * events["on"] - 1)
    counts = cv2.boxFilter(fired, -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT)
    foreground.pixels([TWO_SIZES])
    x, y, found, _ = foreground.pixels(np.array_split(events, 3))
    assert counts[y, x].min() >= 4 and np.array_equal(found, polarity[y, x].clip(-1, 1))
    assert set(zip(y, x, strict=True)) >= set(zip(*np.nonzero(fired * counts >= 6), strict=True)) != set()


def test_under_a_moving_camera_only_what_moves_otherwise_is_a_target_and_that_is_said():
    places = [complex(x, y) for x in range(-20, 160, 20) for y in (8, 24, 40, 96, 112)]
    rings = (smooth_ring(lambda t_us, at=at: at + t_us / 8000, 200_000, radius=4, events_per_px=12) for at in places)
    scenery, path = merged(*rings), line(120 + 68j, 70 + 68j, 20)
    scenery = scenery[(scenery["x"] >= 0) & (scenery["x"] < SENSOR[0])]
    with pytest.warns(EvtrackWarning, match="as when the camera does") as caught:
        tracks = by_target(track(merged(scenery, ring_events(path, radius=9)), None, detect=True))
    (rows,) = tracks.values()
    assert len(caught) == 1 and rows[-1].box.iou(ring_box(path[-1], 9)) > 0.5


def test_the_targets_are_limited_and_that_is_said():
    starts = [complex(x, y) for x in (20, 60, 100) for y in (20, 60, 100)]
    events = merged(*(ring_events(line(one, one + 40, 16), radius=7, noise=0, seed=n) for n, one in enumerate(starts)))
    with pytest.warns(EvtrackWarning, match="limit of 4 targets") as caught:
        assert len(by_target(track(events, None, detect=True, max_targets=4, model=KeepsItsSize()))) == 4
    assert len(caught) == 1


def test_patches_are_the_groups_of_touching_cells():
    image = np.zeros((40, 60), bool)
    image[3:9, 4:12] = image[10:12, 12:20] = image[25:35, 40:43] = image[0, 59] = True
    image[20:22, 2:4] = True
    y, x = np.nonzero(image)
    patches = find_patches(Pixels(x, y, np.where(x < 12, 1, -1), 0))
    assert [(one.box, len(one.points)) for one in patches] == [(Box(4, 3, 16, 9), 64), (Box(40, 25, 3, 10), 30)]


@pytest.mark.parametrize("shown_us", [2000, 10_000, 30_000])
def test_a_click_boxes_the_object_under_it(shown_us):
    with evtrack.open(TWO_SIZES, sensor=SENSOR) as source:
        span_us = 205_000 - shown_us // 2, 205_000 + shown_us // 2
        for path, radius, miss_px in ((SMALL, 7, 0), (SMALL, 7, 8j), (LARGE, 20, 5 - 5j)):
            click = path[20] + miss_px
            assert box_at(source, Filters(), click.real, click.imag, *span_us).iou(ring_box(path[20], radius)) > 0.55
        assert box_at(source, Filters(), 20, 50, *span_us) is None


def test_a_click_finds_a_plain_objects_silent_middle_and_what_turns_on_the_spot():
    with evtrack.open(plain_block(), sensor=SENSOR, time_unit="us") as source:
        assert box_at(source, Filters(), 63, 60, 100_000, 110_000).iou(Box(45, 48, 38, 24)) > 0.7
    with evtrack.open(smooth_ring(lambda t_us: 80 + 60j + np.sin(t_us / 3000), 100_000), sensor=SENSOR) as source:
        assert box_at(source, Filters(), 80, 60, 40_000, 50_000).iou(ring_box(80 + 60j)) > 0.7


def test_the_command_line_gives_the_rows_of_python_and_chooses_a_window(tmp_path, cli):
    path = write_aedat4(tmp_path / "two.aedat4", TWO_SIZES, *SENSOR)
    status, _, said = cli("track", path, "--detect", "--max-size", 25)
    rows, wanted = csv_rows("track.csv"), list(evtrack.track(path, detect=True, max_size=25))
    assert status == 0 and "found 1 moving" in said and {row["target"] for row in rows} == {"target 1"}
    assert np.allclose([[float(row[name]) for name in "xywh"] for row in rows], [row.box for row in wanted], atol=6e-4)


def test_a_live_stream_is_detected_from_the_command_line(tmp_path, cli):
    path = line(20 + 60j, 140 + 60j, 120)
    with serving(write_aedat4(tmp_path / "ring.aedat4", ring_events(path), *SENSOR)) as address:
        status = cli("track", address, "--detect")[0]
    rows = [row for row in csv_rows("track.csv") if row["state"] == "tracking"]
    assert status == 0 and {row["target"] for row in rows} == {"target 1"}
    assert row_box(rows[-1]).iou(ring_box(path[min(int(rows[-1]["t_us"]) // STEP_US, 119)])) > 0.5


def test_an_iterator_is_detected_like_an_array():
    options = {"detect": True, "model": KeepsItsSize(), "window": None}
    whole = track(TWO_SIZES, None, **options)
    assert len(by_target(whole)) == 2 and track(iter(np.array_split(TWO_SIZES, 30)), None, **options) == whole


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"raw": True}, "--raw"),
        ({"at": "0.1s"}, "forwards"),
        ({"min_size": 30, "max_size": 10}, "swap"),
        ({"min_size": float("nan")}, "--min-size"),
        ({"max_targets": 0}, "--max-targets"),
        ({"detect": False, "max_size": 9}, "add --detect"),
        ({"detect": False}, "no box"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(SettingsError, match=cause):
        track(TWO_SIZES, None, **{"detect": True} | options)


def test_each_labelled_car_of_a_real_road_is_covered_by_one_track():
    tracks = by_target(list(evtrack.track(shared("clips/inbound.h5"), detect=True))).values()
    for number in range(3, 7):
        labels = np.loadtxt(shared(f"clips/inbound_{number}.csv"), delimiter=",", skiprows=1)

        def is_on(rows, t_us, *box):
            return any(row.box and row.box.iou(Box(*box)) >= 0.5 for row in rows if row.t_start_us <= t_us < row.t_us)

        assert max(np.mean([is_on(rows, t_us - 20_000, *box) for t_us, *box in labels]) for rows in tracks) >= 0.8
