import numpy as np
import pytest

import evtrack
from evtrack.errors import SettingsError
from evtrack.events import CameraFrame
from evtrack.settings import ByDuration
from support.checkpoints import save_pictures
from support.data import RING_PATH, csv_rows, ring_box, ring_events, ring_recording, row_box, write_aedat4

BOX = ring_box(RING_PATH[0])


def spans(path, box=BOX, **options):
    return [(row.t_start_us, row.t_us) for row in evtrack.track(path, box, **options)]


def test_start_and_end_count_from_the_first_event_and_rows_carry_the_files_clock(tmp_path):
    events = ring_events(RING_PATH)
    events["t_us"] += 10**15
    path = write_aedat4(tmp_path / "a.aedat4", events, 160, 120)
    rows = list(evtrack.track(path, ring_box(RING_PATH[10]), start="0.1s", end="140ms", window="20ms", stride="10ms"))
    assert [row.t_us - 10**15 for row in rows] == [120_000, 130_000, 140_000]
    assert (rows[0].box, rows[0].score, rows[0].state) == (ring_box(RING_PATH[10]), 1, "tracking")


def test_each_kind_of_window(tmp_path):
    frames = [CameraFrame(t_us, np.zeros((120, 160), np.uint8)) for t_us in (0, 15_000, 40_000, 50_000)]
    path = ring_recording(tmp_path, frames=frames)
    assert spans(path, window="frames") == [(0, 15_000), (15_000, 40_000), (40_000, 50_000)]
    assert spans(path, window="5ms", window_scale=4, end="30ms") == [(0, 20_000), (5000, 25_000), (10_000, 30_000)]
    assert len(spans(path, window="1000ev")) == -(-len(ring_events(RING_PATH)) // 1000)


@pytest.mark.parametrize(
    ("step_us", "radius", "size"), [(200, 40, (1280, 720)), (20_000, 5, (346, 260))], ids=["rotor", "fly"]
)
def test_the_window_is_chosen_from_the_box(tmp_path, step_us, radius, size):
    centres = [150 + 120j + 2 * radius * np.exp(0.05j * step) for step in range(60)]
    events = ring_events(centres, step_us, radius, *size)
    events = events[np.random.default_rng(0).random(len(events)) < radius / 30]
    with evtrack.track(write_aedat4(tmp_path / "a.aedat4", events, *size), ring_box(centres[0], radius)) as track:
        assert step_us / 2 <= track.settings.windowing.length_us <= 5 * step_us
        last = list(track)[-2]
    assert last.box.iou(ring_box(centres[min(59, last.t_us // step_us - 1)], radius)) > 0.4


def test_an_empty_box_gets_the_usual_window(tmp_path):
    with evtrack.track(ring_recording(tmp_path), (120, 5, 20, 20)) as track:
        assert track.settings.windowing == ByDuration(20_000, 20_000)


def test_command_line_and_library_agree(tmp_path, cli):
    path = ring_recording(tmp_path)
    assert (
        cli(
            "track",
            path,
            "--box",
            "18,28,24,24",
            "--window",
            "10ms",
            "--noise-filter",
            "5ms",
            "--exclude",
            "0,100,160,20",
        )[0]
        == 0
    )
    rows = list(evtrack.track(path, BOX, window="10ms", noise_filter="5ms", exclude=[(0, 100, 160, 20)]))
    assert np.allclose([row_box(row) for row in csv_rows("track.csv")], [row.box for row in rows], atol=5e-4)
    assert [row.box for row in rows] != [row.box for row in evtrack.track(path, BOX, window="10ms")]


def test_an_image_folder_gives_a_row_an_image(tmp_path):
    events, pictures = ring_events(RING_PATH[:12]), np.full((14, 120, 160, 3), 255, np.uint8)
    pictures[events["t_us"] // 10_000, events["y"], events["x"]] = 220, 30, 30
    folder = save_pictures(tmp_path / "pictures", pictures)
    rows = list(evtrack.track(folder, BOX))
    assert (len(rows), rows[11].box.iou(ring_box(RING_PATH[11])) > 0.6, rows[13].state) == (14, True, "resting")
    with pytest.raises(SettingsError, match="every image is one window"):
        evtrack.track(folder, BOX, window="5ms")


def test_the_bundled_models_refuse_photographs(tmp_path):
    folder = save_pictures(tmp_path / "photos", np.random.default_rng(0).integers(10, 120, (2, 120, 160, 3), np.uint8))
    with pytest.raises(SettingsError, match="knows only events"):
        evtrack.track(folder, BOX)


def test_a_callback_gets_every_row_of_a_replay_and_its_error_is_not_lost(tmp_path):
    seen = []
    assert [row.t_us for row in evtrack.track(ring_recording(tmp_path), BOX, callback=seen.append)] == [
        row.t_us for row in seen
    ]
    with pytest.raises(ZeroDivisionError):
        list(evtrack.track(ring_recording(tmp_path), BOX, callback=lambda row: 1 / 0))
