"""Windowing against dv-processing's, and the scan against its plain twin."""

import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import dv_processing as dv
import torch
from common import best_seconds, one_lap, write_laps

import evtrack
from evtrack.evaluation.rings import LAP_US
from evtrack.events import Events
from evtrack.nn.cpu.scan import selective_scan_cpu
from evtrack.nn.reference import selective_scan_reference
from evtrack.representations.frames import Picture
from evtrack.representations.windows import Backlog, windows_by_duration

WINDOW_US = 10_000


def windowing(width: int, height: int, folder: Path) -> None:
    """Both sides start from the same packets, already in memory in their own form."""
    path = write_laps(folder / "lap.aedat4", one_lap(width, height, 5_000_000), 1, width, height)
    stores = list(iter(dv.io.MonoCameraRecording(str(path)).getNextEventBatch, None))
    with evtrack.open(path) as recording:
        chunks: list[Events] = list(recording.events())

    def ours() -> None:
        for window in windows_by_duration(Backlog(chunks), 0, WINDOW_US):
            Picture().render(window, width, height)

    def theirs() -> None:
        slicer, visualizer = dv.EventStreamSlicer(), dv.visualization.EventVisualizer((width, height))
        slicer.doEveryTimeInterval(timedelta(microseconds=WINDOW_US), visualizer.generateImage)
        for store in stores:
            slicer.accept(store)

    rates = [5 * LAP_US / 1e6 / seconds for seconds in best_seconds(ours, theirs, rounds=9)]
    print(f"windows and picture, {width}×{height}: {rates[0]:.0f} Mev/s, dv {rates[1]:.0f}: {rates[0] / rates[1]:.2f}×")


def scan() -> None:
    """At full size: 384 tokens, 768 channels and 16 states."""
    torch.manual_seed(0)
    u, delta, (B, C) = torch.randn(1, 384, 768), torch.randn(1, 384, 768).sub(4).exp(), torch.randn(2, 1, 384, 16)
    inputs = [
        tensor.requires_grad_() for tensor in (u, delta, -torch.arange(1.0, 17).repeat(768, 1), B, C, torch.ones(768))
    ]

    def run(function: Any, backward: bool) -> None:
        with torch.set_grad_enabled(backward):
            output = function(*inputs)
            if backward:
                torch.autograd.grad(output.sum(), inputs)

    for title, backward in (("forward", False), ("forward and backward", True)):
        fast, plain = best_seconds(*(partial(run, f, backward) for f in (selective_scan_cpu, selective_scan_reference)))
        print(f"scan {title}: {1000 * fast:.1f} ms, twin {1000 * plain:.0f} ms: {plain / fast:.0f}×")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        windowing(1280, 720, Path(scratch))
        windowing(346, 260, Path(scratch))
    scan()
