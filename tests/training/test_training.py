import math
from functools import partial

import numpy as np
import pytest
import torch

from evtrack.errors import EvtrackWarning, SettingsError
from evtrack.settings import ModelChoice
from evtrack.trackers.models import load_model
from evtrack.training import losses, run
from evtrack.training.batches import stack
from evtrack.training.muon import orthogonalise
from evtrack.training.recipes import RECIPES
from evtrack.training.trainer import Schedule, Trainer
from evtrack.training.validation import template_ious, validation_samples

CPU = torch.device("cpu")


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
    model, recipe = load_model(ModelChoice(name), "cpu"), RECIPES[name]
    assert (model.spec, model.training.steps) == (recipe.spec, recipe.schedule.steps)
    right, wrong = template_ious(partial(recipe.predict, model.network), validation_samples(recipe, 40), CPU)
    assert right - wrong >= 0.15


@pytest.mark.parametrize("name", RECIPES)
def test_training_lowers_the_loss_and_resumes_exactly(tmp_path, name):
    recipe = RECIPES[name]
    templates, searches, boxes, present = stack(validation_samples(recipe, 2), CPU)

    def train(checkpoint, until):
        torch.manual_seed(0)
        network = run._fresh_network(recipe)
        trainer = Trainer(network, Schedule(12, 2, 3e-3), tmp_path / checkpoint)

        def loss_of(_):
            return losses.tracking_loss(
                recipe.predict(network, templates, searches), boxes.flatten(0, 1), present.flatten()
            )

        history = list(trainer.run(range(trainer.step, until), loss_of))
        trainer.save()
        assert all(p.grad is not None for p in network.parameters()), "every part must learn"
        return history

    straight = train("a", 12)
    assert straight[-1] < 0.8 * straight[0]
    assert np.allclose(train("b", 5) + train("b", 12), straight, rtol=1e-3)
    with pytest.raises(SettingsError, match="belongs to a run with"):
        Trainer(run._fresh_network(recipe), Schedule(99, 2, 3e-3), tmp_path / "a")


def test_the_command_writes_weights_that_name_their_command(cli, monkeypatch):
    monkeypatch.setattr(run, "train", partial(run.train, validation_scenes=3))
    assert cli("train", "--steps", 2, "--batch", 2, "--out", "w.safetensors")[0] == 0
    with pytest.warns(EvtrackWarning, match="barely trained"):
        model = load_model(ModelChoice(weights="w.safetensors"))
    assert (
        model.training.command
        == "evtrack train --model mambaevt --steps 2 --batch 2 --rate 0.006 --seed 0 --out w.safetensors"
    )
