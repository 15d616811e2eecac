import pytest
import torch

from evtrack.nn.cpu.scan import selective_scan_cpu
from evtrack.nn.cpu.token_conv import conv_silu_cpu
from evtrack.nn.reference import conv_silu_reference, selective_scan_reference
from support.twins import assert_same_with_gradients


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
    assert_same_with_gradients(conv_silu_cpu, conv_silu_reference, inputs, lookback)
