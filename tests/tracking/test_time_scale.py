import numpy as np
import pytest

import evtrack
from evtrack.boxes import Box
from evtrack.events import make_events
from evtrack.models.loading import load_model
from evtrack.representations.activity import Motion
from evtrack.representations.windows import Window
from evtrack.settings import ByDuration, ModelChoice
from evtrack.tracking.time_scale import TimeScale, count_within
from evtrack.tracking.trajectory import Trajectory
from support.data import RING_PATH, random_events, ring_box, ring_events, shared
from support.scenes import SENSOR, ious, merged, smooth_ring, states, track


def circling(turn_us):
    return lambda t_us: 80 + 60j + 40 * np.exp(2j * np.pi * np.asarray(t_us) / turn_us)


def middles(rows, centre_at):
    return centre_at(np.array([(row.t_start_us + row.t_us) / 2 for row in rows]))


def errors_px(rows, centre_at):
    return np.abs([row.box.position for row in rows] - middles(rows, centre_at))


@pytest.fixture
def searches(monkeypatch):
    """The default model, which notes the window of each search."""
    model, windows = load_model(ModelChoice(), "cpu"), []
    locate = model.locate
    monkeypatch.setattr(model, "locate", lambda frames, *rest: windows.extend(frames) or locate(frames, *rest))
    return model, windows


def test_a_long_window_gives_long_rows_and_keeps_a_fast_target():
    centre_at = circling(50_000)
    events, box = smooth_ring(centre_at, 200_000), ring_box(complex(centre_at(250)))
    rows = track(events, box, window="10ms")
    assert {row.t_us - row.t_start_us for row in rows} == {10_000} and states(rows) == {"tracking"}
    assert errors_px(rows[1:], centre_at).max() < 4
    assert errors_px(track(events, box, window="10ms", raw=True)[1:], centre_at).max() > 12


def test_a_box_drawn_round_a_streak_gives_a_template_of_the_target_alone(monkeypatch):
    model, templates = load_model(ModelChoice(), "cpu"), []
    init = model.init
    monkeypatch.setattr(model, "init", lambda frame, box: templates.append((frame, box)) or init(frame, box))

    def centre_at(t_us):
        return 30 + 60j + t_us / 1000

    streak = ring_box(centre_at(0)).union(ring_box(centre_at(20_000)))
    rows = track(smooth_ring(centre_at, 100_000), streak, window="20ms", model=model)
    frame, box = templates[-1]
    covered = ring_box(centre_at(frame.t_start_us)).union(ring_box(centre_at(frame.t_us)))
    assert rows[0].box == streak and streak.iou(covered) < 0.7 and box.iou(covered) > 0.9


def test_short_rows_cost_a_slow_target_no_more_steps(searches):
    (model, windows), centre_at = searches, circling(2_000_000)
    rows = track(smooth_ring(centre_at, 500_000), ring_box(complex(centre_at(0))), window="500us", model=model)
    assert len(rows) > 990 and len(windows) < len(rows) / 5
    assert states(rows) == {"tracking"} and errors_px(rows, centre_at).max() < 3


def test_the_steps_follow_a_change_of_speed(searches):
    model, windows = searches

    def centre_at(t_us):
        return circling(2_000_000)(np.interp(t_us, [0, 400_000, 500_000], [0, 400_000, 2_900_000]))

    rows = track(smooth_ring(centre_at, 500_000), ring_box(complex(centre_at(10_000))), window="20ms", model=model)
    slow_us, fast_us = (
        np.median([one.t_us - one.t_start_us for one in windows if first_us < one.t_us < first_us + 50_000])
        for first_us in (300_000, 450_000)
    )
    assert slow_us > 5 * fast_us and errors_px(rows, centre_at).max() < 8


def test_the_model_does_not_run_where_nothing_fires(searches):
    model, windows = searches
    track(ring_events(RING_PATH[:20] + [RING_PATH[19]] * 200), ring_box(RING_PATH[0]), model=model)
    assert 15 < len(windows) < 30


def test_the_box_keeps_its_size_over_many_steps():
    centre_at = circling(400_000)
    rows = track(smooth_ring(centre_at, 2_400_000), ring_box(complex(centre_at(2500))), window="5ms")
    first_px, last_px = (np.mean([row.box.extent_px for row in part]) for part in (rows[20:100], rows[-80:]))
    assert last_px == pytest.approx(first_px, rel=0.04) and first_px == pytest.approx(25, rel=0.12)


@pytest.mark.parametrize("window", [None, "5ms"])
def test_events_in_clumps_are_no_rest(window):
    events = ring_events(RING_PATH, 40_000)
    events["t_us"] -= events["t_us"] % 40_000
    with evtrack.track(events, ring_box(RING_PATH[0]), window=window, read={"sensor": SENSOR}) as running:
        rows = list(running)
    assert window or running.settings.windowing == ByDuration(40_000, 40_000)
    assert (
        states(rows) == {"tracking"} and ious(rows, [RING_PATH[row.t_start_us // 40_000] for row in rows]).min() > 0.55
    )


def test_a_real_file_of_clumps():
    rows = list(evtrack.track(shared("formats/more/clumps_40ms.txt"), (51, 38, 41, 57)))
    assert (len(rows), states(rows)) == (25, {"tracking"})


def test_the_automatic_window_errs_short():
    centre_at = circling(500_000)
    with evtrack.track(
        smooth_ring(centre_at, 200_000), ring_box(complex(centre_at(0))), read={"sensor": SENSOR}
    ) as run:
        shift_px = run.settings.windowing.length_us * 2 * np.pi * 40 / 500_000
    assert 0.02 < shift_px / 24 < 0.25


def test_a_silence_of_days_takes_no_steps():
    later = make_events([3 * 86_400 * 10**6], [5], [5], [True])
    assert len(track(merged(ring_events(RING_PATH), later), ring_box(RING_PATH[0]))) < 60


@pytest.mark.parametrize("box", [Box(40.5, 30.2, 100, 80), Box(-20, -10, 60, 50)])
def test_the_counting_kernel_equals_its_twin(box):
    events = random_events()
    x, y = events["x"] - int(box.x), events["y"] - int(box.y)
    times_us = events["t_us"][(x >= 0) & (x <= box.w) & (y >= 0) & (y <= box.h)]
    assert count_within(events, *map(float, box), 10**6) == (len(times_us), 0)
    assert count_within(events, *map(float, box), 20) == (20, times_us[19])


@pytest.mark.parametrize(("speed_px_us", "wanted_us"), [(1e-4, 20_000), (1e-3, 7200)])
def test_steps_lengthen_to_what_the_processor_affords_unless_the_target_is_too_fast(speed_px_us, wanted_us):
    box, events = ring_box(RING_PATH[0]), ring_events(RING_PATH[:1])
    motion = Motion([events], 160, 120)
    scale = TimeScale(Window(0, 5000, (events,)), box, motion.count(box), None)
    scale.affordable_us = 20_000
    for _ in range(40):
        scale.adapt(motion, box, speed_px_us, speed_px_us, scale.step_us)
    assert scale.step_us == pytest.approx(wanted_us, rel=0.01)


@pytest.mark.parametrize("turn_us", [110_000, 120_000, 130_000])
def test_a_step_that_joins_a_neighbours_lies_after_the_one_before(turn_us, monkeypatch):
    advances_us, append = [], Trajectory.append

    def noted(trajectory, step, **options):
        advances_us.append(step.t_us - trajectory.latest_us)
        append(trajectory, step, **options)

    monkeypatch.setattr(Trajectory, "append", noted)
    paths = lambda t_us: 70 + 60j + t_us / 40_000, lambda t_us: 80 + 85j + 45 * np.cos(2 * np.pi * t_us / turn_us)
    events = merged(*(smooth_ring(path, 600_000, seed=seed) for seed, path in enumerate(paths)))
    track(events, [ring_box(complex(path(0))) for path in paths], window="2ms")
    assert min(advances_us) > 0
