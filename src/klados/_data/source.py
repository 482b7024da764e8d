"""Where rows are kept, and how they are cut into blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from klados._backend.place import Array, DType, Place, place_of, tiles
from klados._backend.primitives import row_major, take_rows

PROBED_ROWS = 512

#: A block's rows, and a function that gives the block. It may be called on any thread.
Fetched = tuple[slice, Callable[[], Array]]


class Source(ABC):
    place: Place
    dtype: DType
    d: int
    #: Whether the rows are one array in their place, so that reading any of them is free.
    resident = False

    @property
    @abstractmethod
    def n(self) -> int: ...

    @abstractmethod
    def fetch(self, blocks: Iterable[slice]) -> Iterator[Fetched]: ...

    @abstractmethod
    def take(self, indices: Array) -> Array: ...

    def count_up_to(self, limit: int) -> int:
        """`min(n, limit)`, which a source of unknown length can tell without a whole pass."""
        return min(self.n, limit)

    def probe(self) -> Array:
        spaced = np.linspace(0, self.n - 1, min(self.n, PROBED_ROWS), dtype=np.int64)
        return self.take(self.place.receive(spaced))

    def blocks(self, size: int) -> Iterable[slice]:
        """One pass, in blocks of at most `size` rows."""
        return even_blocks(self.n, size)

    def steps(self, steps: int, size: int) -> list[list[slice]]:
        """One pass in at most `steps` steps. Each step has every few rows from end to end."""
        n, steps = self.n, min(steps, self.n)
        return [
            [
                slice(step + at.start * steps, min(n, step + at.stop * steps), steps)
                for at in even_blocks(len(range(step, n, steps)), size)
            ]
            for step in range(steps)
        ]


def even_blocks(n: int, size: int) -> list[slice]:
    count = -(-n // size)
    if count > 1:
        count += count % 2  # An odd block at the end would leave cores idle.
    return tiles(n, -(-n // count))


class ArraySource(Source):
    resident = True

    def __init__(self, array: Array) -> None:
        self.place, self.dtype, self.d = place_of(array), array.dtype, array.shape[1]
        self._array = array

    @property
    def n(self) -> int:
        return self._array.shape[0]

    def fetch(self, blocks: Iterable[slice]) -> Iterator[Fetched]:
        return ((at, partial(self._read, at)) for at in blocks)

    def take(self, indices: Array) -> Array:
        return take_rows(self._array, indices)

    def _read(self, at: slice) -> Array:
        return self._array[at, :] if at.step is None else row_major(self._array[at, :])
