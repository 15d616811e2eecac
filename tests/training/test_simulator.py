from dataclasses import replace

import numpy as np
import pytest

import evtrack
from evtrack.events import EVENT_DTYPE, join_events
from evtrack.export.tables import read_tracks
from evtrack.simulator import render, sensor
from evtrack.simulator.bodies import Part, Surface, random_body
from evtrack.simulator.camera import CameraTraits, photograph
from evtrack.simulator.materials import ELLIPSE, RECTANGLE, materials
from evtrack.simulator.random_scenes import animals, random_scene, tumbling
from evtrack.simulator.scene import SceneBuilder, plain_course
from evtrack.simulator.scripts import demo_scene
from support.data import read_all, same_events


def test_simulate_writes_a_seeded_recording_with_true_boxes_and_frames(cli, refusal):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert (
            cli(
                "simulate",
                "--out",
                f"{name}.aedat4",
                "--seed",
                seed,
                "--duration",
                "0.4s",
                "--sensor",
                "128x96",
                "--frames",
            )[0]
            == 0
        )
    with evtrack.open("a.aedat4") as a, evtrack.open("b.aedat4") as b, evtrack.open("c.aedat4") as c:
        assert (a.width, a.height, a.t_first_us, a.assumptions) == (128, 96, 0, [])
        assert same_events(read_all(a), read_all(b))
        assert not same_events(read_all(a), read_all(c))
        assert a.frame(0).pixels.shape[:2] == (96, 128)
        assert [row.t_us for row in read_tracks(a.path.with_suffix(".csv"))[""]] == list(range(20_000, 400_001, 20_000))
    assert "already exists" in refusal("simulate", "--out", "a.aedat4")
    assert "2 to 100,000 windows" in refusal("simulate", "--out", "d.aedat4", "--duration", "99999s")


@pytest.mark.parametrize(("model", "channels"), [("mambaevt", 4), ("sttrack", 8)])
def test_simulate_writes_training_samples(cli, model, channels):
    assert cli("simulate", "--out", "s.npz", "--samples", 3, "--model", model)[0] == 0
    with np.load("s.npz") as samples:
        assert samples["searches"].shape[::2] == (3, 128, channels)
        assert ((samples["boxes"] > 0) & (samples["boxes"] < 1))[samples["visibility"] > 0][:, :2].all()


def test_events_fall_on_the_moving_objects_and_a_halted_one_is_silent():
    scene = demo_scene(40)
    camera = sensor.Sensor(np.random.default_rng(0), scene, sensor.SensorTraits(noise_per_px_step=0), 1000)
    for step in range(26):
        exposure, covered = camera.expose(), np.zeros((260, 346), bool)
        for box in scene.boxes(step, step + 1).tolist():
            covered[evtrack.Box(*box).scaled(1.2).pixels()] = True
        assert covered[exposure.events["y"], exposure.events["x"]].mean() > 0.97
        assert (exposure.owners == 0).any() == (step < 23) or step == 22


def test_camera_frames_blur_and_saturate():
    def frame(**traits):
        return photograph(
            np.random.default_rng(0), demo_scene(40), CameraTraits(noise_levels=0, **traits), 10, 1000
        ).pixels.astype(int)

    assert (
        np.square(np.diff(frame(exposure_steps=3))).sum() < 0.9 * np.square(np.diff(frame(exposure_steps=0.01))).sum()
    )
    assert (frame(gain=6) == 255).mean() > 0.9
    assert frame(gain=0.002).max() < 16
    assert (frame().ndim, frame(tint=(0.1, 0, -0.1)).ndim) == (2, 3)


def lone_body(body, course, size=(96, 96)):
    builder, zero = SceneBuilder(*size, blur_px=1), np.zeros(len(course.centre))
    builder.add_background(Surface(0, 0, 0, 1, 0), zero + 0j, zero, zero + 1)
    builder.add_body(body, course, 0)
    return builder.build()


@pytest.mark.parametrize("seed", range(25))
def test_the_true_box_bounds_a_body_that_turns_in_depth(seed):
    rng = np.random.default_rng(seed)
    scene = lone_body(random_body(rng, 30), tumbling(rng, plain_course(np.full(4, 48 + 48j), 30), 0.3))
    y, x = np.nonzero(render.Renderer(scene)(2)[1] == 0)
    left, top, w, h = scene.boxes(2, 2)[0]
    slack_px = np.array([x.min() - left, y.min() - top, left + w - x.max() - 1, top + h - y.max() - 1])
    # A plate that is seen nearly edge-on counts, but hardly shows.
    assert slack_px.min() > -2 and np.median(slack_px) < 2.5


def test_a_plate_narrows_as_it_turns_and_a_ball_does_not():
    course = plain_course(np.full(2, 48 + 48j), 40)._replace(yaw=np.array([0, np.pi / 3]))
    plate = Part(ELLIPSE, Surface(1, 0, 0, 1, 0), 0.5 + 0.5j)
    for part, width_px in ((plate, 20), (replace(plate, half_depth=0.5), 40)):
        light, _ = render.Renderer(lone_body([part], course))(1)
        assert light.sum() == pytest.approx(np.pi * 20 * width_px / 2, rel=0.02)


def test_the_nearer_part_hides_the_farther_whatever_their_order():
    front, back = (Part(ELLIPSE, Surface(z, 0, 0, 1, 0), 0.5 + 0.5j, joint_z=z / 4) for z in (1, -1))
    course = plain_course(np.full(2, 48 + 48j), 40)._replace(yaw=np.array([0, np.pi]))
    for body in ([front, back], [back, front]):
        draw = render.Renderer(lone_body(body, course))
        assert [draw(time)[0][48, 48] for time in (0, 1)] == pytest.approx([1, -1])


def passing_edge(**traits):
    """The events of a bright slab whose front edge moves from x = 30 at 2 px a step."""
    slab = Part(RECTANGLE, Surface(1, 0, 0, 1, 0), 0.5 + 0.5j)
    scene = lone_body([slab], plain_course(-10 + 48j + 2 * np.arange(11), 80))
    exact = sensor.SensorTraits(0.2, 0, 1, max_burst=9, lag_steps=0.01, noise_per_px_step=0)
    camera = sensor.Sensor(np.random.default_rng(0), scene, replace(exact, **traits), 1000)
    events = join_events([camera.expose().events for _ in range(10)])
    assert (np.diff(events["t_us"]) >= 0).all()
    return events[(abs(events["y"] - 48) < 20) & (abs(events["x"] - 40) < 6)]


def test_an_edge_fires_several_events_a_pixel_at_the_time_that_it_passes():
    events = passing_edge()
    assert events["on"].all() and 4 <= len(events) / (39 * 11) <= 5
    errors_us = events["t_us"] - (events["x"] + 0.5 - 30) * 500
    assert abs(errors_us.mean()) < 100 and np.corrcoef(events["t_us"], events["x"])[0, 1] > 0.95
    assert len(passing_edge(max_burst=1)) < len(events) / 2


def test_clumped_events_come_at_the_ends_of_their_steps():
    assert (passing_edge(clumps_per_step=2, clump_spread=0.05)["t_us"] % 500 >= 474).all()


def test_flicker_fires_a_still_scene_in_turn_on_and_off():
    scene = lone_body(random_body(np.random.default_rng(0), 9), plain_course(np.full(9, 48 + 48j), 9))
    traits = sensor.SensorTraits(noise_per_px_step=0, flicker=0.3, flicker_steps=4)
    camera = sensor.Sensor(np.random.default_rng(0), scene, traits, 1000)
    assert [round(camera.expose().events["on"].mean()) for _ in range(8)] == [1, 0, 0, 1, 1, 0, 0, 1]


def test_animals_touch_pause_and_fidget_while_they_stand():
    first, second = (layer.course for layer in animals(np.random.default_rng(0), 400, 240 + 180j, 30, 2))
    distances_px, stands = np.abs(first.centre - second.centre), np.diff(first.centre) == 0
    assert distances_px.min() < 25 < 35 < distances_px.max()
    assert 0.1 < stands.mean() < 0.7 and np.diff(first.fidget)[stands].any()


def test_the_renderer_equals_its_uncompiled_twin():
    scene, drawn, stock = random_scene(np.random.default_rng(3), 40, 30, 14, 2, 2), [], materials()
    for twin in (lambda kernel: kernel, lambda kernel: kernel.py_func):
        light, owners = np.empty((30, 40), np.float32), np.full((30, 40), -1, np.int8)
        twin(render._draw_background)(light, scene.looks, scene.poses[0, 0], stock.textures)
        twin(render._draw_parts)(light, owners, scene.looks, scene.poses[0], stock.textures, stock.depths)
        drawn.append((light, owners))
    assert (drawn[0][1] >= 0).any() and np.mean(drawn[0][1] == drawn[1][1]) > 0.998
    assert np.isclose(drawn[0][0], drawn[1][0], atol=2e-3).mean() > 0.998


def test_the_sensor_kernels_equal_their_twins():
    rng = np.random.default_rng(0)
    light, pixels = rng.normal(size=600).astype(np.float32), rng.normal(size=(6, 600)).astype(np.float32)
    pixels[sensor.THRESHOLD] = rng.uniform(0.2, 0.5, 600)
    quick, slow, sensed, _, reference, thresholds = pixels.copy()
    wanted = 0.7 * (quick + 0.9 * (light + 0.1 - quick)) + 0.3 * (slow + 0.2 * (light + 0.1 - slow))
    crossed = sensor._sense(light, pixels, *np.float32([0.1, 0.9, 0.2, 0.3]))
    assert np.allclose(pixels[[sensor.SENSED, sensor.SENSED_BEFORE]], [wanted, sensed], atol=1e-5)
    assert np.array_equal(crossed, np.flatnonzero(abs(wanted - reference) >= thresholds))
    fired, owners = np.zeros((2, 1800), EVENT_DTYPE), rng.integers(-1, 2, (2, 20, 30), np.int8)
    for emit, events in zip((sensor._emit, sensor._emit.py_func), fired, strict=True):
        faults, out = (0.6, 3, -1.0), (events, np.zeros(1800, np.int8))
        assert emit(np.random.default_rng(1), crossed, pixels.copy(), *owners, *faults, 0, 1000, *out) > 600
    assert all(np.array_equal(*fired[name]) for name in ("x", "y", "on")) and np.ptp(fired["t_us"], axis=0).max() <= 1
