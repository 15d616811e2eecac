import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.measuring.kinematics import kinematics
from evtrack.representations.windows import Window
from evtrack.results import as_table
from evtrack.tracking import registration
from support.scenes import smooth_ring, track
from support.tables import amplitude, jitter


def tracked(centre_at, length_us, window_us, error_px=0j):
    first = complex(centre_at(np.array(window_us / 2))) + error_px
    box = Box.around(first.real, first.imag, 26, 26)
    rows = track(smooth_ring(centre_at, length_us), box, window=f"{window_us}us", end=f"{length_us}us")
    assert rows[0].box == box
    return kinematics(as_table(rows), 0)


def turning(t_us):
    return 80 + 60j + 40 * np.exp(2j * np.pi * t_us / 50_000)


def test_a_small_vibration_keeps_its_amplitude():
    found = tracked(lambda t_us: 80 + 60j + 1.5 * np.sin(2 * np.pi * 140e-6 * t_us), 100_000, 1000)
    assert 0.85 < amplitude(found.time_s, found.position.real, 140) / 1.5 < 1.05
    assert 0.8 < amplitude(found.time_s, found.velocity.real, 140) / (1.5 * 2 * np.pi * 140) < 1.05


def test_windows_agree_and_the_speed_is_steady_from_a_rough_box_on():
    fine, coarse = tracked(turning, 30_000, 200, 2 - 1j), tracked(turning, 30_000, 1000)
    assert np.abs(np.interp(coarse.time_s, fine.time_s, fine.position) - coarse.position)[1:].max() < 1.5
    errors = fine.speed / (2 * np.pi * 40 * 20) - 1
    assert abs(errors.mean()) < 0.03 and errors.std() < 0.05 and np.abs(errors[:10]).max() < 0.2


@pytest.mark.parametrize("side_px", [26, 110])
def test_registration_finds_what_the_boxes_jitter_by(side_px):
    events, found = smooth_ring(lambda t_us: 60 + 60j + t_us / 1000, 20_000, 400, side_px / 2 - 1), []
    errors_px, registered = jitter(20, 0.4), registration.Registration()
    for step, centre in enumerate(60.5 + 60j + np.arange(20) + errors_px):
        window = Window(1000 * step, 1000 * (step + 1), (events[events["t_us"] // 1000 == step],))
        registered.add(window, Box.around(centre.real, centre.imag, side_px, side_px), 1e-3 + 0j, 0.04)
        found.append(registered.offset_px)
    assert np.abs(np.diff(found + errors_px)).mean() < 0.4 * np.abs(np.diff(errors_px)).mean()


def test_how_events_are_cut_into_chunks_changes_nothing():
    events, offsets_px = smooth_ring(lambda t_us: 60 + 60j + t_us / 1000, 4000, 1500), []
    for pieces in (1, 7):
        registered = registration.Registration()
        for step in range(4):
            own = np.array_split(events[events["t_us"] // 1000 == step], pieces)
            registered.add(Window(1000 * step, 1000 * (step + 1), tuple(own)), Box(48, 47, 26, 26), 0j, 0)
        offsets_px.append(registered.offset_px)
    assert offsets_px[0] == offsets_px[1] == pytest.approx(3, abs=0.5)


def test_the_template_against_a_plain_one():
    from scipy.ndimage import convolve

    points, weights = jitter(400, 2), np.random.default_rng(1).random(400)
    y, x = np.indices((31, 29))[..., None]
    shares = np.maximum(1 - abs(x - points.real - 14), 0) * np.maximum(1 - abs(y - points.imag - 15), 0)
    density = convolve(shares @ weights / weights.sum(), np.outer([1, 2, 1], [1, 2, 1]) / 16)
    plain = np.log(0.2 + 0.8 * 21 * 19 * density)
    assert np.allclose(registration._template(points, weights, 1.0, 14 + 15j)[1:-1, 1:-1], plain[1:-1, 1:-1], atol=1e-5)
