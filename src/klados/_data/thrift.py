"""Reading Thrift's compact encoding, in which Parquet writes its footer and its page headers."""

from mmap import mmap
from typing import Any

BOOLEANS, INTEGERS, BINARY, LISTS, STRUCT = (1, 2), (4, 5, 6), 8, (9, 10), 12
# The bytes in a boolean that is an item of a list, a byte and a double.
WIDTHS = {1: 1, 2: 1, 3: 1, 7: 8}
LONG_LIST = 15


def read_struct(data: mmap, at: int) -> tuple[dict[int, Any], int]:
    """The fields of the record at `at` by their numbers, less booleans; and where it ends."""
    fields, number = {}, 0
    while head := data[at]:
        (step, kind), at = divmod(head, 16), at + 1
        number, at = (number + step, at) if step else _value(data, at, INTEGERS[0])
        if kind not in BOOLEANS:
            fields[number], at = _value(data, at, kind)
    return fields, at + 1


def _value(data: mmap, at: int, kind: int) -> tuple[Any, int]:
    if kind in INTEGERS:
        value, at = _unsigned(data, at)
        return (value >> 1) ^ -(value & 1), at
    if kind == STRUCT:
        return read_struct(data, at)
    if kind in LISTS:
        (count, kind), at, items = divmod(data[at], 16), at + 1, []
        count, at = _unsigned(data, at) if count == LONG_LIST else (count, at)
        for _ in range(_within(data, at, count)):
            item, at = _value(data, at, kind)
            items.append(item)
        return items, at
    size, at = _unsigned(data, at) if kind == BINARY else (WIDTHS.get(kind, len(data)), at)
    return data[at : at + _within(data, at, size)], at + size


def _unsigned(data: mmap, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    raise ValueError("a header is damaged.")


def _within(data: mmap, at: int, size: int) -> int:
    if size > len(data) - at:
        raise ValueError("a header is damaged.")
    return size
