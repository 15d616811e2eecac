"""The selective scan in plain PyTorch: the definition that every fast kernel is tested against."""

import torch
from torch import Tensor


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
