"""Keeps Python's garbage collector from going over the libraries' objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports and a model's loading. What exists by the block's end is not collected until the command ends.

    Collections would take a third of the time of importing PyTorch.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
