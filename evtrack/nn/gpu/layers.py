"""Stand-ins for trained layers that give the same answers in fewer or quicker launches. They are plain PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.nn.reference import ScanInputs
from evtrack.nn.scan import conv_silu, scan_pair
from evtrack.nn.vim import CONV_TAPS, BidirectionalMixer


def _linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(1, 1, bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    layer.register_parameter("bias", None if bias is None else nn.Parameter(bias, requires_grad=False))
    return layer


class PairedMixer(nn.Module):
    """Each layer between the two scans' input and the scans runs once, with both directions side by side."""

    def __init__(self, mixer: BidirectionalMixer) -> None:
        super().__init__()
        self.split_sizes, self.in_proj = mixer.split_sizes, mixer.in_proj
        self.A_log, self.A_b_log, self.D, self.D_b = mixer.A_log, mixer.A_b_log, mixer.D, mixer.D_b
        # One window that reaches both ways, of which each direction uses its half.
        self.conv1d = nn.Conv1d(1, 1, 1, device="meta")
        taps = F.pad(mixer.conv1d.weight, (0, CONV_TAPS - 1)), F.pad(mixer.conv1d_b.weight.flip(-1), (CONV_TAPS - 1, 0))
        self.conv1d.weight = nn.Parameter(torch.cat(taps), requires_grad=False)
        self.conv1d.bias = nn.Parameter(_joined_biases(mixer.conv1d, mixer.conv1d_b), requires_grad=False)
        self.x_proj = _linear(torch.block_diag(mixer.x_proj.weight, mixer.x_proj_b.weight))
        # With zeros for B and C, so that it needs no slice of its input.
        steps = (F.pad(layer.weight, (0, sum(self.split_sizes[1:]))) for layer in (mixer.dt_proj, mixer.dt_proj_b))
        self.dt_proj = _linear(torch.block_diag(*steps), _joined_biases(mixer.dt_proj, mixer.dt_proj_b))
        self.out_proj = _linear(mixer.out_proj.weight / 2)

    def forward(self, tokens: Tensor) -> Tensor:
        a, gate = self.in_proj(tokens).chunk(2, dim=-1)
        both = conv_silu(a, self.conv1d, lookback=CONV_TAPS - 1)
        projected = self.x_proj(both)
        (u, u_b), (logit, logit_b) = both.chunk(2, dim=-1), self.dt_proj(projected).chunk(2, dim=-1)
        _, B, C, _, B_b, C_b = projected.split(2 * self.split_sizes, dim=-1)
        forwards = ScanInputs(u, logit, self.A_log, B, C, self.D)
        backwards = ScanInputs(u_b, logit_b, self.A_b_log, B_b, C_b, self.D_b, reverse=True)
        return self.out_proj(torch.add(*scan_pair(forwards, backwards, gate)))


def _joined_biases(*layers: nn.Module) -> Tensor:
    return torch.cat([layer.get_parameter("bias") for layer in layers])


class PatchProduct(nn.Module):
    """A convolution whose kernel is its stride, as a matrix product. cuDNN is slow with so few input channels."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.side, self.layer = (
            convolution.stride[0],
            _linear(convolution.weight.movedim(1, -1).flatten(1), convolution.bias),
        )

    def forward(self, images: Tensor) -> Tensor:
        patches = images.unflatten(3, (-1, self.side)).unflatten(2, (-1, self.side)).permute(0, 2, 4, 3, 5, 1)
        return self.layer(patches.flatten(3).flatten(0, 2)).unflatten(0, patches.shape[:3]).movedim(-1, 1)


def stand_in(module: nn.Module) -> nn.Module | None:
    if isinstance(module, BidirectionalMixer):
        return PairedMixer(module)
    if isinstance(module, nn.Conv2d) and module.kernel_size == module.stride != (1, 1) and module.padding == (0, 0):
        return PatchProduct(module)
    return None
