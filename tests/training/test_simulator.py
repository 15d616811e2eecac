import numpy as np
import pytest

import evtrack
from evtrack.events import EVENT_DTYPE
from evtrack.export.tables import read_tracks
from evtrack.training.simulator import render, sensor
from evtrack.training.simulator.camera import CameraTraits, photograph
from evtrack.training.simulator.materials import materials
from evtrack.training.simulator.scene import random_scene
from evtrack.training.simulator.scripts import demo_scene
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
        assert ((samples["boxes"] > 0) & (samples["boxes"] < 1))[samples["present"]][:, :2].all()


def test_events_fall_on_the_moving_objects_and_a_halted_one_is_silent():
    scene = demo_scene(40)
    camera = sensor.Sensor(np.random.default_rng(0), scene, sensor.SensorTraits(noise_per_px_step=0), 1000)
    for step in range(26):
        exposure, covered = camera.expose(), np.zeros((260, 346), bool)
        for box in scene.boxes(step).tolist():
            covered[evtrack.Box(*box).scaled(1.2).pixels()] = True
        assert covered[exposure.events["y"], exposure.events["x"]].mean() > 0.97
        assert (exposure.object_events[0] > 0) == (step < 23) or step == 22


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


def test_the_renderer_equals_its_uncompiled_twin():
    scene, drawn = random_scene(np.random.default_rng(3), 40, 30, 14, 2, 2), []
    for draw in (render._draw, render._draw.py_func):
        drawn.append((np.empty((30, 40), np.float32), np.full((30, 40), -1, np.int8)))
        draw(*drawn[-1], scene.looks, scene.poses[0], materials().textures, materials().depths)
    assert np.allclose(drawn[0][0], drawn[1][0], atol=1e-3)
    assert np.mean(drawn[0][1] == drawn[1][1]) > 0.998


def test_the_sensor_kernels_equal_their_twins():
    rng = np.random.default_rng(0)
    light, quick, slow, reference = rng.normal(size=(4, 600)).astype(np.float32)
    thresholds, crossed = rng.uniform(0.2, 0.5, 600).astype(np.float32), np.empty(600, np.int8)
    fast, lagging = quick + 0.9 * (light - quick), slow + 0.2 * (light - slow)
    wanted = np.trunc((0.7 * fast + 0.3 * lagging - reference) / thresholds)
    sensor._compare(light, quick, slow, reference, thresholds, *np.float32([0.9, 0.2, 0.3]), crossed)
    assert np.array_equal(crossed, wanted.clip(-3, 3))
    fired = np.zeros((2, 600), EVENT_DTYPE)
    for emit, events in zip((sensor._emit, sensor._emit.py_func), fired, strict=True):
        assert (
            emit(
                np.random.default_rng(1),
                crossed,
                np.zeros((20, 30), np.int8),
                0.6,
                0,
                1000,
                events,
                np.zeros(2, np.int64),
            )
            > 300
        )
    assert same_events(*fired)
