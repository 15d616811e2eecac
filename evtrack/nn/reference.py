"""The selective scan and its convolution in plain PyTorch: the definitions that every fast kernel is tested against."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class ScanInputs(NamedTuple):
    """One scan's inputs, as the layers round it give them. See `selective_scan_reference` for the shapes."""

    u: Tensor
    delta_logit: Tensor
    """Δ = softplus(this)."""
    a_log: Tensor
    """A = −exp(this)."""
    B: Tensor
    C: Tensor
    D: Tensor
    reverse: bool = False

    def activated(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, bool]:
        """The arguments of `selective_scan_reference`."""
        return self.u, F.softplus(self.delta_logit), -self.a_log.exp(), self.B, self.C, self.D, self.reverse


def selective_scan_reference(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, reverse: bool = False
) -> Tensor:
    """h_t = exp(Δ_t·A)·h_{t−1} + Δ_t·B_t·u_t and y_t = C_t·h_t + D·u_t, from h = 0.

    u, delta and the result: (batch, length, channels). A: (channels, states), negative. B, C: (batch, length,
    states). D: (channels,). `reverse` runs from the last token to the first.
    """
    if reverse:
        return selective_scan_reference(u.flip(1), delta.flip(1), A, B.flip(1), C.flip(1), D).flip(1)
    decay = torch.exp(delta[..., None] * A)
    drive = (delta * u)[..., None] * B[:, :, None, :]
    state = torch.zeros_like(decay[:, 0])
    outputs = []
    for t in range(u.shape[1]):
        state = decay[:, t] * state + drive[:, t]
        outputs.append((state * C[:, t, None, :]).sum(-1))
    return torch.stack(outputs, dim=1) + D * u


def conv_silu_reference(tokens: Tensor, weight: Tensor, bias: Tensor, lookback: int) -> Tensor:
    """SiLU(bias + Σ_k weight[:, 0, k]·tokens[t − lookback + k]), with zeros beyond both ends.

    tokens and the result: (batch, length, channels). weight: (channels, 1, taps). bias: (channels,).
    """
    padded = F.pad(tokens.transpose(1, 2), (lookback, weight.shape[-1] - 1 - lookback))
    return F.silu(F.conv1d(padded, weight, bias, groups=len(weight))).transpose(1, 2)
