"""Rows: all that an algorithm knows of its data, be that an array, files or a Dask array.

A function given to `fold`, `map` or a scan gets one block of rows, followed by the matching part of
each thing in `beside`: an array with an entry for each row, `Ones`, `Where` or `None`. Blocks are
cut by shape alone and their results are merged in order, so threads do not change a sum.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from klados._backend.place import Array, DType, place_of
from klados._backend.threads import ordered_map
from klados._data.guard import Guard
from klados._data.progress import advance
from klados._data.source import ArraySource, Fetched, Source

Result = TypeVar("Result")
Note = TypeVar("Note")


@dataclass(frozen=True)
class Ones:
    """A weight of 1 for every row, which takes no memory until a block needs it."""

    dtype: DType


#: An array with a weight for each row, or `Ones`.
Weights: TypeAlias = Any


@dataclass(frozen=True)
class Where:
    """Gives a block the `range` of its row numbers."""


@dataclass(frozen=True)
class Lens:
    """What happens to a block between its source and an algorithm."""

    stages: tuple[Callable[[Array], Array] | Guard, ...] = ()
    #: The number of the source's first row, if it is one part of a larger whole.
    offset: int = 0

    def __call__(self, x: Array, at: slice | None = None) -> Array:
        for stage in self.stages:
            if not isinstance(stage, Guard):
                x = stage(x)
            elif at is not None:
                stage.check(x, slice(at.start + self.offset, at.stop + self.offset, at.step))
        return x

    def arguments(self, x: Array, at: slice, beside: Sequence[Any]) -> list[Any]:
        def cut(column: Any) -> Any:
            if isinstance(column, Ones):
                return place_of(x).full(x.shape[0], 1, column.dtype)
            if isinstance(column, Where):
                return range(at.start + self.offset, at.stop + self.offset, at.step or 1)
            return None if column is None else column[at, ...]

        return [self(x, at), *map(cut, beside)]

    def passed(self) -> None:
        for stage in self.stages:
            if isinstance(stage, Guard):
                stage.passed = True


class Rows:
    """A matrix that is read a block at a time."""

    def __init__(self, source: Source, lens: Lens | None = None) -> None:
        self.source, self.lens = source, lens or Lens()
        self.place, self.dtype, self.d = source.place, source.dtype, source.d

    @staticmethod
    def of(array: Array) -> Rows:
        return Rows(ArraySource(array))

    @property
    def n(self) -> int:
        return self.source.n

    def mapped(self, function: Callable[[Array], Array], dtype: DType, d: int = 0) -> Self:
        """These rows through `function`, lazily. `d` is the new width, if that changes."""
        other = self._with(function)
        other.dtype, other.d = dtype, d or self.d
        return other

    def guarded(self, guard: Guard) -> Self:
        return self._with(guard)

    def _with(self, stage: Callable[[Array], Array] | Guard) -> Self:
        other = copy(self)
        other.lens = replace(self.lens, stages=(*self.lens.stages, stage))
        return other

    def take(self, indices: Array) -> Array:
        """The rows at `indices`, as one array. Their values are not checked."""
        return self.lens(self.source.take(indices))

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        """Up to `size` different rows, in their order and in memory."""
        if size >= self.n:
            return Rows.of(self.whole())
        return Rows.of(self.take(self.place.receive(np.sort(rng.choice(self.n, size, False)))))

    def probe(self) -> Array:
        """A few rows, for choices that affect only speed or rounding."""
        return self.lens(self.source.probe())

    def middle(self) -> Array:
        """The median of a few rows. No outlier drags it off, and it is whole if they are."""
        probe = self.probe()
        few = self.place.cast(probe[:: max(1, probe.shape[0] // 15), :], self.place.wide)
        return self.place.xp.sort(few, axis=0)[few.shape[0] // 2, :]

    def read(self, at: slice) -> Array:
        ((_, block),) = self.source.fetch([at])
        return self.lens(block(), at)

    def whole(self) -> Array:
        """All the rows as one array, for data that is small or resident."""
        return self.read(slice(0, self.n))

    def require_resident(self, job: str, why: str) -> None:
        if not self.source.resident:
            raise TypeError(
                f"{job} cannot take a stream or a Dask array, since {why}. "
                "Pass a sample that fits in memory."
            )

    def check(self) -> None:
        """Read all rows, for the sake of the guard."""
        self.fold(lambda x: 0)

    def fold(self, function: Callable[..., Result], *beside: Any, at_least: int = 1) -> Result:
        """The sum of `function` over all blocks. Plain tuples are added member by member.

        `at_least` asks for blocks of that many rows, for results that are costly to merge.
        """
        blocks = self.source.blocks(self.block_size(at_least))
        result = total(self.visit(lambda at, *args: function(*args), blocks, beside))
        self.lens.passed()
        return result

    def map(self, function: Callable[..., Array], *beside: Any, at_least: int = 1) -> Array:
        """`function` of each block, joined along the rows."""
        return self.map_and_fold(lambda *args: (function(*args), 0), *beside, at_least=at_least)[0]

    def map_and_fold(
        self, function: Callable[..., tuple[Array, Result]], *beside: Any, at_least: int = 1
    ) -> tuple[Array, Result]:
        """`map` of the first of each block's two results and `fold` of the second, in one pass."""
        place, blocks = self.place, self.source.blocks(self.block_size(at_least))
        in_place = isinstance(blocks, Sized) and len(blocks) > 1
        parts: dict[int, Array] = {}
        allocating = Lock()

        def fill(at: slice, *args: Any) -> Result:
            part, result = function(*args)
            if not in_place:
                parts[at.start] = part
                return result
            with allocating:
                if not parts:
                    shape = (self.n, *part.shape[1:])
                    parts[0] = place.xp.empty(shape, dtype=part.dtype, device=place.device)
            parts[0][at, ...] = part
            return result

        result = total(self.visit(fill, blocks, beside))
        self.lens.passed()
        joined = parts[0] if len(parts) == 1 else place.xp.concat([parts[i] for i in sorted(parts)])
        return joined, result

    def kept(self, function: Callable[[Array], Array]) -> Rows:
        """A number for each row, computed now and kept beside the data, as rows of one column."""
        return Rows.of(self.map(function)[:, None])

    def scan(self, steps: int, *beside: Any, at_least: int = 1) -> Scan[Any]:
        """A plan for repeated passes in about `steps` steps, each drawn from across the data."""
        return Scan(self, self.source.steps(steps, self.block_size(at_least)), beside)

    def block_size(self, at_least: int) -> int:
        usual = self.place.block_elements // max(self.d, self.source.d)
        return max(at_least, min(self.place.block_rows, usual), 1)

    def visit(
        self, job: Callable[..., Result], blocks: Iterable[slice], beside: Sequence[Any]
    ) -> Generator[Result, None, None]:
        """`job(at, block, *beside)` for each block, in order."""

        def run(fetched: Fetched) -> tuple[int, Result]:
            at, block = fetched[0], fetched[1]()
            return block.shape[0], job(at, *self.lens.arguments(block, at, beside))

        count = len(blocks) if isinstance(blocks, Sized) else None
        with closing(ordered_map(self.place, run, self.source.fetch(blocks), count)) as results:
            for rows, result in results:
                advance(rows)
                yield result


class Scan(Generic[Note]):
    """Passes over fixed blocks, each of which keeps a note, such as its labels, between visits.

    A visitor is called as `visit(block, *beside, note)` and returns its statistics and the block's
    next note. Notes start as `None` and are never changed in place.
    """

    def __init__(self, rows: Rows, plan: list[list[slice]], beside: Sequence[Any]) -> None:
        self.rows, self._plan, self._beside = rows, plan, beside
        self.steps = range(len(plan))
        self.notes: dict[int, Any] = {}

    def fold(
        self, visit: Callable[..., tuple[Result, Note]], steps: Sequence[int] | None = None
    ) -> Result:
        """The sum of the statistics of the blocks in `steps`, by default all."""

        def job(at: slice, *args: Any) -> Result:
            result, self.notes[at.start] = visit(*args, self.notes.get(at.start))
            return result

        blocks = [at for step in steps or self.steps for at in self._plan[step]]
        return total(self.rows.visit(job, blocks, self._beside))

    def amended(self, amend: Callable[[Note], Note]) -> Self:
        """A separate scan whose notes have been through `amend`. No row is read."""
        other = copy(self)
        other.notes = {start: amend(note) for start, note in self.notes.items()}
        return other


def total(results: Generator[Any, None, None]) -> Any:
    """The sum of `results` from left to right. Plain tuples are added member by member."""
    with closing(results):
        sum_ = next(results)
        for result in results:
            if type(sum_) is tuple:
                sum_ = tuple(a + b for a, b in zip(sum_, result, strict=True))
            else:
                sum_ = sum_ + result
    return sum_
