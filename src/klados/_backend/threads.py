"""Blocks run side by side on the CPU, each on single-threaded BLAS.

That keeps every core busy in the steps that BLAS does not cover, such as arg-max and scatter.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from klados._backend.place import HostPlace, Place
from klados._backend.pools import one_blas_thread, one_thread
from klados._backend.shared import shared

Item = TypeVar("Item")
Result = TypeVar("Result")

_claimed: ContextVar[int | None] = ContextVar("claimed_threads", default=None)
# Jobs that wait for jobs of their own would deadlock in one pool, so each depth has its own.
_depth: ContextVar[int] = ContextVar("depth", default=0)
_total: ContextVar[int] = ContextVar("all_threads", default=1)


@cache
def _pool(threads: int, depth: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="klados")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def own_threads(place: Place) -> Iterator[int]:
    """Take over the threads that the user allows the place's library, and say how many.

    Hold it around a series of passes: a threaded BLAS call between them would leave its threads
    spinning on the cores that the next pass needs.
    """
    if (threads := _claimed.get()) is not None:
        yield threads
        return
    threads = place.threads()
    with ExitStack() as stack:
        if isinstance(place, HostPlace):
            stack.enter_context(shared(one_blas_thread))
            stack.enter_context(one_thread(place.own_pools()))
        stack.callback(_claimed.reset, _claimed.set(threads))
        stack.callback(_total.reset, _total.set(threads))
        yield threads


def ordered_map(
    place: Place,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    count: int | None = None,
) -> Generator[Result, None, None]:
    """`map(function, items)`, in order, on as many threads as the place has.

    With fewer items than threads, each item shares out the spare ones in its own calls. `count` is
    the number of items, if that is known and they have no length.
    """
    count = len(items) if isinstance(items, Sized) else count
    if count == 1:
        yield from map(function, items)
        return
    with own_threads(place) as threads:
        if threads == 1:
            yield from map(function, items)
            return
        depth, spare = _depth.get(), -(-threads // (count or threads))
        pool = _pool(_total.get(), depth)

        def alone(item: Item) -> Result:
            with one_thread(place.own_pools()):
                return function(item)

        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                context = copy_context()
                context.run(_claimed.set, spare)
                context.run(_depth.set, depth + 1)
                pending.append(pool.submit(context.run, alone, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """`items`, each made on another thread while the one before is in use."""
    with ThreadPoolExecutor(1, thread_name_prefix="klados-reader") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
