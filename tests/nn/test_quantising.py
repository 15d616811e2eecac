"""Products in 8 bits, beside plain PyTorch on values that are rounded in the same way."""

import copy
from functools import partial

import pytest
import torch
from torch import nn

from evtrack.models.loading import load_model
from evtrack.nn.cpu.gemm import MAX_WEIGHT_LEVEL, MULTIPLIES_BYTES
from evtrack.nn.cpu.replay import ReplayRunner
from evtrack.settings import ModelChoice
from support.tracks import assert_same_estimates, ring_estimates

pytestmark = pytest.mark.skipif(not MULTIPLIES_BYTES, reason="this processor does not multiply bytes")

LAYERS = {
    "linear": (partial(nn.Linear, 24, 70), (21, 24)),
    "pointwise": (partial(nn.Conv2d, 8, 64, 1), (5, 7, 8)),
    "padded": (partial(nn.Conv2d, 12, 16, 3, 1, 1), (9, 13, 12)),
    "strided": (partial(nn.Conv2d, 4, 40, 3, 2, (0, 1)), (9, 13, 4)),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def applied(layer, values):
    return (layer(values.movedim(-1, 1) if isinstance(layer, nn.Conv2d) else values),)


def in_bytes(layer, work, values):
    return ReplayRunner(layer.requires_grad_(False), torch.device("cpu"), "numba", in_bytes=True)(work, values)


def with_rounded_weights(layer):
    twin = copy.deepcopy(layer).requires_grad_(False)
    for weights in twin.weight:
        step = weights.abs().max() / MAX_WEIGHT_LEVEL
        weights.copy_((weights / step).round() * step)
    return twin


@pytest.mark.parametrize("lowest", [0, -127])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_multiplies_the_nearest_levels(name, lowest):
    make, shape = LAYERS[name]
    layer, highest = make(), 127 if lowest else 255
    levels = torch.randint(lowest + 1, highest, (3, *shape)).float()
    blurred = levels + torch.empty_like(levels).uniform_(-0.45, 0.45)
    levels.flatten(1)[:, 0] = blurred.flatten(1)[:, 0] = highest
    # Each item has its own step.
    steps = torch.tensor([0.01, 0.0003, 0]).view(3, *[1] * len(shape))
    wanted = applied(with_rounded_weights(layer), steps * levels)
    torch.testing.assert_close(in_bytes(layer, applied, steps * blurred), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("is_read_again", [False, True])
def test_a_pictures_own_bytes_are_taken_unless_its_floats_are_needed(is_read_again):
    def work(layer, picture):
        floats = picture.permute(0, 3, 1, 2).float().div_(255)
        return (layer(floats), floats + 1) if is_read_again else (layer(floats),)

    # Rounded anew, a dim picture would get other levels. One that reaches white gets the same.
    picture = torch.randint(0, 256 if is_read_again else 100, (2, 16, 24, 4), dtype=torch.uint8)
    layer = nn.Conv2d(4, 32, 3, 2, 1)
    torch.testing.assert_close(in_bytes(layer, work, picture), work(with_rounded_weights(layer), picture))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_products_do_not_saturate(sign):
    layer = nn.Linear(8, 64, bias=False)
    nn.init.constant_(layer.weight, sign)
    torch.testing.assert_close(in_bytes(layer, applied, torch.ones(1, 8))[0], torch.full((1, 64), 8.0 * sign))


def test_a_nan_is_not_rounded_away():
    assert in_bytes(nn.Linear(4, 64), applied, torch.tensor([[1, torch.nan, 2, 3]]))[0].isnan().all()


@pytest.mark.parametrize("name", ["mambaevt", "sttrack"])
def test_the_bundled_models_stay_close_to_float32(name):
    quick, exact = (ring_estimates(load_model(ModelChoice(name, precision=one), "cpu")) for one in ("auto", "float32"))
    assert_same_estimates(quick, exact, response=0.08, box_px=0.5)
    assert quick[0].score != exact[0].score
