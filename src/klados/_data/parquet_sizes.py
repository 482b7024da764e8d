"""Holding the sizes that a Parquet file claims against its pages, which Arrow takes on trust.

The footer is read here too, since Arrow aborts the process when asked about a damaged column.
"""

from collections.abc import Collection
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from klados._data.thrift import read_struct

# A page up to this size is harmless, so it may exceed a total that its writer got wrong.
SMALL_PAGE = 1 << 24
# The numbers of the fields of the footer and of a row group; of a column chunk and its record;
# and of a page header, which has a record with a count for its kind of page.
ROWS, GROUPS, CHUNKS = 3, 4, 1
RECORD, PATH, VALUES, DECODED_TOTAL, STORED_TOTAL, DATA_AT, DICTIONARY_AT = 3, 3, 5, 6, 7, 9, 11
DECODED, STORED, DATA, DICTIONARY, DATA_V2, COUNT = 2, 3, 5, 7, 8, 1


def check_sizes(path: Path, names: Collection[str]) -> int:
    """How many values these columns hold. It is a `ValueError` if the footer and pages differ."""
    wanted, values = {name.encode() for name in names}, 0
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        footer, _ = read_struct(data, len(data) - 8 - int.from_bytes(data[-8:-4], "little"))
        if (rows := sum(group[ROWS] for group in footer[GROUPS])) != footer[ROWS]:
            raise ValueError(f"it claims {footer[ROWS]:,} rows, but its groups have {rows:,}.")
        for group in footer[GROUPS]:
            for column in (chunk[RECORD] for chunk in group[CHUNKS]):
                if not 0 <= group[ROWS] <= column[VALUES]:
                    raise ValueError(f"a group claims {group[ROWS]:,} rows, unlike its columns.")
                if group[ROWS] and column[PATH][0] in wanted:
                    _check_pages(data, column)
                    values += column[VALUES]
    return values


def _check_pages(data: mmap, column: dict[int, Any]) -> None:
    at, values = column[DATA_AT], 0
    if 0 < column.get(DICTIONARY_AT, 0) < at:
        at = column[DICTIONARY_AT]
    if at < 0 or not 0 <= column[STORED_TOTAL] <= len(data) - at:
        raise ValueError("a column claims bytes beyond the end of the file.")
    largest, end = max(SMALL_PAGE, column[DECODED_TOTAL]), at + column[STORED_TOTAL]
    while values < column[VALUES] and at < end:
        page, at = read_struct(data, at)
        if not (0 <= page[STORED] <= len(data) - at and 0 <= page[DECODED] <= largest):
            raise ValueError("a page claims more bytes than its column has.")
        if DICTIONARY in page and page[DICTIONARY][COUNT] > 8 * page[DECODED]:
            raise ValueError("a dictionary claims more values than its page can hold.")
        values += sum(page[kind][COUNT] for kind in (DATA, DATA_V2) if kind in page)
        at += page[STORED]
    if values != column[VALUES]:
        raise ValueError(f"a column claims {column[VALUES]:,} values, unlike its pages.")
