"""The command's input and output files."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from klados._backend.place import Array
from klados._cli.delimited import read_delimited
from klados._data.cells import read_cells
from klados._data.frames import unused_name
from klados._data.parquet_sizes import check_sizes
from klados._data.shards import OPENERS, naming
from klados._data.spelling import Spelling
from klados._data.stream import Stream, _paths

PARQUET = (".parquet", ".pq")
TEXT = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Input:
    paths: list[Path]
    #: An Arrow table, or a stream of embeddings.
    data: Any
    #: The columns that an output repeats.
    passed: Any = None
    separator: str = ","
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_table(self) -> bool:
        return not isinstance(self.data, Stream)


def read_input(path: Path, on: str, column: str | None, encoding: str, spelling: Spelling) -> Input:
    paths = _paths(path)
    suffix = paths[0].suffix.lower()
    if not paths[0].exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if suffix in (".xlsx", ".xls", ".ods", ".json"):
        raise ValueError(f"{path} is not CSV, Parquet, .npy or .safetensors. Save it as CSV first.")
    if suffix in PARQUET:
        with naming(paths[0]):
            schema = pq.read_schema(paths[0])
            plain = [each.name for each in schema if not pa.types.is_nested(each.type)]
        tables = [_read_parquet(each, plain) for each in paths]
        with naming(path):
            passed = pa.concat_tables(tables)
        if len(plain) == len(schema) and column is None:
            return Input(paths, passed, passed)
        return Input(paths, Stream(paths, on, column=column), passed if plain else None)
    if suffix in OPENERS:
        return Input(paths, Stream(paths, on, column=column))
    if len(paths) > 1:
        raise ValueError(f"{path} matches {len(paths)} text files. Give one.")
    found = read_delimited(paths[0], encoding)
    wary = Spelling(spelling.decimal, spelling.day_first, wary=found.separator == ";")
    plain = [pc.utf8_normalize(text, "NFKC") for text in found.table.columns]  # Full-width digits.
    data = pa.table(plain, found.table.column_names)
    cells = read_cells(nw.from_native(data), wary)
    for each in cells if wary.wary else ():
        each.numbers  # noqa: B018  Raises if the decimal mark is in doubt.
    return Input(paths, data, found.table, found.separator, cells[0].spelling.decimal, found.notes)


def _read_parquet(path: Path, names: list[str]) -> Any:
    with naming(path):
        check_sizes(path, names)
        return pq.read_table(path, columns=names, page_checksum_verification=True)


def check_outputs(inputs: Sequence[Path], out: Path | None, *others: Path | None) -> None:
    """Refuse, before any work, outputs that would overwrite an input or each other."""
    if out is not None and out.suffix.lower() not in (*TEXT, *PARQUET, ".npy"):
        raise ValueError(f"--out must end in .csv, .tsv, .parquet or .npy, unlike {out}.")
    outputs = [path for path in (out, *others) if path is not None]
    for path in outputs:
        if path.exists() and any(path.samefile(each) for each in inputs):
            raise ValueError(
                f"{path} is an input, and klados never overwrites one. Choose another name."
            )
        if not path.resolve().parent.is_dir():
            raise FileNotFoundError(f"The folder of {path} does not exist.")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("Two outputs have the same path. Give each its own.")


def write_output(
    source: Input, names: Sequence[str], blocks: Iterable[Sequence[Array]], out: Path | None
) -> None:
    """Write the input's columns and the new ones, which come as a list of vectors for each block.

    With no `out`, CSV goes to the standard output.
    """
    suffix = ".csv" if out is None else out.suffix.lower()
    tables = _joined(source.passed, names, blocks)
    if out is not None and suffix in PARQUET:
        first = next(tables)
        with pq.ParquetWriter(out, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    else:
        separator = "\t" if suffix == ".tsv" else source.separator
        opened = (
            nullcontext(sys.stdout) if out is None else out.open("w", encoding="utf-8", newline="")
        )
        with opened as file:
            text = csv.writer(file, delimiter=separator, lineterminator="\n")
            for number, table in enumerate(tables):
                text.writerows([table.column_names] * (number == 0))
                for batch in table.to_batches(1 << 16):
                    columns = [column.to_pylist() for column in batch.columns[: -len(names)]]
                    for column in batch.columns[-len(names) :]:
                        columns.append(
                            [
                                cell.replace(".", source.decimal or ".")
                                for cell in column.cast(pa.string()).to_pylist()
                            ]
                        )
                    text.writerows(zip(*columns, strict=True))


def _joined(passed: Any, names: Sequence[str], blocks: Iterable[Sequence[Array]]) -> Iterator[Any]:
    start, taken = 0, [] if passed is None else passed.column_names
    for block in blocks:
        old = [] if passed is None else passed.slice(start, len(block[0])).columns
        yield pa.table([*old, *block], [*taken, *(unused_name(name, taken) for name in names)])
        start += len(block[0])


def write_npy(blocks: Iterable[Array], n: int, out: Path) -> None:
    start, array = 0, None
    for block in blocks:
        if array is None:
            array = np.lib.format.open_memmap(out, "w+", block.dtype, (n, *block.shape[1:]))
        array[start : start + len(block)] = block
        start += len(block)
