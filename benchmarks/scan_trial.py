"""Times the two Triton scans on MambaEVT's shapes, to choose one. It goes once that is done."""

import sys
from functools import partial
from unittest import mock

import torch
from full_size import random_weights, step_seconds
from gpu_steps import report

from evtrack.models.loading import prepare_model
from evtrack.models.mambaevt.spec import MambaEVTSpec
from evtrack.nn.gpu import inference_scan
from evtrack.nn.gpu.scan import scan_pair_triton
from evtrack.nn.reference import ScanInputs

REPEATS = 20
SHAPES = {
    (1, 384, 768, 16, 24): [(512, 8, 600), (512, 8, 1200), (512, 4, 1200), (256, 8, 1200), (512, 8, 400)],
    (32, 96, 128, 8, 6): [(512, 8, 1), (512, 8, 800)],
    (1, 96, 128, 8, 6): [(512, 8, 600)],
    (1, 768, 1536, 256, 48): [(512, 8, 600)],
}


def main() -> None:
    graphs, device = {}, torch.device("cuda", 0)
    for shape, options in SHAPES.items():
        batch, length, channels, states, rank = shape
        u, logit, gate = torch.randn(3, batch, length, channels, device=device).bfloat16()
        projected = torch.randn(batch, length, rank + 2 * states, device=device).bfloat16()
        a_log = torch.randn(channels, states, device=device)
        _, B, C = projected.split([rank, states, states], -1)
        lane = ScanInputs(u, logit - 3, a_log, B, C, a_log[:, 0].clone())
        inputs = lane, lane._replace(reverse=True), gate
        wanted = torch.stack(scan_pair_triton(*inputs)).float()
        for option in [None, *options]:
            scan = inference_scan.infer_scan_pair if option else scan_pair_triton
            values = dict(zip(("TILE_STATES", "STEPS", "WANTED_PROGRAMS"), option or (512, 8, 600), strict=True))
            with mock.patch.multiple(inference_scan, **values):  # type: ignore[call-overload]
                error = ((torch.stack(scan(*inputs)) - wanted).abs().max() / wanted.abs().max()).item()
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                    for _ in range(REPEATS):
                        scan(*inputs)
            graphs[f"{shape} {option or 'present'} error {error:.4f}"] = graph, inputs
    with mock.patch("evtrack.nn.vim.scan_pair", inference_scan.infer_scan_pair):
        model = prepare_model(random_weights(MambaEVTSpec()), device, "triton", torch.bfloat16)

    sys.stdin.read()
    report("full-size MambaEVT with the segmented scan", partial(step_seconds, model))
    for title, (graph, _) in graphs.items():
        began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        began.record()
        graph.replay()
        ended.record()
        ended.synchronize()
        print(f"  scan {title}: {1000 * began.elapsed_time(ended) / REPEATS:.1f} µs")


if __name__ == "__main__":
    main()
