"""Numba's `njit` with a disk cache that only ever saves time: one that cannot be used is never an error."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

inner_njit = register_jitable(no_cfunc_wrapper=True, forceinline=True, _nrt=False)
"""For a function that makes no array, and that only kernels call. They inline it, and are cached with it."""


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Use it in place of `njit(cache=True, **options)`, which raises where the cache is read-only or full.

    A kernel that makes no array should pass `_nrt=False`. It then compiles much sooner, and counts no references.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(no_cfunc_wrapper=True, **options)(function)
        # Numba raises RuntimeError when it finds no folder to write to; the kernel is then compiled in every process.
        with suppress(RuntimeError):
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return decorate


class _OptionalCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._drop_index()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except (OSError, EOFError, pickle.UnpicklingError):
            # Numba writes the index before the code, so the index may now name the code of an earlier release.
            self._drop_index()

    def _drop_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()
