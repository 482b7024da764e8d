"""A damaged file either reads or gives a ValueError that names it, and takes little memory."""

import json
import random
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import klados
from klados._cli.app import main

X = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")
FRAME = pd.DataFrame(X, columns=list("abc"))
SIZES = [-1, 0, 1, 39, 41, 10**9, 2**31, 2**40, 2**62, 2**64]
ENTRIES = [*SIZES, None, "BF16", [], {}, {"array": "0"}, {"tuple": 3}, {"dict": [[1, 1]]}]
WRITERS = {
    "rows.npy": lambda path: np.save(path, X),
    "rows.safetensors": lambda path: save_file({"x": X}, path),
    "lists.parquet": lambda path: pq.write_table(pa.table({"x": list(X)}), path, row_group_size=20),
    "columns.parquet": lambda path: FRAME.to_parquet(path, compression="zstd"),
    "model.klados": lambda path: klados.save(
        klados.KMeans(2, random_state=np.random.default_rng(0)).fit(FRAME), path
    ),
}


def read(path):
    return klados.load(path) if path.suffix == ".klados" else klados.Stream(path).collect()


def npy(shape, descr="<f4"):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + X.tobytes()


def varint(number):
    """`number` as Parquet's headers have it."""
    bits = 2 * abs(number) - (number < 0)
    sevens = [bits >> shift & 127 for shift in range(0, bits.bit_length() or 1, 7)]
    return bytes([*(seven | 128 for seven in sevens[:-1]), sevens[-1]])


def with_footer(data, change):
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = change(data[start:-8])
    return data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1"


def with_an_odd_entry(tree, chance):
    def slots(node):
        for key in range(len(node)) if isinstance(node, list) else node:
            yield node, key
            if isinstance(node[key], list | dict):
                yield from slots(node[key])

    node, key = chance.choice(list(slots(tree)))
    node[key] = chance.choice(ENTRIES)
    return tree


def with_an_odd_header(data, suffix, chance):
    if suffix == ".npy":
        shape = tuple(chance.choices(SIZES, k=chance.randint(1, 3)))
        return npy(shape, chance.choice(["<f4", "<f4", "O", "V0", "?", (), 3]))
    if suffix == ".parquet":

        def change(footer):
            at = 1 + chance.choice([i for i, byte in enumerate(footer) if byte % 16 in (5, 6)])
            return footer[:at] + varint(chance.choice(SIZES)) + footer[at + 1 :]

        return with_footer(data, change)
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    if suffix == ".klados":
        model = with_an_odd_entry(json.loads(header["__metadata__"]["klados"]), chance)
        header["__metadata__"]["klados"] = json.dumps(model)
    else:
        with_an_odd_entry(header, chance)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data[end:]


def with_odd_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
    return data[: chance.randrange(len(data))] if chance.random() < 0.1 else data


@pytest.mark.parametrize("name", WRITERS)
def test_random_damage_is_named_or_harmless(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data, chance, refusals = (tmp_path / name).read_bytes(), random.Random(0), []
    for case in range(200):
        path = tmp_path / f"{case}-{name}"
        path.write_bytes(
            with_odd_bytes(data, chance)
            if case % 2
            else with_an_odd_header(data, path.suffix, chance)
        )
        try:
            found = read(path)
        except ValueError as error:
            refusals.append((path.name, str(error)))
        else:
            assert isinstance(found, klados.KMeans) or len(found) == len(X)
    assert len(refusals) > 50
    assert all(name in message for name, message in refusals)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy((2**40, 3)), "takes 13,194,139,533,312 bytes, but it has 480"),
        (npy((39, 3)), "takes 468 bytes"),
        (npy((-1,), "V0"), "not a matrix"),
        (npy((2**62, 0)), "not a matrix"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "header"),
    ],
    ids=["huge", "short", "negative", "no columns", "huge header"],
)
def test_a_false_npy_header_is_refused_before_memory_is_taken(tmp_path, content, message):
    (tmp_path / "x.npy").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"x\.npy.*{message}"):
            klados.Stream(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("file", "it claims 1,000,000,000 rows"),
        ("footer", "a column claims 1,000,000,000 values"),
        ("page", "a page claims more bytes"),
    ],
)
def test_a_false_parquet_size_is_refused_on_opening(tmp_path, claim, message):
    FRAME.to_parquet(path := tmp_path / "x.parquet", use_dictionary=False)
    data, rows, huge = path.read_bytes(), b"\x16" + varint(40), varint(10**9)
    if claim == "page":  # The first page header follows the magic, and starts with type and size.
        path.write_bytes(data[:7] + huge + data[9:])
    else:
        count = 1 if claim == "file" else -1
        path.write_bytes(with_footer(data, lambda old: old.replace(rows, b"\x16" + huge, count)))
    with pytest.raises(ValueError, match=rf"x\.parquet: {message}"):
        klados.Stream(path)
    with pytest.raises(SystemExit, match=rf"x\.parquet: {message}"):
        main(["pca", str(path)])


def test_rows_that_a_footer_leaves_out_are_missed(tmp_path):
    pq.write_table(pa.table({"x": list(X)}), path := tmp_path / "x.parquet")
    rows, fewer = (b"\x16" + varint(n) for n in (40, 7))
    path.write_bytes(with_footer(path.read_bytes(), lambda old: old.replace(rows, fewer)))
    with pytest.raises(ValueError, match=r"x\.parquet: it claims 7 rows"):
        klados.Stream(path)


def test_a_page_checksum_is_heeded(tmp_path):
    options = {"compression": None, "use_dictionary": False, "write_statistics": False}
    FRAME.to_parquet(path := tmp_path / "x.parquet", write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(X[5, 1].tobytes(), bytes(4)))
    with pytest.raises(ValueError, match=r"x\.parquet.*checksum"):
        klados.Stream(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: pl.from_pandas(FRAME).write_parquet(path, row_group_size=2),
        lambda path: pl.DataFrame({"a.b": X}).write_parquet(path),
        lambda path: FRAME.to_parquet(
            path, data_page_version="2.0", data_page_size=1, write_batch_size=4
        ),
        lambda path: FRAME.to_parquet(path, write_page_index=True, compression="gzip"),
    ],
)
def test_sound_parquet_files_of_other_layouts_pass(tmp_path, write):
    write(tmp_path / "x.parquet")
    assert_array_equal(klados.Stream(tmp_path).collect(), X)


def test_a_column_major_npy_file_reads(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    assert_array_equal(klados.Stream(tmp_path).collect(), X)


@pytest.mark.parametrize(
    "value",
    [
        [{"array": "key"}] * 2,
        {"tuple": {"array": "endless"}},
        {"names": [{"array": "endless"}]},
        {"dict": [{"array": "endless"}]},
        {"random_state": {"tuple": ["MT19937", {"array": "key"}, 10**9, 0, 0.0]}},
        {"random_state": {"tuple": ["MT19937", {"array": "key"}, 10**30, 0, 0.0]}},
    ],
)
def test_a_model_cannot_claim_more_memory_than_its_file_has(tmp_path, value):
    model = {"estimator": ["KMeans", {"dict": [["random_state", value]]}]}
    tensors = {"key": np.ones(624, "u4"), "endless": np.empty((2**40, 0))}
    save_file(tensors, tmp_path / "x.klados", {"klados": json.dumps({"format": 1, "model": model})})
    with pytest.raises(ValueError, match=r"x\.klados.*damaged"):
        klados.load(tmp_path / "x.klados")
