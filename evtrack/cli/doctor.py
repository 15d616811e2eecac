"""The doctor command."""

import platform
import sys
from importlib.metadata import version
from importlib.util import find_spec

from evtrack.cli.console import show
from evtrack.cli.display import display_problem, library_advice, missing_qt_libraries


def doctor() -> None:
    """Report what this machine can do, and how to mend what it cannot."""
    import torch

    from evtrack.ingest.live.cameras import BACK_ENDS, no_camera
    from evtrack.ingest.live.process import find_cameras
    from evtrack.ingest.live.usb import usb_fault
    from evtrack.nn.devices import choose_device
    from evtrack.nn.scan import usual_back_end

    device, missing = choose_device("auto"), missing_qt_libraries()
    scan = usual_back_end(device)
    no_gpu = "this PyTorch is a CPU build" if torch.version.cuda is None else "PyTorch finds no CUDA device"
    findings = {
        "evtrack": f"{version('evtrack')}, Python {platform.python_version()}, {platform.platform()}",
        "device": f"cuda: {torch.cuda.get_device_name()}" if device.type == "cuda" else f"cpu ({no_gpu})",
        "scan": "plain PyTorch, which is slow; pip install triton"
        if scan == "reference"
        else f"{scan} {version(scan)}",
        "PyTorch": torch.__version__,
        "drivers": ", ".join(name for name in BACK_ENDS if find_spec(name)) or "none; pip install dv-processing",
        "cameras": ", ".join(f"camera:{serial} ({model})" for serial, model in find_cameras()) or no_camera(),
        "USB": usb_fault() or ("no camera lacks permission or is in use" if sys.platform == "linux" else "not checked"),
        "Qt libraries": library_advice(missing) if missing else "none missing",
        "display": display_problem() or "a window can open",
    }
    show(f"{name:13}{finding}" for name, finding in findings.items())
