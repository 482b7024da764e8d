"""Every source gives what a resident array gives."""

import threading
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import klados
from klados import Stream
from klados._backend.place import place_of
from klados._data import stream, streamed
from tests.samples import blobs, same_groups, squared_distances

X, GROUPS = blobs(3001, 6, 4)
X = (X + 100).astype("f4")
CUTS = [700, 701, 701, 2000]  # Uneven shards, one of them empty.


def write_parquet(path, x):
    lists = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]).cast(pa.list_(pa.float32()))
    pq.write_table(pa.table({"id": np.arange(len(x)), "vector": lists}), path, row_group_size=500)


WRITERS = {
    "npy": np.save,
    "safetensors": lambda path, x: safetensors.numpy.save_file(
        {"x": x, "ids": x[:, 0].copy()}, path
    ),
    "parquet": write_parquet,
}


@pytest.fixture(params=["array", "large-file", "function", "dask", *WRITERS])
def open_source(request, tmp_path, monkeypatch):
    monkeypatch.setattr(place_of(X), "block_elements", 2048, raising=False)
    monkeypatch.setattr(stream, "DECODED_BYTES", 0)
    if request.param == "large-file":
        monkeypatch.setattr(streamed, "CACHED_BYTES", 0)

    def open_source(x):
        if request.param == "dask":
            return da.from_array(x, chunks=(1100, 4))
        if request.param == "function":
            return Stream(lambda: np.split(x, CUTS))
        if request.param not in WRITERS:
            return Stream(x)
        for number, shard in enumerate(np.split(x, CUTS), start=8):
            WRITERS[request.param](tmp_path / f"part-{number}.{request.param}", shard)
        return Stream(tmp_path / "part-*")

    return open_source


def loaded(result):
    return result.collect() if isinstance(result, Stream) else np.asarray(result)


@pytest.mark.parametrize(
    "model",
    [
        klados.StandardScaler(),
        klados.MinMaxScaler(),
        klados.Normalizer(),
        klados.PCA(3),
        klados.PCA(0.9, svd_solver="full"),
    ],
    ids=repr,
)
def test_transformers_match_resident_ones_and_stay_lazy(open_source, model):
    source = open_source(X)
    result = clone(model).fit_transform(source)
    assert type(result) is type(source)
    assert_allclose(loaded(result), clone(model).fit_transform(X), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "lloyd", "init": "k-means++"},
        {"metric": "cosine"},
        {"init": np.zeros((4, 6)), "max_iter": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_kmeans_on_sorted_rows(open_source, rng, options, weighted):
    source, weights = open_source(X), rng.random(len(X)) if weighted else None
    model = klados.KMeans(4, random_state=0, **options).fit(source, sample_weight=weights)
    labels = loaded(model.labels_)
    assert len(set(labels)) == 4
    assert same_groups(labels, GROUPS) or "max_iter" in options
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(loaded(model.predict(source)), labels)
    assert model.inertia_ == pytest.approx(-model.score(X, sample_weight=weights), rel=1e-6)
    assert_allclose(loaded(model.anomaly_score(source)), model.anomaly_score(X), rtol=1e-5)


def test_a_chain_with_sampling_and_shortlists(open_source):
    data, groups = blobs(20_000, 40, 100, apart=12)
    steps = klados.StandardScaler(), klados.PCA(38), klados.KMeans(100, random_state=0)
    labels = make_pipeline(*steps).fit_predict(open_source(data.astype("f4")))
    assert same_groups(loaded(labels), groups)


def test_choosing_k_and_the_linear_scores(open_source):
    source = open_source(X)
    assert klados.choose_k(source, range(1, 6), random_state=0).k == 4
    for score in (klados.calinski_harabasz_score, klados.davies_bouldin_score):
        assert score(source, GROUPS) == pytest.approx(score(X, GROUPS))
    expected = klados.silhouette_score(X, GROUPS, metric="cosine")
    assert klados.silhouette_score(source, GROUPS, metric="cosine") == pytest.approx(expected)


def test_other_methods_say_why_they_refuse(open_source):
    with pytest.raises(TypeError, match="whole column"):
        klados.RobustScaler().fit(open_source(X))
    with pytest.raises(TypeError, match="every pair"):
        klados.silhouette_score(open_source(X), GROUPS)


def test_nan_is_named_by_its_row_in_the_whole(open_source):
    bad = X.copy()
    bad[2500, 3] = np.nan
    for model in (klados.KMeans(3), klados.PCA(2)):
        with pytest.raises(ValueError, match="NaN in column 3 at row 2500"):
            model.fit(open_source(bad))


@pytest.mark.parametrize("on", klados.backends())
@pytest.mark.parametrize("source", [X, lambda: np.split(X, CUTS)], ids=["array", "function"])
def test_a_stream_works_in_the_place_named(on, source):
    reduced = klados.PCA(3).fit_transform(Stream(source, on=on))
    labels = klados.KMeans(4, random_state=0).fit_predict(reduced)
    assert place_of(labels) is place_of(next(iter(reduced))) is place_of(klados.move(X, on))
    assert same_groups(klados.move(labels, "numpy"), GROUPS)


def test_blocks_go_to_a_device_and_no_rows_come_back(simulation):
    model = klados.KMeans(4, effort="fast", random_state=0).fit(Stream(X, on="torch:simulated"))
    assert model.labels_.device.type == "simulated"
    assert simulation.largest_download <= 512  # The numbers of the rows that are probed.


@pytest.mark.parametrize(
    "model", [klados.StandardScaler(), klados.MinMaxScaler(), klados.PCA(2)], ids=repr
)
def test_one_pass_is_enough_and_it_reads_ahead(model):
    readers = []

    def blocks():
        for block in np.array_split(X, 30):
            readers.append(threading.current_thread())
            yield block

    clone(model).fit_transform(Stream(blocks))
    assert len(readers) == 30
    assert readers[-1] is not threading.current_thread()


def test_a_lazy_result_keeps_the_model_as_it_was():
    scaler = klados.StandardScaler()
    scaled = scaler.fit_transform(Stream(X))
    scaler.fit(2 * X)
    assert_allclose(scaled.collect().mean(0), 0, atol=1e-4)


def test_memory_does_not_grow_with_the_file(tmp_path, rng):
    data = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "f4", (200_000, 512))
    data[:] = np.tile(rng.standard_normal((1000, 512), np.float32), (200, 1))
    tracemalloc.start()
    steps = klados.StandardScaler(), klados.PCA(16), klados.KMeans(8, effort="fast", random_state=0)
    make_pipeline(*steps).fit(Stream(tmp_path / "x.npy"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 2


def test_bfloat16_tensors_and_a_named_tensor(tmp_path):
    half = torch.from_numpy(X).bfloat16()
    safetensors.torch.save_file({"a": half, "b": torch.ones(2, 2)}, tmp_path / "x.safetensors")
    assert_array_equal(Stream(tmp_path, column="a").collect(), half.float())
    with pytest.raises(ValueError, match=r"x.safetensors: it holds \['a', 'b'\]"):
        Stream(tmp_path)


def test_parquet_number_columns_are_matched_by_name_and_the_index_is_left_out(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(len(X))[::-1] ** 2)
    frame[list("fedcba")].to_parquet(tmp_path / "x.parquet")
    pca = klados.PCA(2).fit(frame)
    assert_allclose(pca.transform(Stream(tmp_path)).collect(), pca.transform(frame), atol=1e-5)
    assert_array_equal(Stream(tmp_path, column=["b", "a"]).collect(), X[:, [1, 0]])


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("fault", ["missing", "width", "cut"])
def test_a_bad_shard_is_named(tmp_path, kind, fault):
    good, bad = tmp_path / f"good.{kind}", tmp_path / f"bad.{kind}"
    WRITERS[kind](good, X)
    if fault == "width":
        WRITERS[kind](bad, X[:, :5].copy())
    if fault == "cut":
        bad.write_bytes(good.read_bytes()[:-999])
    with pytest.raises((ValueError, FileNotFoundError), match=bad.name):
        Stream([good, bad])


@pytest.mark.parametrize("odd", [[1.0], None])
def test_a_ragged_list_column_is_named(tmp_path, odd):
    pq.write_table(pa.table({"v": [[1.0, 2.0], odd, [1.0, 2.0, 3.0]]}), tmp_path / "x.parquet")
    with pytest.raises(ValueError, match=r"x.parquet: row 1 has . values, not 2"):
        Stream(tmp_path).collect()


def test_sources_that_cannot_be_read_twice_are_refused(tmp_path):
    once = iter(np.array_split(X, 9))
    with pytest.raises(TypeError, match="not the iterator"):
        Stream(once)
    with pytest.raises(ValueError, match="partial_fit"):
        klados.KMeans(3).fit(Stream(lambda: once))
    with pytest.raises(ValueError, match="Block 1"):
        Stream(lambda: [X[:2], X[:2, :3]])
    with pytest.raises(FileNotFoundError, match="No shards"):
        Stream(tmp_path / "*.npy")


def test_a_function_may_reuse_its_buffer():
    def blocks(buffer=np.empty((100, 6), "f4")):  # noqa: B008
        for block in np.split(X[:3000], 30):
            buffer[:] = block
            yield buffer

    assert_array_equal(Stream(blocks).collect(), X[:3000])


@pytest.mark.parametrize(
    "model",
    [klados.StandardScaler(), klados.MinMaxScaler(), klados.PCA(3), klados.PCA(0.9)],
    ids=repr,
)
def test_partial_fit_matches_one_fit(backend, model):
    pieces = clone(model)
    for part in np.split(X, [700, 701, 2000]):
        pieces.partial_fit(backend.array(part))
    assert_allclose(pieces.transform(X), clone(model).fit_transform(X), atol=2e-4)


def test_partial_fit_never_drops_the_rows_of_a_fit():
    with pytest.raises(ValueError, match="fitted by fit"):
        klados.PCA(2).fit(X).partial_fit(X)
    assert klados.StandardScaler().fit(X).partial_fit(X).n_samples_seen_ == 2 * len(X)


def test_partial_fit_finds_clusters_that_turn_up_late(backend):
    model = klados.KMeans(4, random_state=0)
    for part in np.array_split(X, 7):
        model.partial_fit(backend.array(part))
    assert same_groups(model.predict(X), GROUPS)
    distances = squared_distances(part, backend.host(model.cluster_centers_))
    assert_array_equal(backend.host(model.labels_), distances.argmin(1))
    assert_allclose(backend.host(model.cluster_spread_), 6**0.5, rtol=0.05)
