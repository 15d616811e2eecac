"""A sample that only a right scan gets right. A network's response to an easy target would hide a wrong one."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from evtrack.nn.reference import ScanInputs
from evtrack.nn.runner import Runner
from evtrack.nn.scan import scan_pair

# Longer than the Triton kernel's chunk, so that a state has to be carried over.
LENGTH, CHANNELS = 80, 16


def sample_scans(runner: Runner, state_counts: Iterable[int]) -> Iterator[NDArray[np.float32]]:
    for states in state_counts:
        rng = np.random.default_rng(0)
        shapes = (1, 3, LENGTH, CHANNELS), (1, 2, LENGTH, states), (1, CHANNELS, states)
        (y,) = runner(_scan, *(rng.standard_normal(shape, np.float32) for shape in shapes), runner.dtype)
        yield y.cpu().numpy()


def _scan(network: nn.Module, by_channel: Tensor, by_state: Tensor, a_log: Tensor, dtype: torch.dtype) -> tuple[Tensor]:
    (u, delta_logit, gate), (B, C) = by_channel.to(dtype).unbind(1), by_state.to(dtype).unbind(1)
    # The batch is the one sample and copies of it, so the first A serves all.
    inputs = ScanInputs(u, delta_logit, a_log[0] - 4, B, C, a_log[0, :, 0])
    return (torch.stack(scan_pair(inputs, inputs._replace(reverse=True), gate), dim=1).float(),)
