"""Passes that are replayed through the CPU's kernels, beside the same passes in plain PyTorch."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from evtrack.models.loading import load_model
from evtrack.nn.cpu import lowering
from evtrack.nn.cpu.replay import ReplayRunner
from evtrack.nn.runner import Runner
from evtrack.nn.scan import conv_silu
from evtrack.settings import ModelChoice
from support.tracks import ring_estimates

CPU = torch.device("cpu")


@pytest.fixture
def left_to_torch(monkeypatch):
    """The names of the operations that replays have called."""
    names, through_torch = set(), lowering._through_torch
    noting = mock.Mock(side_effect=lambda *step: names.add(step[0].__name__) or through_torch(*step))
    monkeypatch.setattr(lowering, "_through_torch", noting)
    return names


def assert_replay_equals_torch(layer, compute, *shapes, scale=1):
    """On new values, so that nothing from the recording can pass for an answer."""
    torch.manual_seed(0)
    layer = (layer or nn.Identity()).eval().requires_grad_(False)
    for tensor in layer.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.3 * torch.rand_like(tensor)
    replay, plain = ReplayRunner(layer, CPU, "numba"), Runner(layer, CPU, "reference")

    def work(layer, *inputs):
        return (compute(layer, *inputs),)

    for batch in (1, 3):
        inputs = [scale * torch.randn(batch, *shape) for shape in shapes]
        torch.testing.assert_close(replay(work, *inputs), plain(work, *inputs), rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("outputs", [1, 16, 22, 48, 64, 100])
@pytest.mark.parametrize(
    ("side", "stride", "padding"), [(1, 1, 0), (3, 1, 1), (3, 2, 1), (4, 4, 0), ((1, 3), 2, (0, 2))]
)
@pytest.mark.parametrize("activation", [nn.Identity(), nn.ReLU(inplace=True)])
def test_convolution(outputs, side, stride, padding, activation, left_to_torch):
    layer = nn.Sequential(nn.Conv2d(5, outputs, side, stride, padding), activation)
    assert_replay_equals_torch(layer, lambda layer, pixels: layer(pixels.movedim(-1, 1)), (9, 13, 5))
    assert not left_to_torch


def relu_of_a_part(layer, x):
    y = layer(x)
    F.relu(y[:, 1:], inplace=True)
    return y


def attention(_, x):
    return F.scaled_dot_product_attention(*x.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4))


def without_the_least(_, x):
    values, indices = x[:, 0, :90].topk(7, largest=False)
    withheld = x.new_zeros(len(x), 96, dtype=torch.bool).scatter_(1, indices + 6, True)
    return torch.cat([(~withheld).to(x.dtype), values], dim=1)


def maps(layer, x):
    return layer(x.unflatten(1, (3, 7)).movedim(-1, 1))


LOWERED = {
    "linear of a slice": (nn.Linear(7, 19), lambda layer, x: layer(x[:, 2:, 3:10])),
    "linear of columns": (nn.Linear(21, 5, bias=False), lambda layer, x: layer(x.mT)),
    "ReLU of a part": (nn.Linear(96, 19), relu_of_a_part),
    "a product with a constant": (nn.Linear(5, 96), lambda layer, x: x[:, None] @ layer.weight[None, None]),
    "a product of two inputs": (None, lambda _, x: x @ x[:, :17].mT),
    "attention": (None, attention),
    "attention with odd widths": (None, lambda _, x: attention(_, x[..., :30])),
    "transposed convolution": (nn.ConvTranspose2d(96, 5, 2, 2), maps),
    "batch norm": (nn.Sequential(nn.BatchNorm2d(96), nn.ReLU()), maps),
    "layer norm": (nn.LayerNorm(96), lambda layer, x: layer(x + 3)),
    "RMS norm": (nn.RMSNorm(21, 1e-5), lambda layer, x: layer(x.mT)),
    "unit length": (None, lambda _, x: F.normalize(x.masked_fill(torch.arange(21)[:, None] < 2, 0), dim=-1)),
    "token convolution": (nn.Conv1d(96, 96, 3, groups=96), lambda layer, x: conv_silu(x, layer, 1)),
    "mean": (None, lambda _, x: x.mean((1, 2))[:, None, None] + x.mean(-1, keepdim=True)),
    "arithmetic": (None, lambda _, x: torch.addcmul(x / 3, x - 1, 2 * x).clamp(-1, 2)),
    "mask": (None, without_the_least),
    "doubled": (None, lambda _, x: F.interpolate(maps(lambda x: x, x), scale_factor=2)),
    "copies": (None, lambda _, x: torch.stack([x.flip(1, 2), torch.zeros_like(x)], dim=-1).mT.flatten(1)),
}
UNUSUAL = {
    "grouped": (nn.Conv2d(96, 6, 3, groups=2), maps),
    "dilated": (nn.Conv2d(96, 6, 3, padding=2, dilation=2), maps),
    "same size": (nn.Conv2d(96, 6, 3, padding="same"), maps),
    "overlapping": (nn.ConvTranspose2d(96, 5, 3, 2), maps),
    "bilinear": (None, lambda _, x: F.interpolate(x[:, None], scale_factor=2, mode="bilinear")),
    "tanh": (nn.GELU("tanh"), lambda layer, x: layer(x)),
    "weighted sum": (None, lambda _, x: torch.add(x, x * x, alpha=2)),
    "across tokens": (None, lambda _, x: x.softmax(1) + F.normalize(x, dim=1)),
    "two results": (None, lambda _, x: torch.mul(*x.topk(3))),
    "assignment": (None, lambda _, x: [y := x * 2, y.__setitem__((..., 0), x[..., 1])][0]),
}


@pytest.mark.parametrize("name", LOWERED | UNUSUAL)
def test_an_operation_gives_torchs_answer_whoever_computes_it(name, left_to_torch):
    assert_replay_equals_torch(*(LOWERED | UNUSUAL)[name], (21, 96))
    assert bool(left_to_torch) == (name in UNUSUAL)


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("function", [F.gelu, F.silu, F.softplus, torch.sigmoid, lambda x: (x - 500).softmax(-1)])
def test_activations(function, scale, left_to_torch):
    assert_replay_equals_torch(None, lambda _, x: function(x), (50, 37), scale=scale)
    assert not left_to_torch


def test_a_nan_is_not_hidden_by_the_relu():
    runner = ReplayRunner(nn.Linear(2, 3).requires_grad_(False), CPU, "numba")
    assert runner(lambda layer, x: (F.relu(layer(x), inplace=True),), torch.full((1, 2), torch.nan))[0].isnan().all()


@pytest.mark.parametrize("compute", [lambda x: x * x.sum().item(), lambda x: torch.ones(1, 2).add_(x)])
def test_a_pass_that_a_replay_would_get_wrong_is_refused(compute):
    with pytest.raises(TypeError, match="cannot be replayed"):
        ReplayRunner(nn.Identity(), CPU, "numba")(lambda _, x: (compute(x),), torch.ones(1, 2))


@pytest.mark.parametrize("name", ["mambaevt", "sttrack"])
def test_the_bundled_models_leave_nothing_to_torch_and_threads_may_share_them(name, left_to_torch):
    model = load_model(ModelChoice(name), "cpu")
    wanted = [estimate.box for estimate in ring_estimates(model)]
    assert not left_to_torch
    with ThreadPoolExecutor(3) as pool:
        for estimates in pool.map(ring_estimates, [model] * 3):
            assert [estimate.box for estimate in estimates] == wanted
