import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import klados
from klados._data import progress
from klados._data.rows import Rows, Where


@pytest.fixture
def numbered(backend, small_blocks):
    return Rows.of(backend.array(np.arange(1001)[:, None] * [1, 1, 1]))


def test_fold_and_map_cover_each_row_once(backend, numbered):
    xp, beside = backend.place.xp, backend.array(np.arange(1001))
    blocks, total = numbered.fold(lambda x, b, none: (1, int(xp.sum(x[:, 0] * b))), beside, None)
    assert blocks > 4
    assert total == sum(i * i for i in range(1001))
    first, count = numbered.map_and_fold(lambda x, at: (x[:, 0], len(at)), Where())
    assert_array_equal(backend.host(first), np.arange(count))
    assert count == 1001


def test_each_step_of_a_scan_spans_the_data_and_blocks_keep_their_notes(backend, numbered):
    def visit(x, note):
        rows = backend.host(x)[:, 0].tolist()
        assert note in (None, rows)
        return (rows, note is not None), rows

    scan = numbered.scan(5)
    steps = [scan.fold(visit, [step])[0] for step in scan.steps]
    assert sorted(row for rows in steps for row in rows) == list(range(1001))
    assert all(min(rows) < 5 and max(rows) > 995 for rows in steps)
    assert scan.fold(visit)[1] >= 5


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "quiet", "verbose", "shown"),
    [
        (Terminal, 0, False, True),
        (Terminal, 60, False, False),
        (io.StringIO, 0, False, False),
        (io.StringIO, 60, True, True),
    ],
)
def test_progress_shows_only_for_long_interactive_work(
    monkeypatch, rng, stream, quiet, verbose, shown
):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    klados.KMeans(3, verbose=verbose).fit(rng.normal(size=(50, 2)))
    assert ("KMeans.fit" in sys.stderr.getvalue()) == shown
