import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from evtrack.nn.gpu.layers import PairedMixer
from evtrack.nn.reference import ScanInputs
from evtrack.nn.scan import conv_silu, scan_pair, scanning_with, try_triton, usual_back_end
from evtrack.nn.vim import BidirectionalMixer
from support.twins import assert_same_with_gradients

pytest.importorskip("triton", reason="Triton is published for Linux only")

# Batch, length, channels, states. The interpreter is slow, so there one sequence just passes a chunk's end.
SHAPES = [(2, 5, 3, 3), (1, 66, 2, 16), (1, 33, 1, 128), (1, 17, 1, 256)]
GPU_SHAPES = [(3, 384, 768, 16), (2, 96, 128, 8), (64, 37, 128, 8), (1, 389, 70, 128), (1, 768, 33, 256)]


def pair(back_end, reverses, gate, *tensors):
    """B and C are slices of wider tokens, and the gate too, as in the networks."""
    lanes = [
        ScanInputs(u, logit, a_log, *projected[..., 2:].chunk(2, dim=-1), D, reverse)
        for (u, logit, a_log, projected, D), reverse in zip((tensors[:5], tensors[5:]), reverses, strict=True)
    ]
    with scanning_with(back_end):
        ys = scan_pair(*lanes, gate.chunk(2, dim=-1)[1] if any(reverses) else None)
    return torch.stack(ys) + 0 * gate.sum()


def inputs_of(batch, length, channels, states):
    torch.manual_seed(0)
    tensors = [torch.randn(batch, length, 2 * channels)]
    for _ in range(2):
        u, logit = torch.randn(2, batch, length, channels)
        tensors += u, 3 * logit - 3, torch.randn(channels, states), torch.randn(batch, length, 2 + 2 * states)
        tensors.append(torch.randn(channels))
    return tensors


@pytest.mark.parametrize("shape", SHAPES + GPU_SHAPES * torch.cuda.is_available())
def test_the_scan_equals_its_twin(device, shape):
    # Both ways and gated, as in MambaEVT; one way and ungated, as in STTrack's generator.
    reverses = False, shape[3] != 128
    fast, plain = (partial(pair, back_end, reverses) for back_end in ("triton", "reference"))
    assert_same_with_gradients(fast, plain, inputs_of(*shape), device=device)


@pytest.mark.parametrize("shape", [(1, 35, 5, 16), *GPU_SHAPES * torch.cuda.is_available()])
def test_the_scan_equals_its_twin_in_the_larger_tiles_of_inference(device, shape):
    tensors = [tensor.to(device) for tensor in inputs_of(*shape)]
    got, wanted = (
        pair("triton", (False, True), *tensors),
        pair("reference", (False, True), *(t.double() for t in tensors)),
    )
    assert (got - wanted).abs().max() < 1e-4 * wanted.abs().max()


def test_the_trial_that_decides_whether_triton_is_used_runs(device):
    try_triton(device)
    assert usual_back_end(device) == ("triton" if device.type == "cuda" else "numba")


def test_the_scan_takes_half_precision(device):
    tensors = [t.to(device, torch.float16 if t.ndim == 3 else torch.float32) for t in inputs_of(1, 9, 3, 4)]
    got, wanted = (
        pair("triton", (False, True), *tensors),
        pair("reference", (False, True), *(t.float() for t in tensors)),
    )
    torch.testing.assert_close(got, wanted.half(), rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("taps", "lookback", "mirrored", "outputs"),
    [(4, 3, False, 150), (4, 0, True, 150), (3, 1, False, 150), (7, 3, False, 300)],
)
@torch.no_grad()
def test_the_convolution_equals_its_twin(device, taps, lookback, mirrored, outputs):
    torch.manual_seed(0)
    tokens, layer = torch.randn(2, 19, 300, device=device)[..., :150], torch.nn.Conv1d(150, outputs, taps, groups=150)
    with scanning_with("triton"):
        got = conv_silu(tokens, layer.to(device), lookback, mirrored)
    torch.testing.assert_close(got, conv_silu(tokens.double(), layer.double(), lookback, mirrored).float())


def test_the_kernels_compile_for_sm_80_and_sm_90():
    """In a process of its own, because the interpreter takes a kernel's place for good."""
    script, environment = Path(__file__).with_name("compile_kernels.py"), os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("sm_80") == done.stdout.count("sm_90") == 11


@torch.no_grad()
def test_the_paired_mixer_equals_the_plain_one(device):
    torch.manual_seed(0)
    mixer, tokens = BidirectionalMixer(20, 6, 3).to(device), torch.randn(2, 9, 20, device=device)
    for parameter in mixer.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    with scanning_with("triton"):
        got = PairedMixer(mixer)(tokens)
    torch.testing.assert_close(got, mixer.double()(tokens.double()).float(), rtol=1e-4, atol=1e-4)
