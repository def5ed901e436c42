"""Compiling kernels with a disk cache that is never stale, and running them on threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from tactful.core.source_digest import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

INTERPRETED = bool(numba.config.DISABLE_JIT)
"""Under NUMBA_DISABLE_JIT=1 kernels run as plain Python, so that a debugger can step through them."""


def interpreted(function: Function) -> Function:
    """Silent, as machine code is, when an integer wraps round or a float is divided by zero."""
    return np.errstate(all="ignore")(function)


def compile_cached(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk."""
    if INTERPRETED:
        return interpreted(function)
    # Numba watches only the file that defines a function, so an edited callee would leave stale code.
    function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # No writable cache folder: compile in each process.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """A compiled loop."""
    return compile_cached(function)


def in_place(function: Function) -> Function:
    """A compiled loop that neither makes arrays nor returns them, and so need not count references.

    Counting them, for each array of each tuple that is passed on, can cost more than the loop itself.
    """
    return compile_cached(function, _nrt=False)


class _Inlined:
    """Kernels call a copy that has no entry from Python, which takes as long to compile as a small function does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._alone = kernel(_renamed(function, "alone"))
        self.merged = compile_cached(
            _renamed(function, "merged"), forceinline=True, no_cpython_wrapper=True, _nrt=False
        )

    def __call__(self, *arguments: Any) -> Any:
        return self._alone(*arguments)


typeof_impl.register(_Inlined)(lambda function, _: numba.typeof(function.merged))


def _renamed(function: Callable[..., Any], suffix: str) -> Callable[..., Any]:
    """A copy with its own place in the cache."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__qualname__}_{suffix}"
    return copy


def inlined(function: Function) -> Function:
    """A small compiled function that is merged into its callers. There it may neither make arrays nor return them."""
    return interpreted(function) if INTERPRETED else cast(Function, _Inlined(function))


def thread_count() -> int:
    """The cores this process may use; NUMBA_NUM_THREADS lowers it."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


def in_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`work` on each item, in order. Callers cut work by its size, never by the thread count, so results agree."""
    items = list(items)
    threads = min(thread_count(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
