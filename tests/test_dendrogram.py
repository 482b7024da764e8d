import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy

import klados
from klados import DivisiveClustering
from klados.plot import dendrogram
from tests.samples import blobs

X, GROUPS = blobs(12)


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


def names(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def cuts(ax):
    return [line.get_xdata()[0] for line in ax.lines]


def stems(ax):
    """The start, end and level of each level line."""
    lines = ax.collections[0].get_segments()
    return np.array(sorted((a[0], b[0], a[1]) for a, b in lines if a[1] == b[1]))


def scipys_stems(matrix):
    drawn = hierarchy.dendrogram(matrix, no_plot=True)
    levels, heights = (np.array(drawn["icoord"]) - 5) / 10, np.array(drawn["dcoord"])
    both = [np.c_[heights[:, end], heights[:, 1], levels[:, end]] for end in (0, 3)]
    return np.array(sorted(map(tuple, np.concatenate(both)))), drawn["ivl"]


def test_a_matrix_of_any_backend_is_drawn_as_scipy_draws_it(backend):
    matrix = hierarchy.linkage(X, "average")
    ax, (expected, order) = dendrogram(backend.array(matrix)), scipys_stems(matrix)
    assert_allclose(stems(ax), expected, rtol=1e-6)
    assert names(ax) == order
    assert cuts(ax) == []


def test_an_inversion_is_drawn_and_no_false_cut_with_it():
    matrix = hierarchy.linkage([[0, 0], [2, 0], [1, 1.8], [9, 9]], "centroid")
    ax = dendrogram(matrix, n_clusters=3)
    assert_allclose(stems(ax), scipys_stems(matrix)[0])
    assert cuts(ax) == []
    assert sorted(text.get_text() for text in ax.texts) == ["0", "1", "2"]
    assert 2 < cuts(dendrogram(matrix, n_clusters=2))[0] < matrix[-1, 2]


def test_a_model_shows_its_cut_and_numbers_its_clusters():
    model = DivisiveClustering(3, method="diana").fit(X)
    ax = dendrogram(model)
    assert model.distances_[-3] < cuts(ax)[0] < model.distances_[-2]
    rows = np.array(names(ax), int)
    for text in ax.texts:
        assert model.labels_[rows[round(text.get_position()[1])]] == int(text.get_text())
    assert len(np.unique(ax.collections[0].get_colors(), axis=0)) == 4
    model.set_params(n_clusters=None, distance_threshold=7.0).fit(X)
    assert cuts(dendrogram(model)) == [7.0]
    assert cuts(dendrogram(model, distance_threshold=1.5)) == [1.5]


def test_names_stay_text_and_go_by_position():
    labels = pd.Series([f"$\\bad{{{row}$" for row in range(12)], index=range(12)[::-1])
    matrix, given = hierarchy.linkage(X), plt.subplots()[1]
    assert dendrogram(matrix, labels, ax=given) is given
    given.figure.canvas.draw()
    assert names(given) == [f"\\$\\bad{{{row}\\$" for row in hierarchy.leaves_list(matrix)]


def test_a_deep_tree_is_truncated_without_recursion():
    n, merges = 20_000, np.arange(19_999)
    chain = np.c_[np.r_[0, n + merges[:-1]], merges + 1, merges + 1, merges + 2]
    assert names(dendrogram(chain)) == ["19,971 rows", *map(str, range(19_971, n))]
    ax = dendrogram(chain, leaves=3000)
    assert (len(stems(ax)), names(ax)) == (2 * 2999, [])


def test_a_tree_that_is_not_whole_shows_only_its_splits():
    model = DivisiveClustering(3, compute_full_tree=False).fit(blobs(300)[0])
    counts = [int(name.removesuffix(" rows")) for name in names(dendrogram(model))]
    assert (len(counts), sum(counts)) == (1 + np.count_nonzero(model.distances_), 300)
    with pytest.raises(ValueError, match="compute_full_tree=True"):
        dendrogram(model, n_clusters=4)


def test_one_row_and_identical_rows_are_drawn():
    assert names(dendrogram(DivisiveClustering(1).fit([[1.0]]))) == ["0"]
    assert sorted(names(dendrogram(DivisiveClustering(1).fit(np.ones((3, 1)))))) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("tree", "options", "message"),
    [
        (X, {}, "no linkage matrix"),
        ([[0, 3, 1, 2], [1, 2, 1, 2]], {}, "no linkage matrix"),
        (klados.KMeans(), {}, "KMeans builds no tree"),
        (DivisiveClustering(), {}, "not fitted"),
        ([[0, 1, 1, 2]], {"labels": "abc"}, "3 labels for 2 rows"),
        ([[0, 1, 1, 2]], {"leaves": 0}, "leaves must be"),
        ([[0, 1, 1, 2]], {"n_clusters": 1, "distance_threshold": 1}, "only one"),
    ],
)
def test_what_cannot_be_drawn_is_refused(tree, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dendrogram(tree, **options)
