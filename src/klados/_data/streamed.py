"""Sources that stay on the host or on disk, and bring one block at a time to their place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from threading import Lock
from typing import Any

import numpy as np

from klados._backend.place import Array, HostPlace, Place, tiles, to_host
from klados._backend.threads import read_ahead
from klados._data.source import PROBED_ROWS, ArraySource, Fetched, Source, even_blocks

# The most elements in a block, however many an algorithm asks for. A few blocks are held at once.
MOST_ELEMENTS = 1 << 25
# Files up to this size stay in the page cache, where a step can afford to take every few rows.
CACHED_BYTES = 1 << 30


def _disk_steps(source: Source, itemsize: int, steps: int, size: int) -> list[list[slice]]:
    """Steps that take every few blocks, where taking every few rows would read each page often."""
    if source.n * source.d * itemsize <= CACHED_BYTES:
        return Source.steps(source, steps, size)
    blocks = even_blocks(source.n, size)
    return [blocks[step::steps] for step in range(min(steps, len(blocks)))]


class MappedSource(ArraySource):
    """A plain memory map: an array in all but the order of a scan."""

    def steps(self, steps: int, size: int) -> list[list[slice]]:
        return _disk_steps(self, self.dtype.itemsize, steps, size)


class _Streamed(Source):
    def _describe(self, example: Array, place: Place) -> None:
        self.place, self.d, self._stored = place, example.shape[1], example.dtype
        self.dtype = place.receive(example[:0]).dtype

    def _limited(self, size: int) -> int:
        return max(1, min(size, MOST_ELEMENTS // self.d))

    def _delivered(self, blocks: Iterator[tuple[slice, Array]]) -> Iterator[Fetched]:
        """Host blocks, each read and staged on another thread while the last is worked on."""
        for at, staged in read_ahead((at, self.place.stage(block)) for at, block in blocks):
            yield at, partial(self.place.unstage, staged)


class ShardSource(_Streamed):
    """Host arrays or memory maps, end to end. Any rows can be read."""

    def __init__(self, shards: Sequence[Any], place: Place) -> None:
        self._shards = shards
        self._starts = np.cumsum([0, *(shard.shape[0] for shard in shards)])
        self._describe(np.concatenate([shard[:0] for shard in shards]), place)

    @property
    def n(self) -> int:
        return int(self._starts[-1])

    def blocks(self, size: int) -> Iterable[slice]:
        return super().blocks(self._limited(size))

    def steps(self, steps: int, size: int) -> list[list[slice]]:
        return _disk_steps(self, self._stored.itemsize, steps, self._limited(size))

    def fetch(self, blocks: Iterable[slice]) -> Iterator[Fetched]:
        if isinstance(self.place, HostPlace):  # The kernel reads ahead in a memory map by itself.
            return (
                (at, partial(lambda at: self.place.receive(self._read(at)), at)) for at in blocks
            )
        return self._delivered((at, self._read(at)) for at in blocks)

    def take(self, indices: Array) -> Array:
        wanted = to_host(indices)
        order, rows = np.argsort(wanted, stable=True), np.empty((len(wanted), self.d), self._stored)
        parts = np.split(order, np.searchsorted(wanted[order], self._starts[1:-1]))
        for shard, start, part in zip(self._shards, self._starts, parts, strict=False):
            rows[part] = shard[wanted[part] - start]
        return self.place.receive(rows)

    def _read(self, at: slice) -> Array:
        step, parts = at.step or 1, []
        first, last = np.searchsorted(self._starts, [at.start, at.stop - 1], side="right") - 1
        for shard, start in zip(self._shards[first : last + 1], self._starts[first:], strict=False):
            low = at.start - start if at.start >= start else (at.start - start) % step
            parts.append(shard[low : at.stop - start : step])
        block = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return np.asarray(block, self._stored)


class SequentialSource(_Streamed):
    """Rows that can only be read from the start, though as often as need be."""

    def __init__(
        self, open_: Callable[[], Iterable[Array]], place: Place, n: int | None = None
    ) -> None:
        """`open_` gives host matrices of one width. `n` is their total length, if that is known."""
        self._open, self._n, self._lock = open_, n, Lock()
        self._rewind()
        self._head = self._advance(PROBED_ROWS, peek=True)
        self._describe(self._head, place)

    @property
    def n(self) -> int:
        if self._n is None:
            for _ in self._read(self.blocks(MOST_ELEMENTS)):
                pass
        assert self._n is not None
        return self._n

    def count_up_to(self, limit: int) -> int:
        if self._n is None and limit > len(self._head):
            with self._lock:
                self._seek(0)
                self._head = self._advance(limit, peek=True)
        return min(len(self._head) if self._n is None else self._n, limit)

    def probe(self) -> Array:
        return self.place.receive(self._head[:PROBED_ROWS])

    def blocks(self, size: int) -> Iterable[slice]:
        size = self._limited(size)
        return (slice(start, start + size) for start in count(0, size))

    def steps(self, steps: int, size: int) -> list[list[slice]]:
        runs = tiles(self.n, -(-self.n // steps))
        return [
            [
                slice(run.start + at.start, run.start + at.stop)
                for at in even_blocks(run.stop - run.start, self._limited(size))
            ]
            for run in runs
        ]

    def fetch(self, blocks: Iterable[slice]) -> Iterator[Fetched]:
        return self._delivered(self._read(blocks))

    def take(self, indices: Array) -> Array:
        wanted = to_host(indices)
        order, rows = np.argsort(wanted, stable=True), np.empty((len(wanted), self.d), self._stored)
        ascending = wanted[order]
        for at, block in self._read(self.blocks(self.place.block_elements // self.d)):
            low, high = np.searchsorted(ascending, [at.start, at.stop])
            rows[order[low:high]] = block[ascending[low:high] - at.start]
            if high == len(wanted):
                break
        return self.place.receive(rows)

    def _read(self, blocks: Iterable[slice]) -> Iterator[tuple[slice, Array]]:
        for at in blocks:
            with self._lock:
                self._seek(at.start)
                block = self._advance(at.stop - at.start)
            if len(block):
                yield slice(at.start, at.start + len(block)), block
            if len(block) < at.stop - at.start:
                return

    def _rewind(self) -> None:
        self._batches, self._position = iter(self._open()), 0
        self._held: list[Array] = []

    def _seek(self, row: int) -> None:
        if row < self._position:
            self._rewind()
        while self._position < row and len(self._advance(min(row - self._position, 1 << 14))):
            pass

    def _advance(self, rows: int, *, peek: bool = False) -> Array:
        """The next `rows` rows, or as many as are left."""
        held = sum(map(len, self._held))
        while held < rows and (batch := next(self._batches, None)) is not None:
            self._held.append(batch)
            held += len(batch)
        if held < rows:
            self._ended_at(self._position + held)
        joined = (
            self._held[0]
            if len(self._held) == 1
            else np.concatenate(self._held or [self._head[:0]])
        )
        self._held = [joined if peek else joined[rows:]]
        self._position += 0 if peek else min(rows, held)
        if self._n is not None and self._position > self._n:
            self._ended_at(self._position)
        return joined[:rows]

    def _ended_at(self, n: int) -> None:
        if self._n not in (None, n):
            raise ValueError(
                f"The stream had {self._n:,} rows on one pass and another number on the next. Each "
                "call must start the same rows again; for data seen only once, use partial_fit."
            )
        if n == 0:
            raise ValueError("The stream has no rows.")
        self._n = n
