"""Whether a window can open. Qt aborts the process if it cannot, and may blame the wrong library."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

PROBE = "from PySide6.QtWidgets import QApplication; QApplication([])"
QT_FILES = ("lib/libQt6Widgets.so.6", "plugins/platforms/libqxcb.so")
DEBIAN_PACKAGES = {
    "libEGL": "libegl1",
    "libGL": "libgl1",
    "libglib-2.0": "libglib2.0-0",
    "libgthread-2.0": "libglib2.0-0",
    "libxcb-render-util": "libxcb-render-util0",
}


def missing_qt_libraries() -> list[str]:
    """On Linux: the system libraries that Qt links to and the loader cannot find."""
    spec = find_spec("PySide6")
    if not (sys.platform == "linux" and spec and spec.origin and shutil.which("ldd")):
        return []
    files = [str(Path(spec.origin).parent / "Qt" / name) for name in QT_FILES]
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, check=False).stdout
    return sorted(set(re.findall(r"(\S+) => not found", listing)))


def debian_package(library: str) -> str:
    """
    >>> debian_package("libxcb-cursor.so.0"), debian_package("libX11.so.6")
    ('libxcb-cursor0', 'libx11-6')
    """
    name, _, version = library.partition(".so.")
    return DEBIAN_PACKAGES.get(name, f"{name.lower()}{'-' * name[-1].isdigit()}{version}")


def library_advice(missing: list[str]) -> str:
    packages = " ".join(sorted(set(map(debian_package, missing))))
    return f"Qt lacks the system libraries {', '.join(missing)}; on Debian or Ubuntu: sudo apt install {packages}"


def display_problem() -> str | None:
    """The cause and the remedy, or None if a window can open."""
    if not find_spec("PySide6"):
        return "Qt is not installed; pip install PySide6-Essentials."
    if sys.platform != "linux":
        return None
    if not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")):
        return "There is no display; use a desktop or ssh -X, or track without a window with evtrack track."
    probe = subprocess.run([sys.executable, "-P", "-c", PROBE], capture_output=True, check=False)
    if probe.returncode == 0:
        return None
    if missing := missing_qt_libraries():
        return library_advice(missing)
    return (
        f"Qt cannot open the display {os.environ.get('DISPLAY', '')}; check DISPLAY and QT_QPA_PLATFORM, or use "
        "evtrack track."
    )
