"""Keep the calling program's torch settings out of our results, and give them back as they were."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_IMPORTING_PID = os.getpid()


@contextmanager
def isolated_torch(single_threaded: bool) -> Iterator[None]:
    """Run torch with the CPU as default device, and in full float32 there. A forked process always gets one thread.

    The default dtype belongs to all threads, so it is left alone: code in the block must name its dtypes.
    """
    with ExitStack() as restore:
        if torch.get_default_device().type != "cpu":
            restore.enter_context(torch.device("cpu"))
        if torch.is_autocast_enabled("cpu"):
            restore.enter_context(torch.autocast("cpu", enabled=False))
        restore.enter_context(full_float32("cpu"))
        if (threads := torch.get_num_threads()) > 1 and (single_threaded or _is_forked()):
            restore.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        yield


@contextmanager
def full_float32(device_type: str) -> Iterator[None]:
    """Switch off the shortened formats that stand in for float32. On a GPU, convolutions use TF32 by default."""
    backends: Any = torch.backends
    products, convolutions = (backends.cuda, backends.cudnn) if device_type == "cuda" else (backends.mkldnn,) * 2
    with ExitStack() as restore:
        for operation in (products.matmul, convolutions.conv):
            if (precision := operation.fp32_precision) in ("bf16", "tf32"):
                restore.callback(setattr, operation, "fp32_precision", precision)
                operation.fp32_precision = "ieee"
        yield


def _is_forked() -> bool:
    """A fork does not copy the parent's OpenMP threads, and GNU OpenMP would wait for them for ever."""
    is_worker = multiprocessing.parent_process() is not None
    return os.getpid() != _IMPORTING_PID or (is_worker and multiprocessing.get_start_method(allow_none=True) == "fork")
