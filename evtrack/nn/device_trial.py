"""What `--device auto` does where a GPU works: a short trial of it against the CPU, whose outcome is remembered."""

import platform
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import msgspec
import platformdirs
import torch

from evtrack.errors import OutputError, SettingsError
from evtrack.files import write_file
from evtrack.nn.devices import CPU, Made, run_on
from evtrack.nn.scan import usual_back_end
from evtrack.nn.vim import VimBlock

TRIAL_S, MAX_TRIAL_STEPS = 0.3, 20
# Batch, tokens and width of the block that stands in for a network in training.
TRAINING_SHAPE = 16, 128, 96


class Trials(msgspec.Struct):
    format_version: int = 1
    gpu_is_faster: dict[str, bool] = {}
    """By the work, the machine and the software."""


def trials_path() -> Path:
    return platformdirs.user_cache_path("evtrack") / "devices.json"


def on_faster_device(
    subject: str, gpu: torch.device, make: Callable[[torch.device], Made], step: Callable[[Made], object]
) -> Made:
    """What `make` gives for the GPU or for the CPU, whichever `step` is faster with. A GPU that fails loses.

    `subject` names the work. `step` must wait for its result.
    """
    machine = torch.cuda.get_device_name(gpu), usual_back_end(gpu), platform.node(), torch.__version__
    key = " | ".join([subject, *machine, version("evtrack")])

    def tried(device: torch.device) -> Made:
        made = make(device)
        if device.type == "cpu" or key in _read().gpu_is_faster:
            return made
        gpu_s = _step_seconds(step, made)
        try:
            rival = make(CPU)
        except SettingsError:  # Such as half precision, which few processors have.
            return made
        _remember(key, gpu_is_faster := gpu_s < _step_seconds(step, rival))
        return made if gpu_is_faster else rival

    # A failure is not remembered, since a GPU that is full now may be free later.
    return run_on(gpu if _read().gpu_is_faster.get(key, True) else CPU, tried, may_fall_back=True)


def faster_for_training(gpu: torch.device) -> torch.device:
    """With Triton that is always the GPU. With the plain scan, a Mamba block's update decides."""
    if usual_back_end(gpu) != "reference":
        return gpu

    def update(device: torch.device) -> None:
        width = TRAINING_SHAPE[-1]
        with torch.random.fork_rng([]):
            block = VimBlock(width, 2 * width, 16).to(device)
        tokens = torch.ones(TRAINING_SHAPE, device=device, requires_grad=True)
        torch.autograd.grad(block(tokens).sum(), tokens)[0].cpu()

    return on_faster_device("training", gpu, lambda device: device, update)


def _step_seconds(step: Callable[[Made], object], made: Made) -> float:
    """The shortest of a few steps, after one that warms up."""
    step(made)
    times_s: list[float] = []
    while sum(times_s) < TRIAL_S and len(times_s) < MAX_TRIAL_STEPS:
        began_s = time.perf_counter()
        step(made)
        times_s.append(time.perf_counter() - began_s)
    return min(times_s)


def _read() -> Trials:
    try:
        return msgspec.json.decode(trials_path().read_bytes(), type=Trials)
    except (OSError, msgspec.DecodeError):
        return Trials()


def _remember(key: str, gpu_is_faster: bool) -> None:
    trials = _read()
    trials.gpu_is_faster[key] = gpu_is_faster
    # Without a cache, the trial is only repeated.
    with suppress(OSError, OutputError):
        trials_path().parent.mkdir(parents=True, exist_ok=True)
        write_file(trials_path(), msgspec.json.format(msgspec.json.encode(trials)))
