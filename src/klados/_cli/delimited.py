"""Reading the table out of a CSV file, with every cell kept as the text that it is."""

import csv
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from klados._data.frames import unused_name
from klados._data.spelling import MISSING

# Rows among which the header is looked for.
TOP = 50
SEPARATORS = "\t;|,"
_READ = (
    "FROM read_csv(?, delim=?, columns=?, auto_detect=false, header=false, quote='\"', "
    "escape='\"', null_padding=true, parallel=false)"
)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|average|mean)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Delimited:
    table: Any
    separator: str
    #: What was passed over, in words.
    notes: list[str]


def read_delimited(path: Path, encoding: str) -> Delimited:
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as database:
        copy = Path(scratch, "table.csv")
        try:
            with path.open(encoding=encoding) as text, copy.open("w", encoding="utf-8") as utf8:
                shutil.copyfileobj(text, utf8)
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or name its "
                "encoding: --encoding cp1252 for older Excel files, or --encoding utf-16."
            ) from error
        if copy.stat().st_size == 0:
            raise ValueError(f"{path} is empty.")
        with copy.open(encoding="utf-8") as lines:
            separator = _separator(lines.read(1 << 18))
            lines.seek(0)
            widest = _widest(path, csv.reader(lines, delimiter=separator, strict=True))
        try:
            columns = dict.fromkeys(map(str, range(widest)), "VARCHAR")
            cells = database.sql(_READ, params=[str(copy), separator, columns]).to_arrow_table()
        except duckdb.Error as error:
            cause = " ".join(str(error).replace(str(copy), str(path)).split("\n")[:2])
            raise ValueError(
                f"{path} is not a well-formed CSV file; check its quotes. {cause}"
            ) from error
    return Delimited(*_find_table(path, cells, separator))


def _separator(text: str) -> str:
    """The one that the most lines have equally often.

    DuckDB's own guess goes wrong on a title above semicolons and decimal commas.
    """
    lines = re.sub(r'"[^"]*"', "", text).splitlines()

    def agreeing(mark: str) -> int:
        return max(Counter(line.count(mark) for line in lines if mark in line).values(), default=0)

    return max(SEPARATORS, key=agreeing) if any(map(agreeing, SEPARATORS)) else ","


def _widest(path: Path, reader: Any) -> int:
    """The most cells in a row. This also finds an open quote, after which DuckDB drops the rest."""
    try:
        return max(map(len, reader)) or 1
    except csv.Error as error:
        raise ValueError(
            f"{path} is not well formed at or before line {reader.line_num} ({error}). "
            "Check its quotes."
        ) from error


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _holds_units(first: list[str], below: list[list[str]]) -> bool:
    """Whether `first` has words, and no number, above the columns that hold numbers."""
    columns = zip(first, *below, strict=True)
    above = [cell for cell, *rest in columns if sum(map(_is_number, rest)) > 2]
    words = [cell for cell in above if cell.lower() not in MISSING]
    if set(map(str.lower, first)) <= set(MISSING):
        return True
    return len(words) > 1 and not any(re.match(r"\W*\d", cell) for cell in words)


def _find_table(path: Path, cells: Any, separator: str) -> tuple[Any, str, list[str]]:
    """Leave out titles, empty rows and columns, repeated headers, and remarks or totals below."""
    trimmed = [pc.utf8_trim_whitespace(column.fill_null("")) for column in cells.columns]
    filled = np.stack([pc.not_equal(column, "").to_numpy() for column in trimmed], axis=1)
    counts, notes = filled.sum(axis=1), []
    if not counts.any():
        raise ValueError(f"{path} is empty.")

    def row(at: int) -> list[str]:
        return [column[at].as_py() for column in trimmed]

    rows = np.flatnonzero(counts)
    usual = np.median(counts[rows[:TOP]])
    top = next(int(at) for at in rows if counts[at] >= max(0.75 * usual, min(2, usual)))
    header, rows = row(top), rows[rows >= top]
    if any("\0" in name for name in header):
        raise ValueError(f"{path} is not plain text. If it is UTF-16, give --encoding utf-16-le.")
    if titles := np.count_nonzero(counts[:top]):
        notes.append(f"Passed over {titles} line(s) above the header.")
    if all(_is_number(name) for name in header if name) and row(top) != list(
        map(str, range(len(header)))
    ):
        header = [f"column{at}" for at in range(len(header))]
        notes.append("The first row holds only numbers, so it is taken as data, not as a header.")
    else:
        repeats = np.all(
            [pc.equal(c, name).to_numpy() for c, name in zip(trimmed, header, strict=True)], axis=0
        )
        rows = rows[~repeats[rows]]
    if len(rows) > 4 and _holds_units(row(rows[0]), list(map(row, rows[1:5]))):
        notes.append("Passed over a line of units below the header.")
        rows = rows[1:]
    while len(rows):
        first = next(filter(None, row(rows[-1])))
        if not (
            (counts[rows[-1]] == 1 and usual > 2 and not _is_number(first)) or _TOTAL.match(first)
        ):
            break
        notes.append(f"Passed over the closing line that begins {first[:40]!r}.")
        rows = rows[:-1]
    if not len(rows):
        raise ValueError(f"{path} has a header but no rows.")

    columns: dict[str, Any] = {}
    for at, name in enumerate(header):
        used = filled[rows, at]
        if not name and used.any() and not any(header[at:]):
            raise ValueError(
                f"In {path}, the row that begins {row(rows[used.argmax()])[0]!r} has more cells "
                f"than the header. Put quotes around any cell that holds {separator!r}."
            )
        if name or used.any():
            columns[unused_name(name, list(columns))] = cells.column(at).take(rows)
    return pa.table(columns), separator, notes
