"""The full-size network and its tracker against the authors' outputs under stand-in weights."""

import json
import zlib
from itertools import pairwise

import msgspec
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import evtrack
from evtrack.boxes import Box
from evtrack.models.crops import crop_around
from evtrack.models.loading import load_model, prepare_model
from evtrack.models.sttrack.spec import STTrackSpec, TemplateUpdate
from evtrack.models.weights_files import read_weights
from evtrack.representations.streams import Frame
from evtrack.settings import ModelChoice
from support.checkpoints import save_as_authors, save_pictures
from support.data import RING_PATH, csv_rows, ring_box, ring_recording, row_box, shared, stand_in_weights

VARIANTS = ["v2024", "v2025"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    fill, keys = stand_in_weights("sttrack"), json.loads(shared("sttrack/sttrack_keys.json").read_text())["keys"]
    path = tmp_path_factory.mktemp("sttrack") / "STTrack_ep0015.pth.tar"
    yield save_as_authors(path, {key: fill(key, entry["shape"]) for key, entry in keys.items()})
    path.unlink()


def golden_of(name, variant):
    stored = np.load(shared(f"sttrack/sttrack_{name}.npz"))
    return {key.removeprefix(f"{variant}_"): stored[key] for key in stored}


def paired_folder(folder, frames, first="vis_imgs", second="event_imgs"):
    save_pictures(folder / first, frames[..., :3])
    save_pictures(folder / second, frames[..., 3:])
    return folder


@pytest.mark.parametrize("variant", VARIANTS)
def test_forward(checkpoint, variant):
    golden = golden_of("forward", variant)
    weights = read_weights(ModelChoice(weights=str(checkpoint), queue=variant))
    assert sum(parameter.numel() for parameter in weights.network.parameters()) == 133_065_093
    network = prepare_model(weights, torch.device("cpu"), "numba", torch.float32).runner.network
    taps, backbone = {}, network.backbone
    backbone.register_forward_pre_hook(lambda _, inputs: taps.update(embed=inputs[0]))
    for name, module in {
        "layer0": backbone.BSI[0],
        "layer4": backbone.BSI[4],
        "layer10": backbone.BSI[10],
        "norm": backbone.norm,
        "fusion": network.MambaFusion["op"],
    }.items():
        module.register_forward_hook(lambda _, __, output, name=name: taps.update({name: output}))
    templates, queue = (
        [network.embed(torch.from_numpy(crop)[None]) for crop in golden["templates"]],
        network.empty_queue(1),
    )
    for index, (search, pair) in enumerate(zip(golden["search"], golden["template_index"], strict=True)):
        assert queue.shape[2] == golden["queue_len"][index]
        maps, queue, masks = network(
            templates[pair[0]], templates[pair[1]], network.embed(torch.from_numpy(search)[None]), queue
        )
        assert_array_equal(masks[0].flatten(-2), golden["bsi_mask"][index])
        assert_allclose(queue[:, 0, -1], golden["temporal"][index], 0, 2e-3)
        for name, values in maps._asdict().items():
            assert_allclose(values[0], golden[name][index], 0, 2e-4)
        for name, tokens in taps.items():
            rows = np.minimum(golden["tap_rows"], tokens.shape[-2] - 1)
            assert_allclose(
                tokens[..., 0, :, :][..., rows, :][..., golden["tap_channels"]], golden[f"tap_{name}"][index], 0, 2e-3
            )
    assert_allclose(queue[:, 0], golden["final_queue"], 0, 2e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_tracking(checkpoint, variant, tmp_path):
    golden = golden_of("track", variant)
    tuning = {
        "queue": variant,
        "update_interval": int(golden["interval"]),
        "update_threshold": float(golden["threshold"]),
    }
    rows = list(
        evtrack.track(
            paired_folder(tmp_path, golden["frames"]),
            golden["init_box"],
            weights=checkpoint,
            raw=True,
            device="cpu",
            **tuning,
        )
    )
    assert_allclose([row.box for row in rows[1:]], golden["boxes"], 0, 0.01)
    assert_allclose([row.score for row in rows[1:]], golden["peak"], 0, 2e-4)
    assert_allclose([row.response.values for row in rows[1:]], golden["score"], 0, 2e-4)
    assert_array_equal(np.reshape([row.masks.values for row in rows[1:]], (7, 12, 2, 256)), golden["bsi_mask"])
    crops = [
        crop_around(Frame.of(frame), row.box, 4, 256, "released").pixels
        for frame, row in zip(golden["frames"][1:], rows, strict=False)
    ]
    assert [zlib.crc32(crop) for crop in crops] == golden["crop_crc32"].tolist()
    assert (
        zlib.crc32(crop_around(Frame.of(golden["frames"][0]), Box(*golden["init_box"]), 2, 128, "released").pixels)
        == golden["template_crc32"]
    )
    shelves = [row.shelves[1] for row in rows[1:]]
    assert [later is not earlier for earlier, later in pairwise(shelves)] == golden["updated"][:-1].tolist()


def test_the_command_line_defaults_to_v2024(checkpoint, tmp_path, cli):
    golden = golden_of("track", "v2024")
    options = "--update-interval", golden["interval"], "--update-threshold", golden["threshold"], "--device", "cpu"
    box = ",".join(map(str, golden["init_box"]))
    assert (
        cli(
            "track",
            paired_folder(tmp_path, golden["frames"]),
            "--box",
            box,
            "--model",
            "sttrack",
            "--weights",
            checkpoint,
            "--raw",
            *options,
        )[0]
        == 0
    )
    assert_allclose([row_box(row) for row in csv_rows("track.csv")[1:]], golden["boxes"], 0, 0.01)


def test_a_thermal_pair_runs_with_its_own_update_rule(checkpoint, tmp_path):
    golden = golden_of("track", "v2024")
    folder = paired_folder(tmp_path, golden["frames"][:2], "visible", "infrared")
    rows = list(evtrack.track(folder, golden["init_box"], weights=checkpoint, device="cpu", raw=True))
    assert_allclose(rows[1].box, golden["boxes"][0], 0, 0.01)
    spec = load_model(ModelChoice(weights=str(checkpoint)), "cpu", "thermal").spec
    assert spec == msgspec.structs.replace(STTrackSpec(), update=TemplateUpdate(5, 0.65))


def test_a_source_without_frames_is_refused(checkpoint, tmp_path, refusal):
    box = ",".join(map(str, ring_box(RING_PATH[0])))
    assert "need a camera frame" in refusal(
        "track",
        ring_recording(tmp_path),
        "--box",
        box,
        "--window",
        "10ms",
        "--weights",
        checkpoint,
        "--out",
        tmp_path / "t.csv",
    )
    assert not (tmp_path / "t.csv").exists()
