import pytest
import torch

from evtrack.nn.scan_cpu import selective_scan_cpu
from evtrack.nn.scan_reference import selective_scan_reference
from evtrack.nn.token_conv import conv_silu, conv_silu_reference


def assert_same_with_gradients(fast, plain, inputs, *settings):
    """The twin runs in float64, so the tolerance is the kernel's alone."""
    results = []
    for function, dtype in ((fast, torch.float32), (plain, torch.float64)):
        leaves = [tensor.to(dtype).clone().requires_grad_() for tensor in inputs]
        output = function(*leaves, *settings)
        weights = torch.linspace(-1, 1, output.numel(), dtype=dtype).reshape(output.shape)
        results.append([output, *torch.autograd.grad(output, leaves, weights)])
    for got, wanted in zip(*results, strict=True):
        torch.testing.assert_close(got.double(), wanted, rtol=2e-4, atol=2e-5 * float(wanted.abs().max().detach()))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 37, 19, 8), (1, 96, 64, 128)])
def test_scan_equals_its_twin(shape, reverse):
    torch.manual_seed(0)
    batch, length, channels, states = shape
    u, delta = torch.randn(batch, length, channels), torch.randn(batch, length, channels).mul(2).sub(2).exp()
    B, C = torch.randn(2, batch, length, states)
    inputs = u, delta, -torch.randn(channels, states).mul(2).exp(), B, C, torch.randn(channels)
    assert_same_with_gradients(selective_scan_cpu, selective_scan_reference, inputs, reverse)


@pytest.mark.parametrize(("taps", "lookback", "length"), [(4, 3, 20), (4, 0, 20), (3, 1, 20), (4, 3, 2)])
def test_token_convolution_equals_its_twin(taps, lookback, length):
    torch.manual_seed(0)
    inputs = 5 * torch.randn(2, length, 13), torch.randn(13, 1, taps), torch.randn(13)
    assert_same_with_gradients(conv_silu, conv_silu_reference, inputs, lookback)
