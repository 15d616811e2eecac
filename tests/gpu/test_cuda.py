"""What only a GPU can show."""

import warnings
from importlib.util import find_spec

import pytest
import torch

from evtrack.models.loading import load_model, prepare_model
from evtrack.nn.devices import half_dtype
from evtrack.nn.gpu.graphs import GraphRunner
from evtrack.settings import ModelChoice
from support.batches import assert_batches_equal_single_targets
from support.networks import KINDS, weights_of
from support.tracks import assert_same_estimates, ring_estimates

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:The fast path"),
]


@pytest.mark.parametrize("scan", ["triton", *["mamba-ssm"] * bool(find_spec("mamba_ssm"))])
@pytest.mark.parametrize("kind", KINDS)
def test_the_graphs_equal_the_cpu(device, kind, scan, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee")
    wanted = ring_estimates(prepare_model(weights_of(kind), torch.device("cpu"), "reference", torch.float32))
    model = prepare_model(weights_of(kind), device, scan, torch.float32)
    assert isinstance(model.runner, GraphRunner)
    assert_same_estimates(ring_estimates(model), wanted, response=1e-3, box_px=0.05)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", None)
    assert_batches_equal_single_targets(model, most_targets=34, response=5e-3, box_px=0.1)


@pytest.mark.parametrize("name", KINDS[:2])
def test_the_default_is_half_precision_graphs_with_one_wait_a_step(device, name):
    model = load_model(ModelChoice(name))
    assert (type(model.runner), model.runner.scan, model.runner.dtype) == (GraphRunner, "triton", half_dtype(device))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as waits:
            warnings.simplefilter("always")
            estimates = ring_estimates(model, 8)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchroniz" in str(wait.message) for wait in waits) == 8
    exact = load_model(ModelChoice(name, precision="float32"), "cpu")
    assert_same_estimates(estimates, ring_estimates(exact), response=0.05, box_px=0.5)


@pytest.mark.parametrize("name", KINDS[:2])
def test_training_keeps_a_trained_model_sound(cli, name):
    assert (
        cli("train", "--preset", name, "--from", "bundled", "--steps", 30, "--workers", 0, "--out", "w.safetensors")[0]
        == 0
    )
    assert min(e.score for e in ring_estimates(load_model(ModelChoice(weights="w.safetensors")))) > 0.3
