import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klados
from tests.samples import blobs, customers, inertia_of_labels, same_groups

TABLE, GROUPS = customers()


@pytest.fixture(scope="module")
def result():
    return klados.segment(TABLE)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_segments_are_found_and_numbered_by_size(result):
    assert_array_equal(result.labels, GROUPS)
    assert result.labels.index.equals(TABLE.index)
    pd.testing.assert_frame_equal(
        result.table, TABLE.assign(cluster=GROUPS, anomaly=result.anomaly)
    )
    assert_array_equal(klados.segment(pl.from_pandas(TABLE)).table["cluster"], GROUPS)


def test_profiles_are_in_the_tables_own_units(result):
    profiles, groups = result.profiles, TABLE.groupby(GROUPS)
    assert profiles["size"].tolist() == [45, 30, 15]
    assert_allclose(profiles[["age", "income"]], groups[["age", "income"]].mean())
    assert profiles.plan.tolist() == ["Basic", "Gold", "None"]
    assert profiles.joined.tolist() == groups.joined.mean().dt.strftime("%Y-%m-%d").tolist()
    assert "high income" in profiles.traits[1]
    assert "plan is Gold (100%, overall 33%)" in repr(result)


def test_exemplars_are_the_most_typical_rows(result):
    expected = (
        result.table.reset_index().sort_values(["cluster", "anomaly"]).groupby("cluster").head(3)
    )
    assert result.exemplars.row.tolist() == expected.index.tolist()
    assert result.exemplars.name.tolist() == expected.name.tolist()


def test_the_notes_name_what_was_left_out(result):
    assert all(
        f"Left out {name!r}" in " ".join(result.notes)
        for name in ("customer_id", "name", "country")
    )


@pytest.mark.parametrize(
    "options", [{}, {"reduce": 2}, {"metric": "cosine", "on": "torch"}], ids=str
)
def test_predict_gives_each_row_its_label(options):
    found = klados.segment(TABLE, 4, **options)
    assert [found.predict(TABLE[row : row + 1]).item() for row in range(0, 90, 9)] == found.labels[
        ::9
    ].tolist()
    assert_allclose(found.anomaly_score(TABLE), found.anomaly, rtol=1e-4)


def test_no_column_of_the_users_is_overwritten():
    found = klados.segment(TABLE.assign(cluster="mine", size=TABLE.age))
    assert found.table.cluster.eq("mine").all()
    assert_array_equal(found.table.cluster_, GROUPS)
    assert found.profiles.size_.sum() == 90


def test_it_saves_and_loads(result, tmp_path):
    klados.save(result, tmp_path / "s")
    for again in map(
        klados.load,
        [tmp_path / "s", Path(__file__).parent / "data/fixtures/format-1-segments.klados"],
    ):
        assert_array_equal(again.predict(TABLE), GROUPS)
        assert again.table.cluster.tolist() == GROUPS.tolist()
        assert "Gold" in again.to_html()
    again = klados.load(tmp_path / "s")
    assert repr(again) == repr(result)
    pd.testing.assert_frame_equal(again.profiles, result.profiles)
    pd.testing.assert_frame_equal(again.exemplars, result.exemplars)


def test_embeddings_stay_on_their_device(backend):
    X, groups = blobs(100, 6, 3)
    found = klados.segment(backend.array(X), k=None if backend.name == "torch" else 3)
    assert same_groups(backend.host(found.labels), groups)
    assert found.profiles["size"].tolist() == [34, 33, 33]
    assert len(found.plot().axes) == 1


def test_no_natural_k_still_gives_a_partition_and_says_so(rng):
    found = klados.segment(klados.Stream(rng.normal(size=(1000, 20)) * [99, *[1] * 19]))
    assert found.k == 10
    assert "k=10 is a convenience" in found.notes[0]
    assert "Column 0 has nearly all the variance" in found.notes[1]


def test_a_tiny_segment_is_pointed_out():
    X = np.vstack([blobs(300, 2, 2)[0], [300, 300]])
    assert "Segments [2] are tiny" in " ".join(klados.segment(X, 3).notes)


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_very_few_rows(rows):
    assert len(klados.segment(pd.DataFrame({"x": np.arange(rows) / 3})).table) == rows


def test_the_users_text_stays_text_in_html_and_in_plots():
    nasty = TABLE.replace("Gold", "<script>$\\x{$").rename(columns={"age": "<b>$_$"})
    found = klados.segment(nasty)
    for page in (found._repr_html_(), found.to_html()):
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert "<b>" not in page


class TestPlots:
    X, labels = blobs(300, 5, 3)

    @staticmethod
    def drawn(ax):
        ax.figure.savefig(io.BytesIO())
        return ax

    def test_a_curve_shows_the_figures_and_the_choice(self):
        search = klados.choose_k(self.X, range(1, 6), random_state=0)
        for score, values in [
            ("inertia", search.inertia),
            ("silhouette", search.scores["silhouette"]),
        ]:
            line, choice = self.drawn(search.plot(score)).lines
            assert_array_equal(line.get_ydata(), values)
            assert choice.get_xdata()[0] == 3

    @pytest.mark.parametrize("d", [1, 2, 5])
    def test_a_scatter_shows_every_row_and_centre(self, backend, d):
        X, given = backend.array(self.X[:, :d]), plt.subplots()[1]
        centres = backend.array([self.X[self.labels == j, :d].mean(0) for j in range(3)])
        ax = klados.plot.scatter(X, backend.array(self.labels), centres, boundaries=True, ax=given)
        assert self.drawn(ax) is given
        assert [len(dots.get_offsets()) for dots in ax.collections[:4]] == [100] * 3 + [3] * (d > 1)

    def test_many_points_become_a_picture(self):
        X, labels = blobs(50_000, 2, 3)
        ax = self.drawn(klados.plot.scatter(X, np.array(["a", "$b$", "c"])[labels]))
        (picture,) = ax.images
        pixels = picture.get_array().reshape(-1, 4)
        assert len(np.unique(pixels[pixels[:, 3] > 0, :3], axis=0)) == 3

    def test_silhouettes_and_components(self, backend):
        X, labels = backend.array(self.X), backend.array(self.labels)
        ax = self.drawn(klados.plot.silhouette(klados.silhouette_samples(X, labels), labels))
        assert ax.lines[0].get_xdata()[0] == pytest.approx(klados.silhouette_score(X, labels))
        pca = klados.PCA(3).fit(X)
        bars = self.drawn(klados.plot.explained_variance(pca)).patches
        assert_allclose(
            [bar.get_height() for bar in bars], backend.host(pca.explained_variance_ratio_)
        )
        assert_allclose(
            self.drawn(klados.plot.loadings(pca)).images[0].get_array().T,
            backend.host(pca.components_),
        )


def test_clusters_found_on_a_sample_are_finished_on_all_rows():
    X, groups = blobs(30_000, 3, 3, apart=6)
    found = klados.segment(X)
    assert "chosen on 20,000 of the 30,000 rows" in found.notes[0]
    assert found.model.n_samples_trained_ == 30_000
    assert found.model.inertia_ <= inertia_of_labels(X, groups)
