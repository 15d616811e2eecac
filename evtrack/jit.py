"""Numba's `njit` with a disk cache that only ever saves time: one that cannot be used is never an error."""

import glob
import operator
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core.caching import FunctionCache
from numba.extending import lower_builtin, register_jitable, type_callable

UNREADABLE = OSError, EOFError, pickle.UnpicklingError

inner_njit = register_jitable(no_cfunc_wrapper=True, forceinline=True, _nrt=False)
"""For a function that makes no array, and that only kernels call. They inline it, and are cached with it."""


def _choice(is_preferred: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def choose(first: Any, second: Any) -> Any:
        return second if is_preferred(second, first) else first

    @lower_builtin(choose, types.Number, types.Number)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        first, second = (context.cast(builder, *given, kind) for given in zip(values, signature.args, strict=True))
        compare = context.get_function(is_preferred, types.boolean(kind, kind))
        return builder.select(compare(builder, (second, first)), second, first)

    type_callable(choose)(lambda context: lambda first, second: context.unify_types(first, second))
    return choose


smaller, larger = _choice(operator.lt), _choice(operator.gt)
"""`min` and `max` of two numbers, for kernels. Numba compiles those two as functions, anew for each pair of types."""


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Use it in place of `njit(cache=True, **options)`, which raises where the cache is read-only or full.

    A kernel that makes no array should pass `_nrt=False`. It then compiles much sooner, and counts no references.
    Powers, complex products, `min` and `max` are slow to compile too; see `smaller` and `larger`.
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
