import json
import os
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import safetensors.torch
import torch

import evtrack
from evtrack.errors import EvtrackWarning, WeightsError
from evtrack.models.loading import load_model
from evtrack.models.mambaevt.network import MambaEVT, MambaEVTConfig
from evtrack.models.specs import TrainingRecord
from evtrack.models.weights_files import build_network, read_weights, write_weights
from evtrack.nn.checkpoints import read_checkpoint, write_checkpoint
from evtrack.settings import ModelChoice
from evtrack.weights import bundled_weights
from support.data import FIXTURES, RING_PATH, ring_box, ring_recording


def load(path, name=None):
    return load_model(ModelChoice(name, str(path)), "cpu")


@pytest.mark.parametrize(("name", "megabytes"), [("mambaevt", 8), ("sttrack", 16)])
def test_bundled_models_are_small_trained_and_use_their_template(name, megabytes):
    model = read_weights(ModelChoice(name))
    assert bundled_weights(name).stat().st_size < megabytes * 1e6
    assert model.training.command.startswith("evtrack train ")
    assert model.training.iou - model.training.iou_with_wrong_template >= 0.15


@pytest.mark.parametrize("name", ["mambaevt", "sttrack"])
@pytest.mark.parametrize("version", [1, 2])
def test_weights_of_each_format_still_load_and_run(name, version, tmp_path):
    with pytest.warns(EvtrackWarning, match="barely trained"):
        rows = list(
            evtrack.track(
                ring_recording(tmp_path),
                ring_box(RING_PATH[0]),
                window="10ms",
                end="30ms",
                raw=True,
                weights=FIXTURES / f"{name}-format-{version}.safetensors",
                precision="float32",
            )
        )
    assert rows[1].score == pytest.approx(json.loads((FIXTURES / "format-1-scores.json").read_text())[name], rel=1e-3)


def test_untrained_weights_never_track_silently(tmp_path):
    spec = load_model(ModelChoice()).spec
    write_weights(tmp_path / "fresh.safetensors", build_network(spec), spec, TrainingRecord("", 1, 0.05, 0.05))
    with pytest.warns(EvtrackWarning, match="barely trained"):
        load(tmp_path / "fresh.safetensors")


def test_pickled_code_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"net": {}, "settings": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(WeightsError, match="could run code"):
        load(tmp_path / "trap.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, _: tensors.pop("backbone.pos_embed_x"), "1 missing"),
        (lambda tensors, _: tensors.update(extra=torch.zeros(1)), "1 unknown"),
        (lambda tensors, _: tensors["backbone.pos_embed_x"].fill_(float("nan")), "NaN"),
        (lambda _, description: description.update(format_version=99), "upgrade evtrack"),
        (lambda _, description: description["spec"]["network"].update(depth=10**9), "damaged configuration"),
    ],
)
def test_loading_is_strict(tmp_path, change, message):
    tensors, text = read_checkpoint(bundled_weights("mambaevt"))
    change(tensors, description := json.loads(text))
    write_checkpoint(
        tmp_path / "changed.safetensors", SimpleNamespace(state_dict=tensors.copy), json.dumps(description)
    )
    with pytest.raises(WeightsError, match=message):
        load(tmp_path / "changed.safetensors")


@pytest.fixture
def written(tmp_path):
    write_weights(path := tmp_path / "new.safetensors", *read_weights(ModelChoice()))
    return path


def test_equal_weights_give_equal_files_that_load_unchanged(written, tmp_path):
    first, again = read_weights(ModelChoice()), read_weights(ModelChoice(weights=str(written)))
    assert (again.spec, again.training) == (first.spec, first.training)
    torch.testing.assert_close(again.network.state_dict(), first.network.state_dict(), rtol=0, atol=0)
    write_weights(tmp_path / "again.safetensors", *first)
    assert (tmp_path / "again.safetensors").read_bytes() == written.read_bytes()


def test_a_zeroed_stretch_or_a_flipped_bit_anywhere_is_refused(written):
    whole, rng = written.read_bytes(), np.random.default_rng(0)
    header_end = 8 + int.from_bytes(whole[:8], "little")
    for place in [*rng.integers(header_end - 8, size=12), *rng.integers(header_end, len(whole) - 4096, size=6)]:
        for damage in (bytes(4096), bytes([whole[place] ^ 1])):
            written.write_bytes(whole[:place] + damage + whole[place + len(damage) :])
            with pytest.raises(WeightsError):
                read_weights(ModelChoice(weights=str(written)))


@pytest.mark.parametrize(
    "change",
    [
        lambda _, description: description["spec"]["decoding"].update(momentum=0.123),
        lambda _, description: description.update(format_version=1),
        lambda _, description: description.pop("sha256"),
        lambda tensors, _: tensors["backbone.pos_embed_x"].neg_(),
    ],
)
def test_the_checksum_covers_the_configuration_and_the_tensors(written, change):
    tensors, text = read_checkpoint(written)
    change(tensors, description := json.loads(text))
    safetensors.torch.save_file(tensors, written, {"evtrack": json.dumps(description)})
    with pytest.raises(WeightsError, match="does not match its checksum"):
        load(written)


def test_a_torch_file_with_a_zeroed_stretch_is_refused(tmp_path):
    torch.save({"net": {"ones": torch.ones(10_000)}}, path := tmp_path / "authors.pth.tar")
    assert read_checkpoint(path).tensors["ones"].all()
    whole = path.read_bytes()
    path.write_bytes(whole[:20_000] + bytes(512) + whole[20_512:])
    with pytest.raises(WeightsError, match="does not match its checksum"):
        read_checkpoint(path)


def test_torch_files_without_checksums_still_load(tmp_path):
    content = {"net": {"ones": torch.ones(9)}}
    torch.save(content, tmp_path / "legacy.pth", _use_new_zipfile_serialization=False)
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        torch.save(content, tmp_path / "unchecked.pth")
    assert [read_checkpoint(path).tensors["ones"].sum() for path in tmp_path.iterdir()] == [9, 9]


def test_other_files_and_the_other_model_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(bundled_weights("mambaevt").read_bytes()[:50_000])
    (tmp_path / "empty").touch()
    for name in ("cut", "empty", "missing", "."):
        with pytest.raises(WeightsError):
            load(tmp_path / name)
    with pytest.raises(WeightsError, match="holds MambaEVT, not STTrack"):
        load(bundled_weights("mambaevt"), "sttrack")


def test_mambaevt_p_has_a_memory_of_its_own():
    shared, separate = MambaEVTConfig(), MambaEVTConfig(separate_memory=True)
    with torch.device("meta"):
        assert (
            sum(p.numel() for p in MambaEVT(separate).parameters())
            - sum(p.numel() for p in MambaEVT(shared).parameters())
            == 24 * 1_043_328 + 384
        )
    network = MambaEVT(msgspec.structs.replace(separate, width=16, scan_channels=16, depth=1))
    network.remember(torch.randn(1, 2, 4, 16)).square().sum().backward()
    assert {name.split(".")[0] for name, p in network.named_parameters() if p.grad is not None} == {"memory_mamba"}
