"""The doctor command."""

import math
import platform
import sys
from importlib.metadata import version
from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from evtrack.cli.console import say, show
from evtrack.cli.display import display_problem, library_advice, missing_qt_libraries
from evtrack.cli.live import check_live, report_live


def doctor(
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", help="camera[:SERIAL] or tcp://HOST:PORT: check that instead.")
    ] = None,
    duration: Annotated[str, Option(metavar="TIME", help="Of a camera's check.")] = "10s",
) -> None:
    """Report what this machine or a camera can do, and how to mend what it cannot."""
    from evtrack.ingest.live.cameras import BACK_ENDS
    from evtrack.quantities import parse_duration_us

    if source:
        check_live(source, "to look at a file, use evtrack info")
    seconds = parse_duration_us(duration) / 1e6
    drivers = [f"{name} {version(name)}" for name in BACK_ENDS if find_spec(name)]
    # First, so that a report has the versions also when the camera does not open.
    _show_findings(
        {
            "evtrack": f"{version('evtrack')}, Python {platform.python_version()}, {platform.platform()}",
            "drivers": ", ".join(drivers) or "none; pip install 'evtrack[prophesee]'",
        }
    )
    _show_findings(_camera_findings(source, seconds) if source else _machine_findings())


def _show_findings(findings: dict[str, str]) -> None:
    show(f"{name:13}{finding}" for name, finding in findings.items())


def _machine_findings() -> dict[str, str]:
    import torch

    from evtrack.ingest.live.process import find_cameras
    from evtrack.ingest.live.usb import usb_fault
    from evtrack.nn.devices import choose_device
    from evtrack.nn.scan import usual_back_end

    device, missing, listing = choose_device("auto"), missing_qt_libraries(), find_cameras()
    scan = usual_back_end(device)
    no_gpu = "this PyTorch is a CPU build" if torch.version.cuda is None else "PyTorch finds no CUDA device that works"
    cameras = [f"camera:{found.serial} ({found.model})." for found in listing.cameras]
    usb = "a camera cannot be opened" if usb_fault() else "no camera lacks permission or is in use"
    return {
        "device": f"cuda: {torch.cuda.get_device_name(device)}" if device.type == "cuda" else f"cpu ({no_gpu})",
        "scan": "plain PyTorch, which is slow; install triton and a C compiler"
        if scan == "reference"
        else f"{scan} {version(scan)}",
        "PyTorch": torch.__version__,
        "cameras": " ".join(filter(None, [*cameras, listing.advice()])),
        "USB": usb if sys.platform == "linux" else "not checked",
        "Qt libraries": library_advice(missing) if missing else "none missing",
        "display": display_problem() or "a window can open",
    }


def _camera_findings(address: str, seconds: float) -> dict[str, str]:
    from evtrack.ingest.live.source import LiveSource
    from evtrack.pipeline.camera_check import check_camera, warm_up_check

    warm_up_check()
    with LiveSource(address) as source:
        say(f"Listening to {source.info.name} for {seconds:g} s; keep the scene still to measure its noise.")
        check = check_camera(source, seconds)
    report_live(source)
    if source.fault:
        raise source.fault
    info, settings = source.info, source.camera_settings
    hottest = ", ".join(f"({x}, {y})" for x, y in check.hottest)
    hot = (
        f"{check.hot_pixels:,}, with {check.hot_share:.1%} of the events; most at {hottest}. --hot-pixels filters them"
    )
    pace = "too short to time" if math.isnan(check.clock_ratio) else f"{check.clock_ratio:.4f} s in each of the host's"
    return {
        "camera": f"{info.name} at {info.address}, {info.sensor}"
        + (f", sensitivity {settings.sensitivity:+}" if info.is_camera else ""),
        "rate": f"{check.events / check.seconds:,.0f} events a second over {check.seconds:.1f} s, at most "
        f"{check.peak_per_s:,.0f}; {check.on_share:.0%} ON",
        "noise": f"{check.noise_per_px_s:.2f} events a pixel and second",
        "hot pixels": hot if check.hot_pixels else "none",
        "drops": f"{source.dropped_events:,} events dropped, {source.gaps.count:,} gaps; the longest wait for data was "
        f"{1000 * check.longest_stall_s:.0f} ms",
        "clock": f"{pace}; {source.clock_restarts:,} restarts",
        "triggers": f"{source.received_triggers:,} external edges and pulses" if info.has_triggers else "no input",
        "frames": f"{source.received_frames / check.seconds:.1f} a second" if info.has_frames else "none",
    }
