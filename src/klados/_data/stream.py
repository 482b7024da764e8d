"""Data that is larger than memory."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import array_api_compat as compat

from klados._backend.naming import place_named
from klados._backend.place import Array, DType, Place, to_host
from klados._backend.threads import ordered_map
from klados._data.arrays import as_array, check_shape
from klados._data.frames import Frame
from klados._data.rows import Rows
from klados._data.shards import OPENERS, ParquetShard, naming
from klados._data.source import Source
from klados._data.streamed import SequentialSource, ShardSource

# Parquet up to this size is decoded once and kept, since decoding costs more than most passes.
DECODED_BYTES = 1 << 28


class Stream:
    """Rows that are read a block at a time, for data that does not fit in memory or on the GPU.

    Pass it as `X`. `transform` gives another stream, so steps chain with nothing stored between.
    Iterating gives the blocks, and `collect` gives them as one array.

    Parameters
    ----------
    source : path, glob, list of paths, host array, or function
        Files are .npy, .safetensors or Parquet, all of one width. A glob or a folder is read in
        natural order, so "part-2" comes before "part-10". A function must return an iterator of
        2D blocks, and the same rows each time that it is called.
    on : str, default="numpy"
        The place where the work is done and the results live. See `move`.
    column : str or list of str, optional
        The tensor in a .safetensors file, or the list column or number columns in a Parquet file.
        It is needed only where the file holds more than the rows.

    Examples
    --------
    >>> import klados, numpy as np
    >>> stream = Stream(lambda: (np.full((2, 3), float(block)) for block in range(5)))
    >>> klados.StandardScaler().fit(stream).mean_, stream.shape
    (array([2., 2., 2.]), (10, 3))
    """

    def __init__(
        self, source: Any, on: str = "numpy", *, column: str | Sequence[str] | None = None
    ) -> None:
        place = place_named(on)
        #: The column names, if the source has them.
        self.columns: tuple[Any, ...] | None = None
        if compat.is_array_api_obj(source):
            array = to_host(as_array(source))
            check_shape(array.shape)
            opened: Source = ShardSource([array], place)
        elif callable(source):
            opened = SequentialSource(lambda: self._blocks(source), place)
        else:
            opened = self._files(_paths(source), column, place)
        self._rows = Rows(opened)

    @classmethod
    def _over(cls, rows: Rows, columns: tuple[Any, ...] | None) -> Stream:
        stream = cls.__new__(cls)
        stream._rows, stream.columns = rows, columns
        return stream

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns). Over a function that has not been read to its end, this takes a pass."""
        return self._rows.n, self._rows.d

    @property
    def dtype(self) -> DType:
        return self._rows.dtype

    def __iter__(self) -> Iterator[Array]:
        rows = self._rows
        for at, block in rows.source.fetch(rows.source.blocks(rows.block_size(1024))):
            with rows.place.computing():
                result = rows.lens(block(), at)
            yield result

    def collect(self) -> Array:
        """All the rows as one array, in the stream's place."""
        with self._rows.place.computing():
            return self._rows.map(lambda x: x)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("A Stream is not loaded into memory unasked. Call its collect() for that.")

    def __repr__(self) -> str:
        return f"<Stream of {self._rows.d} columns of {self.dtype} on {self._rows.place.device}>"

    def _blocks(self, function: Callable[[], Iterable[Any]]) -> Iterator[Array]:
        first = None
        for number, block in enumerate(function()):
            columns = None
            if Frame.accepts(block):
                columns, block = (frame := Frame(block)).columns, frame.numbers()
            block = to_host(as_array(block))
            first = first or (block.shape[1:], block.dtype, columns)
            if (
                block.ndim != 2
                or not block.shape[1]
                or (block.shape[1:], block.dtype, columns) != first
            ):
                raise ValueError(
                    f"Block {number} of the stream has shape {block.shape} and type {block.dtype}. "
                    "All blocks must be 2D, with the columns and the type of the first."
                )
            self.columns = columns
            yield block.copy()  # The function may fill the same buffer again.

    def _files(self, paths: list[Path], column: Any, place: Place) -> Source:
        shards: dict[int, Any] = {}
        for number, path in enumerate(paths):
            with naming(path):
                if path.suffix.lower() not in OPENERS:
                    path.stat()
                    raise ValueError(f"a stream reads {', '.join(OPENERS)} files.")
                shard: Any = OPENERS[path.suffix.lower()](path, column)
            if shard.shape[0]:
                shards[number] = shard
        if not shards:
            raise ValueError(f"There are no rows in {paths[0]}.")
        first = min(shards)
        for number, shard in shards.items():
            if _layout(shard) != _layout(shards[first]):
                raise ValueError(
                    f"{paths[number]} has {_layout(shard)}, but {paths[first]} has "
                    f"{_layout(shards[first])}. All shards must be alike."
                )
        opened, n = list(shards.values()), sum(shard.shape[0] for shard in shards.values())
        if not isinstance(opened[0], ParquetShard):
            return ShardSource(opened, place)
        self.columns = opened[0].columns
        if n * opened[0].shape[1] * opened[0].dtype.itemsize <= DECODED_BYTES:
            return ShardSource(
                list(ordered_map(place_named("numpy"), ParquetShard.decoded, opened)), place
            )
        return SequentialSource(lambda: chain(*opened), place, n)


def _layout(shard: Any) -> str:
    if not isinstance(shard, ParquetShard):
        return f"{shard.shape[1]} columns"
    return f"Parquet columns {shard.columns or shard.shape[1]} of {shard.dtype}"


def _paths(source: Any) -> list[Path]:
    if isinstance(source, list | tuple) and source:
        return [path for each in source for path in _paths(each)]
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"A stream cannot be made of {type(source).__name__}. Give paths, an array, or a "
            "function that returns an iterator of blocks (not the iterator: it is read many times)."
        )
    path = Path(source).expanduser()
    if path.is_dir():
        found = [file for file in path.iterdir() if file.suffix.lower() in OPENERS]
    elif path.exists() or not glob.has_magic(str(path)):
        return [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))
    if not found:
        raise FileNotFoundError(f"No shards match {path}.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(24), str(file)))
