"""Both bundled models, on targets whose every position is known."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import evtrack
from evtrack.events import CameraFrame
from evtrack.models.loading import load_model
from evtrack.settings import ModelChoice
from support.data import RING_PATH, line, ring_box, ring_recording, shared
from support.tracks import Drawn

pytestmark = pytest.mark.parametrize("model", ["mambaevt", "sttrack"])


def track(folder, centres, model, **options):
    return list(
        evtrack.track(ring_recording(folder, centres), ring_box(centres[0]), window="10ms", model=model, **options)
    )


def test_a_ring_is_followed(tmp_path, model):
    rows = track(tmp_path, RING_PATH, model)
    assert [row.t_us for row in rows] == list(range(10_000, 500_001, 10_000))
    assert {row.state for row in rows} == {"tracking"}
    assert min(row.box.iou(ring_box(centre)) for row, centre in zip(rows, RING_PATH, strict=True)) > 0.6


@pytest.mark.parametrize(
    "centres", [line(60 + 60j, 90 + 70j, 12), line(40 + 35j, 13 + 13j, 12), line(120 + 85j, 146 + 106j, 12)]
)
def test_the_response_peaks_on_the_target_also_at_a_border(tmp_path, model, centres):
    row = track(tmp_path, centres, model)[-1]
    cell = row.response.cell_box(*np.unravel_index(row.response.values.argmax(), row.response.values.shape))
    assert abs(complex(*cell.centre) - centres[-1]) < cell.w


@pytest.mark.parametrize("name", ["car", "walker", "football"])
def test_real_recordings(model, name):
    clip = next(clip for clip in json.loads(shared("clips/clips.json").read_text()) if clip["name"] == name)
    truth = np.loadtxt(shared(f"clips/{name}.csv"), delimiter=",", skiprows=1)
    options = {"start": f"{clip['start_us']}us", "window": f"{clip['window_us']}us", "model": model}
    rows = list(evtrack.track(shared(f"clips/{clip['file']}"), truth[0, 1:], **options))
    nearest = [min(rows, key=lambda row: abs(row.t_us - t_us)) for t_us in truth[:, 0]]
    assert np.mean([row.box.iou(evtrack.Box(*true[1:])) for row, true in zip(nearest, truth, strict=True)]) > 0.55


def test_a_later_camera_frame_is_never_used(tmp_path, model):
    frames = [
        CameraFrame(t_us, np.random.default_rng(t_us).integers(0, 255, (120, 160), np.uint8)) for t_us in (0, 100_001)
    ]

    def scores(frames):
        path = ring_recording(tmp_path, RING_PATH[:12], frames=frames)
        return [row.score for row in evtrack.track(path, ring_box(RING_PATH[0]), window="10ms", model=model, raw=True)]

    with_one, with_both = scores(frames[:1]), scores(frames)
    assert with_one[:10] == with_both[:10]
    assert (with_one[10] != with_both[10]) == (model == "sttrack")


def test_what_the_model_remembers_changes_its_answer(tmp_path, model):
    tracker, box = load_model(ModelChoice(model), "cpu"), evtrack.Box(20, 20, 24, 24)
    frames = np.random.default_rng(0).integers(0, 2, (14, 64, 64, 3 if model == "mambaevt" else 6), np.uint8) * 255
    first, *between, last = map(Drawn.of, frames)

    def response(state):
        return tracker.locate([last], [state], [box])[0][0].search.response.values

    state = first_state = tracker.init(first, box)
    fresh = response(state)
    for frame in between:
        state = tracker.update(state, frame, tracker.locate([frame], [state], [box])[0][0])
    assert not np.allclose(response(state), fresh)
    assert np.array_equal(response(first_state), fresh), "neither locating nor updating may change a state"
    if model == "sttrack":
        assert (tracker.spec.network.queue, tracker.spec.network.two_way_scan) == ("last-four", True)
        assert state.queue.shape[2] == len(torch.unique(state.queue, dim=2)[0, 0]) == 4


def test_tracking_does_not_import_torchs_compiler(model):
    """That would double the time to the first box."""
    program = (
        "import sys; from evtrack.models.loading import *; from evtrack.pipeline.warm_up import warm_up; "
        f"warm_up(load_model(ModelChoice({model!r}), 'cpu')); print({{'torch._dynamo', 'sympy'}} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
