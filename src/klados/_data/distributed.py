"""Dask arrays as rows. Each partition is worked on where it is, and only statistics travel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Self

import dask
import dask.array as da
import numpy as np

from klados._backend.place import Array, place_of, to_host
from klados._data.progress import advance
from klados._data.rows import Lens, Ones, Rows, Scan, Where, total
from klados._data.source import ArraySource, Fetched, Source

# Every step reads every partition and waits for the scheduler, so a pass has few.
MOST_STEPS = 3
# Results that one task merges. The tree is fixed by the number of partitions, and so is each sum.
FAN_IN = 8


class DaskSource(Source):
    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            raise ValueError("X has chunks of unknown size. Call X.compute_chunk_sizes() first.")
        self.array = array.rechunk({0: tuple(rows for rows in array.chunks[0] if rows), 1: -1})
        self.place, self.dtype, self.d = place_of(array._meta), array.dtype, array.shape[1]
        self.partitions = list(self.array.to_delayed()[:, 0])
        self.bounds = list(pairwise(accumulate(self.array.chunks[0], initial=0)))

    @property
    def n(self) -> int:
        return self.array.shape[0]

    def fetch(self, blocks: Iterable[slice]) -> Iterator[Fetched]:
        return ((at, self.array[at].compute) for at in blocks)

    def take(self, indices: Array) -> Array:
        wanted, order = np.unique(to_host(indices), return_inverse=True)
        parts = []
        for partition, (start, stop) in zip(self.partitions, self.bounds, strict=True):
            low, high = np.searchsorted(wanted, [start, stop])
            if high > low:
                parts.append(partition[wanted[low:high] - start])
        return self.place.xp.concat(dask.compute(*parts))[self.place.receive(order)]


class DaskRows(Rows):
    source: DaskSource

    def fold(self, function: Callable[..., Any], *beside: Any, at_least: int = 1) -> Any:
        tasks = self.tasks(partial(_fold, function, at_least), beside)
        result = _merged(tasks)
        advance(self.n)
        self.lens.passed()
        return result

    def map(self, function: Callable[..., Array], *beside: Any, at_least: int = 1) -> Array:
        """A lazy Dask array."""
        # One made-up row shows the type and the width of the results.
        row = self.place.full((1, self.source.d), 1, self.source.dtype)
        with self.place.computing():
            like = function(self.lens(row), *Lens().arguments(row, slice(0, 1), beside)[1:])
        tasks = self.tasks(partial(_map, function, at_least), beside)
        parts = [
            da.from_delayed(task, (stop - start, *like.shape[1:]), meta=like[:0])
            for task, (start, stop) in zip(tasks, self.source.bounds, strict=True)
        ]
        return da.concatenate(parts)

    def map_and_fold(
        self, function: Callable[..., tuple[Array, Any]], *beside: Any, at_least: int = 1
    ) -> tuple[Array, Any]:
        result = self.fold(lambda *args: function(*args)[1], *beside, at_least=at_least)
        return self.map(lambda *args: function(*args)[0], *beside, at_least=at_least), result

    def kept(self, function: Callable[[Array], Array]) -> Rows:
        kept = DaskRows(DaskSource(self.map(function)[:, None].persist()))
        kept.check()
        self.lens.passed()
        return kept

    def scan(self, steps: int, *beside: Any, at_least: int = 1) -> Scan[Any]:
        return DaskScan(
            self, min(steps, MOST_STEPS, *self.source.array.chunks[0]), beside, at_least
        )

    def tasks(
        self, job: Callable[..., Any], beside: Sequence[Any], *each: Sequence[Any]
    ) -> list[Any]:
        """`job(rows, beside, *items)` for each partition, with that partition's item of `each`."""
        # One node holds the function and the arrays that it carries, for all partitions.
        shared = dask.delayed(_Shipped(job, self.lens, self.dtype, self.d), traverse=False)
        tasks = []
        for partition, (start, stop), *items in zip(
            self.source.partitions, self.source.bounds, *each, strict=True
        ):
            parts = _Beside(
                c if c is None or isinstance(c, Ones | Where) else c[start:stop] for c in beside
            )
            tasks.append(dask.delayed(_Shipped.run)(shared, partition, start, parts, *items))
        return tasks


class _Beside:
    """Keeps Dask from looking inside its items."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = list(items)


class _Shipped:
    def __init__(self, job: Callable[..., Any], lens: Lens, dtype: Any, d: int) -> None:
        self._job, self._lens, self._dtype, self._d = job, lens, dtype, d

    def run(self, partition: Array, start: int, beside: _Beside, *items: Any) -> Any:
        rows = Rows(ArraySource(partition), replace(self._lens, offset=start))
        rows.dtype, rows.d = self._dtype, self._d
        # A guard that passed on this partition has not yet seen the others.
        rows.lens = replace(rows.lens, stages=tuple(map(_own_copy, rows.lens.stages)))
        with rows.place.computing():
            return self._job(rows, beside.items, *items)


def _own_copy(stage: Any) -> Any:
    return stage if callable(stage) else copy(stage)


def _fold(function: Callable[..., Any], at_least: int, rows: Rows, beside: Sequence[Any]) -> Any:
    return rows.fold(function, *beside, at_least=at_least)


def _map(function: Callable[..., Any], at_least: int, rows: Rows, beside: Sequence[Any]) -> Any:
    return rows.map(function, *beside, at_least=at_least)


def _add(*results: Any) -> Any:
    return total(result for result in results)


def _merged(tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        groups = (tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN))
        tasks = [dask.delayed(_add)(*group) for group in groups]
    return tasks[0].compute()


class _Visited:
    """A partition's notes, and the statistics of the visit that made them."""

    def __init__(self, notes: dict[int, Any], result: Any = None) -> None:
        self.notes, self.result = notes, result


class DaskScan(Scan[Any]):
    """A step takes a slice of every partition.

    Notes stay with the workers. If one is lost, Dask replays the visits that made its notes.
    """

    rows: DaskRows

    def __init__(self, rows: DaskRows, steps: int, beside: Sequence[Any], at_least: int) -> None:
        super().__init__(rows, [[]] * steps, beside)
        self._at_least = at_least
        self._visited: Sequence[Any] = [_Visited({})] * len(rows.source.partitions)

    def fold(
        self, visit: Callable[..., tuple[Any, Any]], steps: Sequence[int] | None = None
    ) -> Any:
        count, at_least = len(self.steps), self._at_least

        def job(rows: Rows, beside: Sequence[Any], before: _Visited) -> _Visited:
            scan = rows.scan(count, *beside, at_least=at_least)
            scan.notes = dict(before.notes)
            return _Visited(scan.notes, scan.fold(visit, steps))

        self._visited = dask.persist(*self.rows.tasks(job, self._beside, self._visited))
        advance(self.rows.n * len(steps or self.steps) // count)
        return _merged([visited.result for visited in self._visited])

    def amended(self, amend: Callable[[Any], Any]) -> Self:
        def job(before: _Visited) -> _Visited:
            return _Visited({start: amend(note) for start, note in before.notes.items()})

        other = copy(self)
        other._visited = [dask.delayed(job)(visited) for visited in self._visited]
        return other
