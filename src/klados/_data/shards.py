"""Opening files of rows: .npy, .safetensors and Parquet."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from klados._backend.place import Array
from klados._data.parquet_sizes import check_sizes

SAFETENSORS_TYPES = {
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
    "BOOL": "?",
    "BF16": "<u2",
}
# Cells decoded from Parquet at a time.
PARQUET_CELLS = 1 << 21
# More than NumPy allows the header of a .npy file.
NPY_HEADER_BYTES = 1 << 14


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in reading it."""
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(f"The shard {path} does not exist.") from error
    except (OSError, ValueError, EOFError, SafetensorError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # The parsers of these formats fail in no fixed set of ways.
        raise ValueError(f"Cannot read {path}: it is damaged ({error!r}).") from error


def open_npy(path: Path, column: Any) -> Array:
    """NumPy would map whatever the header claims, and some claims crash it."""
    with path.open("rb") as file:
        head, npy = io.BytesIO(file.read(NPY_HEADER_BYTES)), np.lib.format
    old = npy.read_magic(head) == (1, 0)
    shape, by_column, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
        head
    )
    _require_matrix(shape, dtype)
    claimed, held = math.prod(shape) * dtype.itemsize, path.stat().st_size - head.tell()
    if claimed != held:
        raise ValueError(f"its shape {shape} takes {claimed:,} bytes, but it has {held:,}.")
    return np.asarray(np.memmap(path, dtype, "r", head.tell(), shape, "F" if by_column else "C"))


def _require_matrix(shape: Sequence[int], dtype: Any) -> None:
    if len(shape) != 2 or dtype.kind not in "biuf" or min(shape) < 0 or (shape[0] and not shape[1]):
        raise ValueError(f"it holds {dtype} of shape {tuple(shape)}, not a matrix.")


def open_safetensors(path: Path, column: Any) -> Any:
    """The library checks the file. Its own slices can neither skip rows nor hold bfloat16."""
    with safe_open(path, "np") as file:
        names = list(file.keys())
        matrices = [name for name in names if len(file.get_slice(name).get_shape()) == 2]
    with path.open("rb") as raw:
        length = int.from_bytes(raw.read(8), "little")
        entry = json.loads(raw.read(length))[_the_one(column, matrices, names)]
    if entry["dtype"] not in SAFETENSORS_TYPES:
        raise ValueError(f"tensors of type {entry['dtype']} are not supported.")
    start, dtype = 8 + length + entry["data_offsets"][0], SAFETENSORS_TYPES[entry["dtype"]]
    _require_matrix(entry["shape"], np.dtype(dtype))
    array = np.asarray(np.memmap(path, dtype, "r", start, tuple(entry["shape"])))
    return _Bfloat16(array) if entry["dtype"] == "BF16" else array


class _Bfloat16:
    """Reads as float32, of which bfloat16 is the upper half."""

    dtype = np.dtype(np.float32)

    def __init__(self, bits: Array) -> None:
        self._bits, self.shape = bits, bits.shape

    def __getitem__(self, rows: Any) -> Array:
        return np.left_shift(self._bits[rows], 16, dtype=np.uint32).view(np.float32)


def _the_one(chosen: Any, candidates: list[str], names: list[str]) -> str:
    if chosen is None and len(candidates) == 1:
        return candidates[0]
    if chosen not in names:
        raise ValueError(f"it holds {names[:12]}. Name the one with the rows as `column`.")
    return chosen


class ParquetShard:
    """One list column of a Parquet file, or several columns of numbers."""

    def __init__(self, path: Path, column: str | Sequence[str] | None) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._path, self._pa, self._pq = path, pa, pq
        with pq.ParquetFile(path) as file:
            schema, n = file.schema_arrow, file.metadata.num_rows
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        lists = [field.name for field in schema if hasattr(field.type, "value_field")]
        self._is_list = column in lists or (column is None and bool(lists))
        if self._is_list:
            self.names = [_the_one(column, lists, schema.names)]
        else:
            wanted = [column] if isinstance(column, str) else column
            wanted = wanted or [name for name in schema.names if name not in index]
            self.names = [_the_one(name, [], schema.names) for name in wanted]
        kinds = [schema.field(name).type for name in self.names]
        kinds = [kind.value_type for kind in kinds] if self._is_list else kinds
        for name, kind in zip(self.names, kinds, strict=True):
            if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_()):
                raise ValueError(f"column {name!r} holds {kind}. Name the numbers as `column`.")
        floats = len(set(kinds)) == 1 and pa.types.is_floating(kinds[0])
        self.dtype = np.dtype(f"f{kinds[0].bit_width // 8}" if floats else "f8")
        self.columns = None if self._is_list else tuple(self.names)
        self._values, d = check_sizes(path, self.names), len(self.names)
        if self._is_list and n:
            d = len(next(self._batches(1)).column(0).flatten())
        self.shape = (n, d)
        _require_matrix(self.shape, self.dtype)

    def __iter__(self) -> Iterator[Array]:
        (n, d), row = self.shape, 0
        with naming(self._path):
            for batch in self._batches(max(1, PARQUET_CELLS // d)):
                if self._is_list:
                    lengths = batch.column(0).value_lengths().fill_null(0).to_numpy()
                    if len(odd := np.flatnonzero(lengths != d)):
                        raise ValueError(
                            f"row {row + odd[0]} has {lengths[odd[0]]} values, not {d}."
                        )
                    block = batch.column(0).flatten().to_numpy(zero_copy_only=False).reshape(-1, d)
                else:
                    block = np.stack([c.to_numpy(zero_copy_only=False) for c in batch.columns], 1)
                row += len(block)
                if row > n:
                    break
                yield block.astype(self.dtype, copy=False)
            if row != n or n * d < self._values:
                raise ValueError(f"it claims {n:,} rows, but holds another number.")

    def decoded(self) -> Array:
        whole, start = np.empty(self.shape, self.dtype), 0
        for block in self:
            whole[start : (start := start + len(block))] = block
        return whole

    def _batches(self, rows: int) -> Iterator[Any]:
        # With a buffer, a column is read in pieces instead of a whole row group at once.
        with self._pq.ParquetFile(
            self._path, buffer_size=1 << 22, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield from file.iter_batches(rows, columns=self.names)


OPENERS = {
    ".npy": open_npy,
    ".safetensors": open_safetensors,
    ".parquet": ParquetShard,
    ".pq": ParquetShard,
}
