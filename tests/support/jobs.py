"""Jobs for worker processes, which must be able to import them."""

import os
import warnings

from evtrack.errors import EvtrackWarning


def answer(number, device, progress):
    progress(0.5)
    warnings.warn(f"job {number}", EvtrackWarning, stacklevel=1)
    return number, os.getpid()


def die(device, progress):
    os._exit(9)
