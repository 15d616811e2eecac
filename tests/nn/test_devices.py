"""Choosing a device, with stand-ins for a GPU."""

import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from evtrack.errors import EvtrackWarning, SettingsError
from evtrack.models import loading
from evtrack.nn import device_trial, devices, scan
from evtrack.nn.devices import CPU, choose_device, half_dtype
from evtrack.nn.runner import Runner
from evtrack.settings import ModelChoice
from evtrack.training import distributed, run
from support.data import REPOSITORY

GPU = torch.device("cuda", 0)
TOO_OLD = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")
FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")


@pytest.fixture
def gpus(monkeypatch):
    """Two that pass the first probe, and whose Triton works. Only the second has bfloat16."""
    machine = SimpleNamespace(current=0, probe=mock.Mock(), triton=mock.Mock())

    @contextmanager
    def made_current(device):
        before, machine.current = machine.current, device.index
        yield
        machine.current = before

    fakes = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_name": lambda device: "stand-in",
        "device": made_current,
        "set_device": lambda device: None,
        "is_bf16_supported": lambda including_emulation: machine.current == 1,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(devices, "_tried", lambda device: device if device == CPU else (machine.probe(), device)[1])
    monkeypatch.setattr(scan, "try_triton", machine.triton)
    monkeypatch.setattr(scan, "find_spec", lambda name: True)
    scan.usual_back_end.cache_clear()
    yield machine
    scan.usual_back_end.cache_clear()


@pytest.fixture
def models(gpus, monkeypatch):
    """A model is the name of its device. A step moves a pretended clock on by that device's time."""
    bench = SimpleNamespace(step_s={"cpu": 0.002, "cuda": 0.001}, failure=None, loads=[], now_s=0)

    def load(choice, modality, device):
        bench.loads.append(device.type)
        if bench.failure and device.type == "cuda":
            raise bench.failure
        return device.type

    def step(model):
        bench.now_s += bench.step_s[model]

    monkeypatch.setattr(loading, "_load_on", load)
    monkeypatch.setattr(loading, "_trial_step", step)
    monkeypatch.setattr(device_trial, "time", SimpleNamespace(perf_counter=lambda: bench.now_s))
    return bench


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto") == CPU
    with pytest.raises(SettingsError, match="no CUDA device"):
        choose_device("cuda")


@pytest.mark.parametrize("failure", [TOO_OLD, FULL])
def test_a_gpu_that_is_too_old_or_full_is_passed_over_or_refused_in_its_own_words(gpus, failure):
    assert choose_device("auto") == GPU
    gpus.probe.side_effect = failure
    with pytest.warns(EvtrackWarning, match=f"{failure}.*going on with the CPU"):
        assert choose_device("auto") == CPU
    with pytest.raises(SettingsError, match=f"{failure}.*--device cpu"):
        choose_device("cuda:1")


def test_each_model_gets_its_faster_device_and_the_trial_is_remembered(models):
    assert loading.load_model(ModelChoice("sttrack")) == "cuda"
    models.step_s["cuda"] = 0.03
    assert loading.load_model(ModelChoice("mambaevt")) == "cpu"
    models.loads.clear()
    assert (
        [loading.load_model(ModelChoice(name)) for name in ("sttrack", "mambaevt")] == models.loads == ["cuda", "cpu"]
    )


def test_installing_a_compiler_brings_a_new_trial(gpus, models):
    gpus.triton.side_effect, models.step_s["cuda"] = RuntimeError("Failed to find C compiler"), 0.03
    with pytest.warns(EvtrackWarning, match="Failed to find C compiler"):
        assert (loading.load_model(ModelChoice()), scan.usual_back_end(GPU)) == ("cpu", "reference")
    gpus.triton.side_effect, models.step_s["cuda"] = None, 0.001
    scan.usual_back_end.cache_clear()
    assert loading.load_model(ModelChoice()) == "cuda"


def test_a_model_that_does_not_fit_runs_on_the_cpu_until_it_does(models):
    models.failure = FULL
    with pytest.warns(EvtrackWarning, match="out of memory"):
        assert loading.load_model(ModelChoice()) == "cpu"
    with pytest.raises(SettingsError, match="out of memory"):
        loading.load_model(ModelChoice(), "cuda")
    models.failure = None
    assert loading.load_model(ModelChoice()) == "cuda"


def test_a_chosen_device_or_scan_is_not_put_to_trial(models):
    models.step_s["cuda"] = 0.03
    asked = [(ModelChoice(), "cuda"), (ModelChoice(scan="mamba-ssm"), "auto"), (ModelChoice(scan="numba"), "auto")]
    assert [loading.load_model(*one) for one in asked] == models.loads == ["cuda", "cuda", "cpu"]


def test_a_damaged_memory_of_trials_is_replaced(models):
    device_trial.trials_path().parent.mkdir(parents=True)
    device_trial.trials_path().write_text("{")
    assert loading.load_model(ModelChoice()) == "cuda"
    assert list(device_trial._read().gpu_is_faster.values()) == [True]


def test_the_real_trial_steps_run(gpus, monkeypatch):
    """The processor plays both parts, and is remembered as one of them."""
    monkeypatch.setattr(device_trial, "TRIAL_S", 1e-9)
    monkeypatch.setattr(device_trial, "usual_back_end", lambda device: "reference")
    model, timed = loading.load_model(ModelChoice(), "cpu"), []
    timed.append(device_trial._step_seconds(loading._trial_step, model))
    monkeypatch.setattr(
        device_trial, "on_faster_device", lambda _, gpu, make, step: device_trial._step_seconds(step, CPU)
    )
    timed.append(device_trial.faster_for_training(GPU))
    assert min(timed) > 0


def test_training_takes_the_trials_device_and_goes_on_with_the_cpu_if_the_gpu_fills(gpus, cli, monkeypatch):
    def train(plan, processes, *_):
        used.append((processes.device.type, torch.backends.cudnn.conv.fp32_precision))
        if processes.device.type == "cuda":
            raise FULL

    used, command = [], ("train", "--out", "w.safetensors", "--precision", "float32")
    monkeypatch.setattr(run, "train", train)
    status, _, said = cli(*command)
    assert (status, used[0], used[1][0], "going on with the CPU" in said) == (0, ("cuda", "ieee"), "cpu", True)
    status, _, said = cli(*command, "--device", "cuda")
    assert (status, len(used), "out of memory" in said) == (1, 3, True)
    monkeypatch.setattr(distributed, "faster_for_training", lambda gpu: CPU)
    assert (cli(*command)[0], [device for device, _ in used[3:]]) == (0, ["cpu"])


def test_bfloat16_is_asked_of_the_chosen_gpu(gpus):
    assert [half_dtype(torch.device("cuda", index)) for index in (0, 1)] == [torch.float16, torch.bfloat16]


@pytest.mark.filterwarnings("ignore:.*CUDA")
def test_float32_on_a_gpu_is_not_tf32(gpus):
    def precision(network):
        return torch.backends.cudnn.conv.fp32_precision

    assert (Runner(None, GPU, "reference")(precision), precision(None)) == ("ieee", "tf32")


@pytest.mark.parametrize("failing", ["evtrack simulate", "evtrack eval", "pytest", "gpu_steps", "nothing"])
def test_the_gpu_script_fails_if_any_of_its_steps_does(tmp_path, failing):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\ncase "$*" in *gpu_steps*) cat;; esac\necho Python\ncase "$*" in *"{failing}"*) exit 1;; esac\n'
    )
    python.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    finished = subprocess.run([REPOSITORY / "benchmarks" / "gpu.sh"], env=environment, capture_output=True, check=False)
    assert bool(finished.returncode) == (failing != "nothing")
