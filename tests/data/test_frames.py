import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import klados
from tests.samples import blobs

X = blobs(60, 3)[0]
COLUMNS = dict(zip("abc", X.T, strict=True))
INDEX = pd.Index([f"row{i}" for i in range(60)], name="who")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_in_gives_a_frame_out(make):
    frame = make(COLUMNS)
    scaled = klados.StandardScaler().fit_transform(frame)
    assert type(scaled) is type(frame)
    assert_allclose(np.asarray(scaled["b"]), (X[:, 1] - X[:, 1].mean()) / X[:, 1].std())
    pca = klados.PCA(3).fit(frame)
    assert list(pca.feature_names_in_) == ["a", "b", "c"]
    assert len(pca.transform(frame)["pca2"]) == 60
    assert_allclose(np.asarray(pca.inverse_transform(pca.transform(frame))["c"]), X[:, 2])
    assert type(klados.KMeans(3).fit_predict(frame)) is type(frame["a"])
    assert type(klados.elbow(frame, range(1, 5)).to_frame()) is type(frame)


def test_the_index_is_kept():
    frame = pd.DataFrame(COLUMNS, index=INDEX)
    pipeline = make_pipeline(klados.RobustScaler(), klados.PCA(2), klados.KMeans(3)).fit(frame)
    labels = pipeline.predict(frame)
    anomaly = pipeline[-1].anomaly_score(pipeline[:-1].transform(frame))
    for result in (
        labels,
        anomaly,
        pipeline.transform(frame),
        klados.silhouette_samples(frame, labels),
    ):
        assert result.index.equals(INDEX)


def test_set_output_gives_frames_for_arrays():
    assert list(klados.PCA(2).set_output(transform="pandas").fit_transform(X)) == ["pca0", "pca1"]


@pytest.mark.parametrize("names", [["a", "b", "c"], [2, 0, 1]])
def test_reordered_columns_are_matched_by_name(names):
    frame = pd.DataFrame(X, columns=names)
    for model in (klados.StandardScaler(), klados.PCA(2), klados.KMeans(3)):
        model.fit(frame)
        pd.testing.assert_frame_equal(model.transform(frame[names[::-1]]), model.transform(frame))


def test_other_columns_are_named():
    model = klados.PCA().fit(pl.DataFrame(COLUMNS))
    with pytest.raises(ValueError, match=r"missing: \['c'\]; not seen in the fit: \['z'\]"):
        model.transform(pl.DataFrame(COLUMNS).rename({"c": "z"}))


@pytest.mark.parametrize(
    "gappy",
    [
        pd.DataFrame(
            {"a": pd.array([1, None, 3], "Int64"), "b": pd.array([True, False, True], "boolean")}
        ),
        pd.DataFrame({"a": pd.array([1, None, 3], "Float64")}),
        pd.DataFrame({"a": pd.array([False, None, True], "boolean")}),
        pd.DataFrame({"a": pd.array([1, None, 3], "int64[pyarrow]")}),
        pl.DataFrame({"a": [1, None, 3], "b": [True, False, None]}),
        pl.DataFrame({"a": [False, None, True]}),
        np.ma.masked_equal([[1], [99], [3]], 99),
    ],
)
def test_every_kind_of_missing_value_is_nan(gappy):
    assert_allclose(np.asarray(klados.StandardScaler().fit_transform(gappy))[:, 0], [-1, np.nan, 1])
    with pytest.raises(ValueError, match=r"NaN in column ('a'|0) at row 1"):
        klados.KMeans(2).fit(gappy)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_text_column_is_named(make):
    with pytest.raises(ValueError, match="'name' holds String"):
        klados.PCA().fit(make({"x": [1, 2], "name": ["1", "2"]}))


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        klados.PCA().fit(pl.LazyFrame(COLUMNS))


def test_projections_and_starting_centres_are_matched_by_name_too():
    frame, pca = pd.DataFrame(COLUMNS), klados.PCA()
    projected = pca.fit_transform(frame)
    assert_allclose(pca.inverse_transform(projected[["pca2", "pca0", "pca1"]]), frame)
    model = klados.KMeans(3, init=frame[::20][["c", "b", "a"]], algorithm="lloyd", max_iter=1)
    assert_allclose(model.fit(frame).cluster_centers_, X.reshape(3, 20, 3).mean(1))
