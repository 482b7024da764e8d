"""The thread pools of native libraries, held to one thread while blocks run side by side."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that it is found too.
from threadpoolctl import ThreadpoolController


@cache
def libraries(api: str, after: str = "numpy") -> list[Any]:
    """The "blas" or "openmp" libraries that are loaded once the package `after` is."""
    return ThreadpoolController().select(user_api=api).lib_controllers


def blas_threads() -> int:
    return min((blas.num_threads for blas in libraries("blas")), default=os.cpu_count() or 1)


@cache
def per_thread_blas() -> list[Any]:
    """The builds in which each thread has its own limit."""
    return [
        blas
        for blas in libraries("blas")
        if blas.internal_api == "mkl" or getattr(blas, "threading_layer", None) == "openmp"
    ]


def one_blas_thread() -> AbstractContextManager[None]:
    """Limit the builds whose limit is for the whole process."""
    return one_thread([blas for blas in libraries("blas") if blas not in per_thread_blas()])


@contextmanager
def one_thread(pools: Sequence[Any]) -> Iterator[None]:
    before = [pool.num_threads for pool in pools]
    try:
        for pool in pools:
            _set(pool, 1)
        yield
    finally:
        for pool, threads in zip(pools, before, strict=True):
            _set(pool, threads)


def _set(pool: Any, threads: int) -> None:
    # threadpoolctl lets only the thread that last set OpenBLAS's limit set it again. But the fit
    # that lifts the limit may be on another thread than the one that set it.
    release = getattr(pool, "clear_controlling_thread", lambda force: None)
    release(force=True)
    pool.set_num_threads(threads)
    release(force=True)
