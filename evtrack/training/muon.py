"""Muon (Jordan et al., 2024): momentum whose every singular value is set to one.

Torch's own Muon takes no convolution kernels, and iterates in bfloat16 even where the processor only emulates it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from evtrack.nn.devices import has_fast_bfloat16

NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
MOMENTUM = 0.95


def orthogonalise(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, and singular values near one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    if has_fast_bfloat16(matrix.device):
        matrix = matrix.bfloat16()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's typical size, so that both take the same rate and decay."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            rate = torch.as_tensor(group["lr"])
            kept_share = 1 - rate * group["weight_decay"]
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if not (state := self.state[parameter]):
                    state["momentum"] = torch.zeros_like(parameter)
                momentum = state["momentum"]
                momentum.lerp_(parameter.grad, 1 - MOMENTUM)
                update = orthogonalise(parameter.grad.lerp(momentum, MOMENTUM).flatten(1))
                parameter.mul_(kept_share)
                parameter.addcmul_(update.reshape(parameter.shape), rate, value=-0.2 * max(update.shape) ** 0.5)
