"""Worker processes that end with their parent, however that ends."""

import multiprocessing
import os
import pkgutil
import signal
import threading


def start_worker(setup: str | None = None, *arguments: object) -> None:
    """Call first in a process that `multiprocessing` started. Ctrl-C is left to the parent, which stops its workers.

    `setup` names a function to call with `arguments`, as `module:function`. It goes by name so that the seconds its
    imports take are already covered.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, name="evtrack parent watcher", daemon=True).start()
    if setup:
        pkgutil.resolve_name(setup)(*arguments)


def start_loader_worker(index: int) -> None:
    """A DataLoader's `worker_init_fn`. Torch's own watchdog misses a parent that dies while the worker starts."""
    start_worker()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
