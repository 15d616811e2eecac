"""At the very first start, a second process compiles the engine's kernels, and this one only the network's.

They meet in Numba's cache. A kernel that is not there in time is compiled where it is needed, so no result depends on
the other process.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, Popen

from evtrack.jit import awaits_caching
from evtrack.models.peaks import write_peaks


@contextmanager
def precompiling() -> Iterator[None]:
    """The other process ends with the block, or by itself after a few seconds."""
    with ExitStack() as stack:
        if os.cpu_count() != 1 and awaits_caching(write_peaks):
            command = sys.executable, "-P", "-m", "evtrack.pipeline.warm_up"
            with suppress(OSError):
                process = stack.enter_context(Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL))
                stack.callback(process.kill)
        yield
