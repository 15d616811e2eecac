"""The CPU's inference kernels and fused networks, beside plain PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional as F

from evtrack.models.loading import prepare_model
from evtrack.nn.cpu import dense
from evtrack.nn.cpu.layers import FusedVimBlock
from evtrack.nn.devices import has_fast_bfloat16
from evtrack.nn.vim import VimBlock
from support.networks import KINDS, weights_of
from support.tracks import assert_same_estimates, ring_estimates

CPU = torch.device("cpu")


@pytest.mark.parametrize("outputs", [1, 16, 22, 48, 64, 100])
@pytest.mark.parametrize(("side", "stride", "padding"), [(1, 1, 0), (3, 1, 1), (3, 2, 1), (4, 4, 0)])
def test_convolution(outputs, side, stride, padding):
    torch.manual_seed(0)
    images, weight, bias = torch.randn(2, 9, 13, 5), torch.randn(outputs, 5, side, side), torch.randn(outputs)
    wanted = F.conv2d(images.permute(0, 3, 1, 2), weight, bias, stride, padding).permute(0, 2, 3, 1)
    for relu in (False, True):
        got = dense.convolve(images.numpy(), side, stride, padding, *dense.pack(weight, bias, relu))
        assert_allclose(got, wanted.relu() if relu else wanted, 0, 2e-5)


def test_a_nan_is_not_hidden_by_the_relu():
    assert np.isnan(dense.linear(np.full((1, 2), np.nan, "f4"), *dense.pack(torch.ones(3, 2), relu=True))).all()


def test_cosines():
    torch.manual_seed(0)
    queries, keys = torch.randn(11, 7), torch.randn(19, 7)
    queries[0] = 0
    wanted = F.normalize(queries) @ F.normalize(keys).T
    assert_allclose(dense.cosines(queries.numpy(), keys.numpy()), wanted, 0, 1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 8), (3, 21, 20)])
def test_vim_block(shape):
    torch.manual_seed(0)
    block, tokens = VimBlock(shape[2], 27, 5).requires_grad_(False), torch.randn(shape)
    for parameter in block.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    # From a Δ that vanishes to one that is past softplus's bend.
    block.mixer.dt_proj.bias.copy_(torch.linspace(-12, 6, 27))
    assert_allclose(FusedVimBlock(block)(tokens), block.double()(tokens.double()), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_frozen_tracker_equals_the_plain_one(kind):
    weights = weights_of(kind)
    fused = ring_estimates(prepare_model(weights, CPU, "numba", torch.float32))
    assert_same_estimates(fused, ring_estimates(prepare_model(weights, CPU, "reference", torch.float32)))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_half_precision_stays_close(kind):
    if not has_fast_bfloat16(CPU):
        pytest.skip("this processor has no bfloat16")
    half, full = (
        ring_estimates(prepare_model(weights_of(kind), CPU, "numba", t)) for t in (torch.bfloat16, torch.float32)
    )
    assert_same_estimates(half, full, response=0.05, box_px=0.5)
    assert half[0].score != full[0].score
