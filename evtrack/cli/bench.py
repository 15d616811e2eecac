"""The bench command."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from evtrack.cli.console import show
from evtrack.cli.options import Device, ModelName, Precision, Raw, Read, Scan, Start, Weights, model_choice, open_file
from evtrack.errors import SettingsError

if TYPE_CHECKING:
    from evtrack.pipeline.run import Batches
    from evtrack.tracking.protocol import Tracker

# OpenCV's slowest trackers take a tenth of a second a step.
MAX_BASELINE_SECONDS = 2
TRACK_OPTIONS = ("start", "window", "model", "weights", "device", "scan", "precision")


def bench(
    context: Context,
    source: Annotated[Path | None, Argument(help="A recording. Default: the simulated demo.")] = None,
    box: Annotated[list[str] | None, Option(metavar="X,Y,W,H", help="Repeat it for several targets.")] = None,
    start: Start = "0s",
    window: Annotated[str | None, Option(metavar="20ms|5000ev|frames")] = None,
    steps: Annotated[int, Option(min=1, help="At most this many windows.")] = 400,
    rounds: Annotated[int, Option(min=1, help="Ours and the baselines take turns this many times.")] = 3,
    nanotrack: Annotated[Path | None, Option(metavar="FOLDER", help="NanoTrack v2's two ONNX files.")] = None,
    vittrack: Annotated[Path | None, Option(metavar="FOLDER", help="VitTrack's ONNX file.")] = None,
    threads: Annotated[int, Option(min=1, max=256, help="For ours and the baselines alike.")] = 1,
    targets: Annotated[bool, Option("--targets", help="Also time ten targets, and a resting one.")] = False,
    startup: Annotated[bool, Option("--startup", help="Also time a whole evtrack track, and the very first.")] = False,
    model: ModelName = None,
    weights: Weights = None,
    raw: Raw = False,
    device: Device = "auto",
    scan: Scan = "auto",
    precision: Precision = "auto",
    read: Read = None,
) -> None:
    """Time each stage of a row, beside OpenCV's trackers."""
    import numpy as np
    from msgspec.structs import replace

    from evtrack.evaluation import speed
    from evtrack.evaluation.scaling import time_scenes
    from evtrack.evaluation.startup import TRACK, time_commands
    from evtrack.export.tables import read_tracks
    from evtrack.models.loading import load_model_for
    from evtrack.models.opencv import opencv_trackers
    from evtrack.pipeline.replay import replay
    from evtrack.pipeline.request import resolve, span_us
    from evtrack.quantities import format_windowing, parse_box, parse_span_us, parse_windowing
    from evtrack.recordings import DEMO, DEMO_TRUTH, DEMO_WINDOW
    from evtrack.settings import ByDuration, Settings

    if source and not box:
        raise SettingsError("There is no box; add --box X,Y,W,H.")
    boxes = [parse_box(one) for one in box] if box else [parse_box(read_tracks(DEMO_TRUTH)[""][0].box or "")]
    named, baselines = {str(number): one for number, one in enumerate(boxes)}, opencv_trackers(nanotrack, vittrack)
    with open_file(source or DEMO, read) as recording, speed.threads(threads):
        start_us, _ = span_us(recording, *parse_span_us(start, None))
        asked = Settings(parse_windowing(window or (None if source else DEMO_WINDOW)), model_choice(context))
        settings = resolve(recording, boxes, start_us, asked)
        loaded = load_model_for(recording, settings.model, device)

        def run(tracker: "Tracker", raw: bool) -> "Batches":
            return islice(replay(recording, named, start_us, None, replace(settings, raw=raw), tracker), steps + 2)

        timings: speed.Timings = {}
        for _ in range(rounds):
            measured = speed.time_model(loaded, run, raw)
            for name, baseline in baselines.items():
                measured[f"{name} update"] = speed.time_baseline(baseline, run, MAX_BASELINE_SECONDS)
            for stage, seconds in measured.items():
                timings.setdefault(stage, []).extend(seconds)
        if not timings[speed.WHOLE_ROW]:
            raise SettingsError("There is only one window after the start; start earlier, or shorten --window.")
        row_s = float(np.median(timings[speed.WHOLE_ROW]))
        lines = [
            speed.hardware(loaded.runner.device),
            f"{loaded.spec.name} ({loaded.runner}), {threads} thread{'s' * (threads > 1)}",
            f"{recording.path.name}: {recording.width}×{recording.height}, {format_windowing(settings.windowing)}",
            f"{'':26}{'median ms':>10}{'p99 ms':>10}{'times':>8}",
            *(
                f"{stage:26}{1000 * np.median(times):10.2f}{1000 * np.percentile(times, 99):10.2f}{len(times):8}"
                for stage, times in timings.items()
                if times
            ),
        ]
        for name in "NanoTrack", "VitTrack":
            if times := timings.get(f"{name} update"):
                lines.append(f"A whole row takes {row_s / np.median(times):.2f}× {name}'s update.")
            else:
                lines.append(f"{name} is left out; --{name.lower()} names the folder with its weights.")
        if isinstance(settings.windowing, ByDuration):
            pace = settings.windowing.stride_us / 1e6 / np.mean(timings[speed.WHOLE_ROW])
            lines.append(f"The rows come at {pace:.1f}× real time.")
        show(lines)
        if targets:
            show(_compared(time_scenes(loaded, rounds)))
    if startup:
        places = (f"--box={','.join(map(str, one))}" for one in boxes)
        given = [f"--{name}={context.params[name]}" for name in TRACK_OPTIONS if context.params[name]]
        options = [*places, *given, *(f"--read={one}" for one in read or ()), *["--raw"] * raw]
        commands, first_s = time_commands([*options, "--", str(source or DEMO)], rounds)
        show([*_compared(commands), f"The very first track takes {first_s / commands[TRACK]:.1f}× a later one."])


def _compared(seconds: dict[str, float]) -> list[str]:
    """A table of times, each also as a multiple of the first."""
    first_s = next(iter(seconds.values()))
    lines = (f"{name:26}{1000 * own_s:10.2f}{own_s / first_s:10.2f}" for name, own_s in seconds.items())
    return [f"{'':26}{'ms':>10}{'ratio':>10}", *lines]
