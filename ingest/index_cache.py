"""Indexes of large files, kept in the user's cache folder and never beside the data."""

import hashlib
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import platformdirs
from numpy.typing import NDArray

from evtrack.errors import OutputError
from evtrack.files import replace_atomically

Index: TypeAlias = dict[str, NDArray[Any]]

# Raise this whenever a reader's index changes its meaning; older ones are then simply built again.
INDEX_VERSION = 6
MIN_CACHED_BYTES = 2**24
SAMPLE_BYTES = 2**16


def cached_index(paths: list[Path], variant: str, build: Callable[[], Index], min_build_s: float = 0) -> Index:
    """`variant` names all else that the index depends on. A cache that cannot be read or written is only slower."""
    if not paths:
        return build()
    statuses = [(path.resolve(), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]
    key = hashlib.sha256(repr((INDEX_VERSION, statuses, variant)).encode())
    with paths[0].open("rb") as file:
        key.update(file.read(SAMPLE_BYTES))
    cache = platformdirs.user_cache_path("evtrack") / "indexes" / f"{key.hexdigest()[:32]}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), cache.open("rb") as file, np.load(file) as stored:
        return dict(stored)
    began_s = time.thread_time()
    index = build()
    if time.thread_time() - began_s < min_build_s:
        return index
    with suppress(OSError, OutputError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(cache) as output:
            np.savez(output, allow_pickle=False, **index)
    return index
