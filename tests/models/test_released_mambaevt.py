"""The full-size network and its tracker against the authors' outputs under stand-in weights."""

import json
import zlib

import msgspec
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import evtrack
from evtrack.boxes import Box
from evtrack.models.crops import crop_around
from evtrack.models.loading import load_model
from evtrack.models.mambaevt.spec import MambaEVTSpec, Queue
from evtrack.models.mambaevt.tracker import MambaEVTTracker
from evtrack.models.weights_files import read_weights
from evtrack.representations.streams import Frame
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Filters, ModelChoice
from evtrack.tracking.engine import RawEngine
from support.checkpoints import save_as_authors, save_pictures
from support.data import csv_rows, random_events, row_box, shared, stand_in_weights
from support.tracks import Drawn


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    fill, shapes = stand_in_weights("mambaevt"), json.loads(shared("mambaevt/mambaevt_keys.json").read_text())["shared"]
    path = tmp_path_factory.mktemp("mambaevt") / "OSTrack_ep0050.pth.tar"
    yield save_as_authors(path, {key: fill(key, shape) for key, shape in shapes.items()})
    path.unlink()


@pytest.fixture(scope="module")
def model(checkpoint):
    return load_model(ModelChoice(weights=str(checkpoint)), "cpu")


@pytest.fixture(scope="module")
def run():
    return dict(np.load(shared("mambaevt/mambaevt_track.npz")))


def test_the_checkpoint_selects_the_released_tracker(model, checkpoint):
    assert model.spec == MambaEVTSpec()
    assert (
        sum(parameter.numel() for parameter in read_weights(ModelChoice(weights=str(checkpoint))).network.parameters())
        == 29_303_301
    )


def test_forward(model):
    golden, network = np.load(shared("mambaevt/mambaevt_forward.npz")), model.runner.network
    template, search = (network.embed(torch.from_numpy(golden[name])[None]) for name in ("template", "search"))
    memory = network.remember(network.embed(torch.from_numpy(golden["dynamic_templates"])).tokens[None])
    assert_allclose(memory[0], golden["memory"], 0, 2e-4)
    taps, layers = {}, network.backbone.layers
    hooks = [layers[0].register_forward_pre_hook(lambda _, inputs: taps.update(tokens_input=inputs[0]))]
    for name, module in {
        "layer1": layers[0],
        "layer12": layers[11],
        "layer24": layers[23],
        "final": network.backbone.norm_f,
    }.items():
        hooks.append(
            module.register_forward_hook(lambda _, __, output, name=name: taps.update({f"tokens_{name}": output}))
        )
    maps = network(template, memory, search)
    for hook in hooks:
        hook.remove()
    for name, tokens in taps.items():
        assert_allclose(tokens[0, ::8, :32], golden[name], 0, 5e-4)
    for name, values in maps._asdict().items():
        assert_allclose(values[0], golden[f"{name}_map"], 0, 2e-5)
    assert_allclose(maps.boxes().flatten(2)[0, :, maps.score.argmax()], golden["box"], 0, 2e-5)


@pytest.mark.parametrize(("prefix", "memory", "frames"), [("", Queue(), 32), ("counter_", Queue(4, 2), 12)])
def test_tracking(model, run, prefix, memory, frames):
    tracker = MambaEVTTracker(model.runner, msgspec.structs.replace(model.spec, memory=memory))
    reader, box = WindowReader(evtrack.open(random_events()), Filters()), Box(*run["init_box"].tolist())
    engine, pictures = RawEngine(tracker, reader), run["frames"][:frames]
    engine.start(Drawn.of(pictures[0]), {"": box})
    for index, pixels in enumerate(pictures[1:]):
        search = crop_around(Frame.of(pixels), box, 4, 256, "released")
        assert zlib.crc32(search.pixels) == run[f"{prefix}search_crc32"][index]
        (row,) = engine.advance(Drawn.of(pixels))
        box = row.box
        template = crop_around(Frame.of(pixels), box, 2, 128, "released")
        assert zlib.crc32(template.pixels) == run[f"{prefix}template_crc32"][index]
        assert_allclose(row.response.values, run[f"{prefix}score_maps"][index], 0, 2e-5)
        assert_allclose(row.score, run[f"{prefix}peak_scores"][index], 0, 2e-5)
        assert_allclose(box, run[f"{prefix}boxes"][index + 1], 0, 0.01)


def test_tracking_through_the_command_line(checkpoint, run, tmp_path, cli):
    folder, box = save_pictures(tmp_path / "frames", run["frames"]), ",".join(map(str, run["init_box"]))
    assert cli("track", folder, "--box", box, "--weights", checkpoint, "--raw", "--device", "cpu")[0] == 0
    assert_allclose([row_box(row) for row in csv_rows("track.csv")], run["boxes"], 0, 0.01)
