"""The CPU's inference kernels and fused networks, beside plain PyTorch."""

import pytest
import torch
from numpy.testing import assert_allclose

from evtrack.models.loading import prepare_model
from evtrack.nn.cpu.replay import ReplayRunner
from evtrack.nn.devices import has_fast_bfloat16
from evtrack.nn.vim import VimBlock
from support.batches import assert_batches_equal_single_targets
from support.networks import KINDS, weights_of
from support.tracks import assert_same_estimates, ring_estimates

CPU = torch.device("cpu")


@pytest.mark.parametrize("shape", [(1, 1, 8), (3, 21, 20)])
def test_vim_block(shape):
    torch.manual_seed(0)
    block, tokens = VimBlock(shape[2], 27, 5).requires_grad_(False), torch.randn(shape)
    for parameter in block.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    # From a Δ that vanishes to one that is past softplus's bend.
    block.mixer.dt_proj.bias.copy_(torch.linspace(-12, 6, 27))
    (replayed,) = ReplayRunner(block, CPU, "numba")(lambda block, tokens: (block(tokens),), tokens)
    assert_allclose(replayed, block.double()(tokens.double()), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_frozen_tracker_equals_the_plain_one(kind):
    weights = weights_of(kind)
    fused = ring_estimates(prepare_model(weights, CPU, "numba", torch.float32))
    assert_same_estimates(fused, ring_estimates(prepare_model(weights, CPU, "reference", torch.float32)))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_batch_gives_exactly_the_answers_of_single_targets(kind):
    model = prepare_model(weights_of(kind), CPU, "numba", torch.float32)
    assert_batches_equal_single_targets(model, response=0, box_px=0)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_half_precision_stays_close(kind):
    if not has_fast_bfloat16(CPU):
        pytest.skip("this processor has no bfloat16")
    half, full = (
        ring_estimates(prepare_model(weights_of(kind), CPU, "numba", t)) for t in (torch.bfloat16, torch.float32)
    )
    assert_same_estimates(half, full, response=0.05, box_px=0.5)
    assert half[0].score != full[0].score
