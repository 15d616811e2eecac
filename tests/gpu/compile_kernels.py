"""Compile each kernel, with the arguments that its launcher gives it, for GPUs that need not be present."""

from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from evtrack.models.crops import square_around
from evtrack.models.gpu_crops import draw_crops
from evtrack.models.loading import SAMPLE_BOX, sample_observation
from evtrack.nn.gpu.scan import scan_pair_triton
from evtrack.nn.gpu.token_conv import conv_silu_triton
from evtrack.nn.reference import ScanInputs
from evtrack.representations.frames import Graded


def compile_instead(kernel, *arguments, warmup, launch=JITFunction.run, **options):
    for capability in (80, 90):
        driver = mock.Mock(get_current_device=lambda device=capability: device)
        driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
        triton.runtime.driver.set_active(driver)
        compiled = launch(kernel, *arguments, warmup=True, **options)
        assert compiled.asm["cubin"]
        print(kernel.__name__, next(line for line in compiled.asm["ptx"].splitlines() if line.startswith(".target")))


with mock.patch.object(JITFunction, "run", compile_instead):
    streams, square = [sample_observation().stream(Graded())], square_around(SAMPLE_BOX, 4, 128, "binned")
    draw_crops([streams], [square], [SAMPLE_BOX], 128, True, torch.device("cpu"))
    draw_crops([2 * streams], [square], [SAMPLE_BOX], 128, False, torch.device("cpu"))
    tokens = torch.zeros(1, 384, 768, dtype=torch.bfloat16, requires_grad=True)
    conv_silu_triton(tokens, torch.zeros(1536, 1, 7), torch.zeros(1536), 3, False)
    for states, gate in ((16, tokens), (128, None), (256, None)):
        B = tokens.new_zeros(1, 384, states)
        lane = ScanInputs(tokens, tokens, torch.zeros(768, states), B, B, torch.zeros(768))
        torch.add(*scan_pair_triton(lane, lane._replace(reverse=True), gate)).sum().backward()
