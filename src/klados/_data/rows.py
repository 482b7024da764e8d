"""Row sources: all that an algorithm knows of its data.

A function given to `fold`, `map` or a scan gets one block of rows, followed by the matching part of
each array in `beside` (one entry for each row, or `None`). Blocks are cut by shape alone and their
results are merged in order, so the number of threads does not change a sum.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from copy import copy
from threading import Lock
from typing import Any, Generic, Self, TypeVar

import numpy as np

from klados._backend.place import Array, DType, Place, place_of, tiles
from klados._backend.primitives import row_major, take_rows
from klados._backend.threads import ordered_map
from klados._data.progress import advance

PROBED_ROWS = 512

Result = TypeVar("Result")
Note = TypeVar("Note")


class Rows(ABC):
    """A matrix that can be read a block at a time."""

    def __init__(self, shape: tuple[int, int], dtype: DType, place: Place) -> None:
        self.n, self.d = shape
        self.dtype = dtype
        self.place = place

    @abstractmethod
    def read(self, where: slice) -> Array:
        """The rows in a slice, which may have a step."""

    @abstractmethod
    def take(self, indices: Array) -> Array:
        """The rows at `indices`, as one array."""

    def whole(self) -> Array:
        """All the rows as one array, for the few methods that passes cannot serve."""
        return self.read(slice(0, self.n))

    def mapped(self, function: Callable[[Array], Array], dtype: DType) -> Rows:
        """These rows as seen through `function`, which keeps their shape. Nothing is stored."""
        return _MappedRows(self, function, dtype)

    def probe(self) -> Array:
        """A few evenly spaced rows, for choices that affect only speed or rounding."""
        spaced = np.linspace(0, self.n - 1, min(self.n, PROBED_ROWS), dtype=np.int64)
        return self.take(self.place.receive(spaced))

    def transform(self, function: Callable[[Array], Array], at_least: int = 1) -> Array:
        """`map` in the working float type, with a result in the rows' own if they have one."""
        place, working = self.place, self.place.working(self.dtype)
        dtype = self.dtype if place.is_float(self.dtype) else working
        return self.map(
            lambda x: place.cast(function(place.cast(x, working)), dtype), at_least=at_least
        )

    def fold(self, function: Callable[..., Result], *beside: Array, at_least: int = 1) -> Result:
        """The sum of `function` over all blocks. Plain tuples are added member by member.

        `at_least` asks for blocks of that many rows, for results that are costly to merge.
        """
        blocks = self._blocks(self.n, at_least)
        return _total(self._visit(lambda at: function(self.read(at), *_cut(beside, at)), blocks))

    def map(self, function: Callable[..., Any], *beside: Array, at_least: int = 1) -> Any:
        """`function` of each block, joined along the rows: an array, or a tuple of arrays."""
        outputs: list[Array] = []
        blocks, allocating, place = self._blocks(self.n, at_least), Lock(), self.place
        if len(blocks) == 1:
            return self.fold(function, *beside, at_least=at_least)

        def fill(at: slice) -> bool:
            result = function(self.read(at), *_cut(beside, at))
            parts = result if isinstance(result, tuple) else (result,)
            with allocating:
                for part in parts[len(outputs) :]:
                    shape = (self.n, *part.shape[1:])
                    outputs.append(place.xp.empty(shape, dtype=part.dtype, device=place.device))
            for output, part in zip(outputs, parts, strict=True):
                output[at, ...] = part
            return isinstance(result, tuple)

        several = _total(self._visit(fill, blocks))
        return tuple(outputs) if several else outputs[0]

    def scan(self, steps: int, *beside: Array, at_least: int = 1) -> Scan[Any]:
        """A plan for repeated passes in `steps` steps, each drawn from across the data."""
        steps = min(steps, self.n)
        plan = [
            [
                slice(step + at.start * steps, min(self.n, step + at.stop * steps), steps)
                for at in self._blocks(len(range(step, self.n, steps)), at_least)
            ]
            for step in range(steps)
        ]
        return Scan(self, plan, beside)

    def _blocks(self, n: int, at_least: int) -> list[slice]:
        size = max(at_least, min(self.place.block_rows, self.place.block_elements // self.d), 1)
        count = -(-n // size)
        if count > 1:
            count += count % 2  # An odd block at the end would leave cores idle.
        return tiles(n, -(-n // count))

    def _visit(self, job: Callable[[slice], Result], blocks: Sequence[slice]) -> Iterator[Result]:
        with closing(ordered_map(self.place, job, blocks)) as results:  # type: ignore[type-var]
            for at, result in zip(blocks, results, strict=True):
                advance(len(range(self.n)[at]))
                yield result


class ArrayRows(Rows):
    """The rows of an array that is resident in its place."""

    def __init__(self, array: Array) -> None:
        super().__init__(array.shape, array.dtype, place_of(array))
        self._array = array

    def read(self, where: slice) -> Array:
        block = self._array[where, :]
        return block if where.step is None else row_major(block)

    def take(self, indices: Array) -> Array:
        return take_rows(self._array, indices)


class _MappedRows(Rows):
    def __init__(self, source: Rows, function: Callable[[Array], Array], dtype: DType) -> None:
        super().__init__((source.n, source.d), dtype, source.place)
        self._source, self._function = source, function

    def read(self, where: slice) -> Array:
        return self._function(self._source.read(where))

    def take(self, indices: Array) -> Array:
        return self._function(self._source.take(indices))


class Scan(Generic[Note]):
    """Passes over fixed blocks, each of which keeps a note, such as its labels, between visits.

    A visitor is called as `visit(block, *beside, note)` and returns its statistics and the block's
    next note. Notes start as `None` and are never changed in place.
    """

    def __init__(self, rows: Rows, plan: list[list[slice]], beside: Sequence[Array]) -> None:
        self.rows, self._plan, self._beside = rows, plan, beside
        self._notes: dict[int, Note] = {}

    @property
    def steps(self) -> range:
        return range(len(self._plan))

    def fold(
        self, visit: Callable[..., tuple[Result, Note]], steps: Sequence[int] | None = None
    ) -> Result:
        """The sum of the statistics of the blocks in `steps`, by default all."""

        def job(at: slice) -> Result:
            note = self._notes.get(at.start)
            result, self._notes[at.start] = visit(self.rows.read(at), *_cut(self._beside, at), note)
            return result

        blocks = [at for step in steps or self.steps for at in self._plan[step]]
        return _total(self.rows._visit(job, blocks))

    def amended(self, amend: Callable[[Note], Note]) -> Self:
        """A separate scan whose notes have been through `amend`. No row is read."""
        other = copy(self)
        other._notes = {start: amend(note) for start, note in self._notes.items()}
        return other


def _cut(beside: Sequence[Array], where: slice) -> list[Array]:
    return [None if column is None else column[where, ...] for column in beside]


def _total(results: Iterator[Any]) -> Any:
    with closing(results):  # type: ignore[type-var]
        total = next(results)
        for result in results:
            if type(total) is tuple:
                total = tuple(a + b for a, b in zip(total, result, strict=True))
            else:
                total = total + result
    return total
