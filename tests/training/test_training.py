import copy
import math
import os
import socket
import subprocess
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

import evtrack
from evtrack.errors import EvtrackWarning, SettingsError, WeightsError
from evtrack.evaluation.datasets import find_sequences
from evtrack.models.weights_files import build_network, read_weights
from evtrack.representations.frames import MultiScale, TimeSurface
from evtrack.session.document import SessionState, write_session
from evtrack.session.rows import Rows
from evtrack.session.runs import Keyframe, Segment
from evtrack.session.targets import Target
from evtrack.settings import ByDuration, ModelChoice, Settings
from evtrack.tracking.conduct import Evidence
from evtrack.training import dataset, losses, run
from evtrack.training.distributed import Distributed
from evtrack.training.muon import orthogonalise
from evtrack.training.optimising import Schedule
from evtrack.training.paper_recipes import PAPER_RECIPES
from evtrack.training.recipes import RECIPES
from evtrack.training.samples import stack
from evtrack.training.starting import starting_weights
from evtrack.training.trainer import Trainer
from evtrack.training.validation import mean_iou, validation_samples
from evtrack.weights import bundled_weights
from support.checkpoints import save_as_authors
from support.data import FIXTURES, RING_PATH, ring_box, ring_recording
from support.datasets import LAYOUTS, ROWS, write_sequence
from support.networks import reduced

ALONE = Distributed(torch.device("cpu"))
SMALL_RECIPES = RECIPES | {name: replace(recipe, spec=reduced(recipe.spec)) for name, recipe in PAPER_RECIPES.items()}
QUICK = "--batch", 2, "--workers", 0


def ignore(step, answers):
    pass


@pytest.fixture(autouse=True)
def brief_validation(monkeypatch):
    monkeypatch.setattr(run, "VALIDATION_SAMPLES", 4)


def test_the_losses_are_the_papers():
    heat = losses.heat_map(torch.tensor([[0.5, 0.25, 0.5, 0.5]]), 16)[0]
    assert (heat[4, 8], heat[4, 9].item(), heat[4, 11]) == (1, pytest.approx(math.exp(-0.72)), 0)
    wanted = -(0.2**2 * math.log(0.8) + 0.5**4 * 0.3**2 * math.log(0.7))
    assert losses.focal_loss(torch.tensor([0.8, 0.3]), torch.tensor([1, 0.5])).item() == pytest.approx(wanted)
    iou, giou = losses.iou_and_giou(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 1, 3, 3]]))
    assert (iou.item(), giou.item()) == pytest.approx((1 / 7, 1 / 7 - 2 / 9))


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    assert (
        torch.linalg.svdvals(orthogonalise(torch.randn(40, 12) * torch.logspace(0, -1, 12)).float()) - 1
    ).abs().max() < 0.35


@pytest.mark.parametrize("name", RECIPES)
def test_the_bundled_model_is_the_recipes_and_uses_its_template(name):
    weights, samples = read_weights(ModelChoice(name)), validation_samples(RECIPES[name], 40)
    assert msgspec.structs.replace(weights.spec, evidence=Evidence()) == RECIPES[name].spec
    assert weights.spec.evidence != Evidence(), "it was fitted"
    assert mean_iou(weights.network, samples) - mean_iou(weights.network, samples, wrong_templates=True) >= 0.15


@pytest.mark.parametrize("name", SMALL_RECIPES)
def test_each_preset_lowers_its_loss_and_resumes_exactly(tmp_path, name):
    steps = 12 if name in RECIPES else 40
    recipe = replace(SMALL_RECIPES[name], schedule=Schedule(steps, 2, 3e-3 if name in RECIPES else 2e-2))
    batch = stack(validation_samples(recipe, 2))

    def train(checkpoint, until, command="ours"):
        network = starting_weights(recipe, None).network
        trainer = Trainer(network, recipe, ALONE, torch.float32, tmp_path / checkpoint, command)
        history = list(trainer.run([batch] * (until - trainer.step), ignore))
        trainer.save()
        assert name not in RECIPES or all(p.grad is not None for p in network.parameters()), "every part must learn"
        return history

    straight = train("a", steps)
    assert straight[-1] < 0.8 * straight[0]
    assert np.allclose(train("b", 5) + train("b", steps), straight, rtol=1e-3)
    with pytest.raises(SettingsError, match="belongs to `ours`"):
        train("a", steps, "another")


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_format_resumes(version):
    spec = SMALL_RECIPES["mambaevt-paper"].spec
    spec = msgspec.structs.replace(
        spec, network=msgspec.structs.replace(spec.network, width=4, scan_channels=4, depth=1)
    )
    recipe = replace(SMALL_RECIPES["mambaevt-paper"], spec=spec)
    trainer = Trainer(
        build_network(spec), recipe, ALONE, torch.float32, FIXTURES / f"format-{version}.checkpoint", "fixture"
    )
    assert np.isfinite(next(trainer.run([stack(validation_samples(recipe, 2))], ignore))) and trainer.step == 2


@pytest.mark.parametrize("name", RECIPES)
def test_a_run_resumes_with_the_input_that_it_began_with(tmp_path, name):
    recipe, path = RECIPES[name], tmp_path / "run.checkpoint"

    def trainer(spec):
        return Trainer(build_network(spec), replace(recipe, spec=spec), ALONE, torch.float32, path, "ours")

    earlier = msgspec.structs.replace(recipe.spec, representation=TimeSurface())
    trainer(earlier).save()
    assert trainer(recipe.spec).spec == earlier
    state = torch.load(path) | {"format_version": 1}
    del state["spec"]
    torch.save(state, path)
    resumed = trainer(recipe.spec).spec
    assert (resumed.representation, resumed.crop) == (MultiScale((1, 2, 4)), "area")


def test_a_damaged_checkpoint_is_refused(tmp_path):
    recipe, path = RECIPES["mambaevt"], tmp_path / "run.checkpoint"
    Trainer(build_network(recipe.spec), recipe, ALONE, torch.float32, path, "ours").save()
    content = path.read_bytes()
    path.write_bytes(content[:600_000] + bytes(4096) + content[604_096:])
    with pytest.raises(SettingsError, match="is damaged"):
        Trainer(build_network(recipe.spec), recipe, ALONE, torch.float32, path, "ours")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_samples_whose_box_is_on_the_target(tmp_path, layout):
    sequences = find_sequences([write_sequence(layout, tmp_path)])
    paper = PAPER_RECIPES["sttrack-paper" if layout in ("LasHeR", "VisEvent", "lab") else "mambaevt-paper"]
    for recipe in [paper, *RECIPES.values()][: 1 if layout == "LasHeR" else 3]:
        rng = np.random.default_rng(0)
        with closing(dataset.LabelledDataset(sequences, recipe.spec)) as clips:
            samples = recipe.sampler.supply(clips.clip, recipe.spec, 4).draw(rng, 0)
        errors = []
        for crop, box, present in zip(*(part.flatten(0, 1).numpy() for part in stack(samples)[1:4]), strict=True):
            if recipe is not paper:
                marked = crop[..., -3] > 30
            else:
                marked = crop[..., -3] > 150 if layout == "LasHeR" else np.ptp(crop[..., -3:], axis=-1) > 80
            if present:
                errors.append(np.abs(np.median(np.argwhere(marked), axis=0)[::-1] / len(crop) - box[:2]).max())
        assert len(errors) >= 4 and np.median(errors) < 0.03


def corrected_session(folder):
    with evtrack.open(ring_recording(folder)) as recording:
        rows = Rows()
        for row in evtrack.track(recording, ring_box(RING_PATH[0]), window="10ms"):
            rows.append(row)
        anchor = Keyframe(0, ring_box(RING_PATH[0]), Settings(ByDuration(10_000, 10_000)), "")
        write_session(
            folder / "ring.evtrack", recording, SessionState((Target("ring", (Segment(anchor, rows, True),)),))
        )
    return folder / "ring.evtrack"


def test_what_is_kept_back_is_never_learnt_from(tmp_path):
    for name in "abcde":
        write_sequence("lab", tmp_path, name)
    sequences = find_sequences([tmp_path])
    assert dataset.keep_back(sequences, 0.2) == (sequences[:4], sequences[4:])
    (learning,), (scoring,) = dataset.keep_back(sequences[:1], 0.25)
    assert (len(learning.spans_us), len(scoring.spans_us)) == (18, ROWS - 18)
    assert learning.spans_us.max() <= scoring.spans_us.min()


@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_the_papers_presets_start_from_vim_or_ostrack(tmp_path, name):
    recipe, path = SMALL_RECIPES[name], tmp_path / "start.pth"
    donor = {key: torch.randn(value.shape) for key, value in build_network(recipe.spec).state_dict().items()}
    if name.startswith("mambaevt"):
        vim = {
            k.removeprefix("backbone."): v for k, v in donor.items() if k.startswith("backbone.") and "pos_" not in k
        }
        torch.save(
            {"model": vim | {"pos_embed": torch.ones(9), "head.weight": torch.ones(9)}, "args": Namespace(a=1)}, path
        )
        taken, fresh = "backbone.layers.1.mixer.A_b_log", "box_head.conv1_ctr.0.weight"
    else:
        parts = ("backbone.", "box_head.")
        save_as_authors(path, {k: v.numpy() for k, v in donor.items() if k.startswith(parts) and ".BSI." not in k})
        taken, fresh = "box_head.conv1_ctr.0.weight", "backbone.BSI.0.adapter_up.weight"
    started = starting_weights(recipe, path).network.state_dict()
    assert torch.equal(started[taken], donor[taken]) and not torch.equal(started[fresh], donor[fresh])
    if "-p-" in name:
        own = started[taken.replace("backbone", "memory_mamba")]
        assert torch.equal(own, donor[taken]) and own.data_ptr() != started[taken].data_ptr()
    with pytest.raises(WeightsError, match="that this preset starts from"):
        starting_weights(SMALL_RECIPES["sttrack-paper" if name.startswith("mambaevt") else "mambaevt-paper"], path)


def test_a_papers_preset_runs_from_the_command_line_on_a_mix(tmp_path, cli, refusal, monkeypatch):
    monkeypatch.setitem(PAPER_RECIPES, "sttrack-paper", SMALL_RECIPES["sttrack-paper"])
    command = "train", write_sequence("VisEvent", tmp_path), "--preset", "sttrack-paper", "--out", "w.safetensors"
    assert "OSTrack-256" in refusal(*command)
    assert cli(*command, "--from", "nothing", "--simulated", 0.5, "--steps", 3, *QUICK)[0] == 0
    with pytest.warns(EvtrackWarning, match="barely trained"):
        record = read_weights(ModelChoice(weights="w.safetensors")).training
    options = "--from nothing --simulated 0.5 --keep-back 0 --steps 3 --batch 2 --rate 0.0001 --seed 42"
    assert record.command == f"evtrack train {tmp_path.name} --preset sttrack-paper {options} --out w.safetensors"


def test_a_dataset_at_fault_ends_in_one_line(tmp_path, refusal):
    write_sequence("FE108", tmp_path)
    (tmp_path / "ring/dvs/frame0003.png").unlink()
    assert "23 images but 24 true boxes" in refusal("train", tmp_path, "--keep-back", 0, "--out", "w.safetensors")


@pytest.mark.filterwarnings("ignore:.*barely trained")
def test_a_session_fine_tunes_the_bundled_model_with_a_score_before_and_after(tmp_path, cli):
    status, _, messages = cli(
        "train", corrected_session(tmp_path), "--steps", 10, "--simulated", 0, *QUICK, "--out", "lab.safetensors"
    )
    before, after = (float(messages.split(word)[0].split()[-1]) for word in (" before,", " after."))
    assert status == 0 and before > 70 and after > 50 and before != after
    bundled, tuned = (read_weights(ModelChoice(weights=path)).training for path in (None, "lab.safetensors"))
    assert tuned.command.startswith(f"{bundled.command} && ") and tuned.steps == bundled.steps + 10
    log, tags = next(Path("lab.safetensors.logs").iterdir()).read_bytes(), []
    while log:
        # A TFRecord: a length and its checksum, then the data and theirs.
        size = int.from_bytes(log[:8], "little")
        tags += [value.tag for value in Event.FromString(log[12 : 12 + size]).summary.value]
        log = log[16 + size :]
    assert tags.count("loss") == 10 and tags.count("validation_IoU") == 2


@pytest.mark.filterwarnings("ignore:.*barely trained")
def test_two_processes_train_as_one_and_resume_after_a_kill(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = Path(__file__).with_name("one_rank.py")
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    options = ["train", "--steps", "8", "--batch", "4", "--workers", "0", "--device", "cpu", "--out", "w.safetensors"]

    def run_both(**settings):
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | settings
        return subprocess.run(
            [sys.executable, *launch, script, *options], env=environment, capture_output=True, text=True
        )

    assert run_both(KILL_AT_STEP="3").returncode != 0 and not Path("w.safetensors").exists()
    done = run_both()
    assert done.returncode == 0 and done.stderr.count("Resuming at step 3.") == 1, done.stderr
    assert "leaked" not in done.stderr
    (first, first_batch), (second, second_batch) = (torch.load(f"rank-{rank}.pt") for rank in (0, 1))
    assert len(first_batch) == 2 and not torch.equal(first_batch, second_batch)
    stored = dict(read_weights(ModelChoice(weights="w.safetensors")).network.named_parameters())
    assert all(torch.equal(first[name], second[name]) and torch.equal(first[name], stored[name]) for name in stored)


@pytest.mark.parametrize("name", RECIPES)
def test_a_trained_stem_learns_with_the_statistics_that_it_tracks_with(tmp_path, name):
    recipe = replace(RECIPES[name], schedule=Schedule(2, 4, 1e-3, reuse=2))
    network, answers = starting_weights(recipe, bundled_weights(name)).network, []
    before = copy.deepcopy(network.backbone.patch_embed.state_dict())
    trainer = Trainer(network, recipe, ALONE, torch.float32, tmp_path / "run.checkpoint", "ours")
    next(trainer.run([stack(validation_samples(recipe, 2))], lambda step, heard: answers.append(heard)))
    changed = {key for key, value in network.backbone.patch_embed.state_dict().items() if not value.equal(before[key])}
    assert changed and not any("running" in key for key in changed)
    assert len(answers[0].peaks) == 2, "only the new samples are answered"
