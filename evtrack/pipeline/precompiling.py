"""At the very first start, a second process compiles the engine's kernels, and this one most of the network's.

They meet in Numba's cache. A kernel that is not there in time is compiled where it is needed, so no result depends on
the other process.
"""

import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from evtrack.jit import awaits_caching
from evtrack.models.peaks import write_peaks
from evtrack.processes import start_worker


@contextmanager
def precompiling() -> Iterator[None]:
    """The other process ends with the block, or by itself after a few seconds.

    Enter it before any thread starts or any file is opened: the process may be a fork, which has Numba loaded already.
    """
    with ExitStack() as stack:
        if os.cpu_count() != 1 and awaits_caching(write_peaks):
            process = multiprocessing.Process(target=_compile_ahead)
            with suppress(OSError):
                process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
        yield


def _compile_ahead() -> None:
    # Whatever goes wrong here is for the command itself to meet and report.
    with suppress(Exception, KeyboardInterrupt):
        start_worker()
        # The process is short-lived, and the compiler makes many objects.
        gc.disable()
        # Numba would load SciPy, if it is installed, for linear algebra that no kernel uses.
        sys.modules["scipy"] = None  # type: ignore[assignment]
        from evtrack.pipeline.warm_up import warm_up_engine, warm_up_pointwise

        warm_up_pointwise()
        warm_up_engine()
