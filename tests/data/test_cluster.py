"""Dask's distributed scheduler, on a cluster of two processes on the loopback address."""

import logging

import dask.array as da
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import klados
from klados._algorithms.kmeans.partition import Partition
from tests.samples import blobs

# Dask leaves sockets and coroutines for the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings("default")
X = blobs(30_000, 32, 20, apart=3)[0].astype("f4")


def test_a_fit_survives_a_lost_worker_with_the_same_bits(monkeypatch):
    def fit():
        return klados.KMeans(40, max_iter=6, random_state=0).fit(data)

    data = da.from_array(X, chunks=(7000, -1))
    threaded = fit()
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        reduced = klados.PCA(3).fit_transform(data)
        assert_allclose(reduced.compute(), klados.PCA(3).fit_transform(X), atol=1e-3)

        sweep, sweeps = Partition.sweep, []

        def sweep_and_kill(partition, *args, **options):
            sweep(partition, *args, **options)
            sweeps.append(partition.scan.rows.source.resident)
            if sweeps.count(False) == 2:
                cluster.workers[0].process.process._process.kill()

        monkeypatch.setattr(Partition, "sweep", sweep_and_kill)
        model = fit()
        assert sweeps.count(False) > 2
        assert isinstance(model.labels_, da.Array)
        assert_array_equal(model.labels_.compute(), threaded.predict(X))
    assert_array_equal(model.cluster_centers_, threaded.cluster_centers_)
    assert model.inertia_ == threaded.inertia_
