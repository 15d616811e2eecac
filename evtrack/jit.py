"""Numba's `njit` with a disk cache that only ever saves time: one that cannot be used is never an error."""

import glob
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

UNREADABLE = OSError, EOFError, pickle.UnpicklingError

inner_njit = register_jitable(no_cfunc_wrapper=True, forceinline=True, _nrt=False)
"""For a function that makes no array, and that only kernels call. They inline it, and are cached with it."""


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Use it in place of `njit(cache=True, **options)`, which raises where the cache is read-only or full.

    A kernel that makes no array should pass `_nrt=False`. It then compiles much sooner, and counts no references.
    Powers and complex products are slow to compile too.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(no_cfunc_wrapper=True, **options)(function)
        # Numba raises RuntimeError when it finds no folder to write to; the kernel is then compiled in every process.
        with suppress(RuntimeError):
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return decorate


def awaits_caching(kernel: Any) -> bool:
    """Whether a `cached_njit` kernel has a cache, with nothing in it yet."""
    return isinstance(kernel._cache, _OptionalCache) and kernel._cache.is_empty


class _OptionalCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except UNREADABLE:
            self._drop_index()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            if self.is_empty:
                # Numba writes the index before the code. If it got no further, the index would name an old release's.
                for stale in Path(self.cache_path).glob(f"{glob.escape(self._impl.filename_base)}.*.nbc"):
                    stale.unlink(missing_ok=True)
            super().save_overload(signature, compiled)
        except UNREADABLE:
            self._drop_index()

    @property
    def is_empty(self) -> bool:
        """Whether it holds nothing for the present source and Numba."""
        try:
            return not self._cache_file._load_index()
        except UNREADABLE:
            return True

    def _drop_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()
