"""Blocks run side by side on the CPU, each on single-threaded BLAS.

That keeps every core busy in the steps that BLAS does not cover, such as arg-max and scatter.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from klados._backend.place import Place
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
        for limit in place.thread_limits():
            stack.enter_context(shared(limit))
        stack.callback(_claimed.reset, _claimed.set(threads))
        stack.callback(_total.reset, _total.set(threads))
        yield threads


def ordered_map(
    place: Place, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`map(function, items)`, in order, on as many threads as the place has.

    With fewer items than threads, each item shares out the spare ones in its own calls.
    """
    if len(items) == 1:
        yield function(items[0])
        return
    with own_threads(place) as threads:
        if threads == 1:
            yield from map(function, items)
            return
        depth, spare = _depth.get(), -(-threads // len(items))
        pool = _pool(_total.get(), depth)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                context = copy_context()
                context.run(_claimed.set, spare)
                context.run(_depth.set, depth + 1)
                pending.append(pool.submit(context.run, function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])
