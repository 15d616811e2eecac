"""From events to box: the fast path beside the plain network, at full size with random weights, and the bundled models.

On a CPU the plain network has the reference scan. On a GPU it runs eagerly with the same Triton scan.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from common import first_ring_box, one_lap

from evtrack.boxes import Box
from evtrack.evaluation.rings import LAP_US
from evtrack.evaluation.speed import hardware, threads
from evtrack.events import CameraFrame
from evtrack.models.loading import make_model, prepare_model
from evtrack.models.mambaevt.spec import MambaEVTSpec
from evtrack.models.specs import Model, Spec
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.models.weights_files import Weights, build_network, read_weights
from evtrack.nn.devices import choose_device, half_dtype, has_fast_bfloat16
from evtrack.nn.runner import Runner
from evtrack.nn.scan import usual_back_end
from evtrack.representations.observation import Observation
from evtrack.representations.windows import Backlog, windows_by_duration
from evtrack.settings import ModelChoice

WIDTH, HEIGHT, WINDOW_US = 346, 260, 10_000


def random_weights(spec: Spec) -> Weights:
    torch.manual_seed(0)
    return Weights(build_network(spec).eval().requires_grad_(False), spec, None)


def step_seconds(model: Model, frames: Sequence[Observation] = (), boxes: Sequence[list[Box]] = ()) -> Iterator[float]:
    """Each frame's searches are centred on its `boxes`, because random weights would wander off.

    By default there is one ring, with a camera frame.
    """
    if not frames:
        camera, backlog = (
            CameraFrame(0, np.zeros((HEIGHT, WIDTH), np.uint8)),
            Backlog([one_lap(WIDTH, HEIGHT, 250_000)]),
        )
        windows = windows_by_duration(backlog, 0, WINDOW_US, lookback_windows=model.spec.lookback_windows)
        frames = [Observation(window, WIDTH, HEIGHT, camera) for window in windows]
        boxes = [[first_ring_box(WIDTH, HEIGHT)]] * len(frames)
    states: list[Any] = [model.init(frames[0], box) for box in boxes[0]]
    for frame, regions in zip(frames, boxes, strict=True):
        began_s = time.perf_counter()
        found = zip(states, model.locate([frame] * len(states), states, regions), regions, strict=True)
        states = [model.update(state, frame, best._replace(box=box)) for state, (best, *_), box in found]
        if model.runner.device.type == "cuda":
            torch.cuda.synchronize()
        yield time.perf_counter() - began_s


def compare(title: str, weights: Weights, device: torch.device, steps: int) -> None:
    scan, is_gpu = usual_back_end(device), device.type == "cuda"
    dtypes = [torch.float32, *([half_dtype(device)] if is_gpu or has_fast_bfloat16(device) else [])]
    models = [prepare_model(weights, device, scan, dtype) for dtype in dtypes]
    models.append(make_model(Runner(weights.network, device, scan if is_gpu else "reference"), weights.spec))
    turns = zip(range(steps + 1), *map(step_seconds, models), strict=False)
    seconds = np.array([times for _, *times in turns])[1:]
    for model, median_s, worst_s in zip(models, np.median(seconds, 0), np.percentile(seconds, 99, 0), strict=True):
        ratio = np.median(seconds[:, -1]) / median_s
        print(f"{title} ({model.runner}): {1000 * median_s:.2f} ms, p99 {1000 * worst_s:.2f}, {ratio:.1f}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    device, most_steps = choose_device(options.device), LAP_US // WINDOW_US - 1
    print(hardware(device))
    specs: list[Spec] = [MambaEVTSpec(), STTrackSpec()]
    for spec in specs:
        with threads(options.threads):
            compare(f"full-size {spec.name}", random_weights(spec), device, most_steps if device.type == "cuda" else 3)
        with threads(1):
            compare(f"bundled {spec.name}", read_weights(ModelChoice(spec.name)), device, most_steps)  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
