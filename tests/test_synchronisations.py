"""How often the host waits for a device. Each wait leaves a GPU idle."""

import numpy as np
import pytest
import torch

import klados
from klados._algorithms.kmeans.assignment import assign
from klados._algorithms.kmeans.partition import Partition, Rules
from klados._backend.place import place_of
from klados._data.rows import Rows
from tests.simulated import DEVICE


@pytest.fixture
def X(simulation, rng):
    return torch.from_numpy(rng.standard_normal((4000, 32), np.float32)).to(DEVICE)


@pytest.mark.parametrize("steps", [2, 11])
@pytest.mark.parametrize("shortlist", [1, 6])
def test_a_training_pass_waits_twice_at_most_however_many_blocks(
    simulation, monkeypatch, X, steps, shortlist
):
    monkeypatch.setattr(place_of(X), "block_rows", 200, raising=False)
    monkeypatch.setattr(place_of(X), "screening", torch.float16, raising=False)
    scan, trust = (
        Rows.of(X).scan(steps, torch.ones_like(X[:, 0])),
        torch.ones_like(X[:20, 0]).double(),
    )
    simulation.reset()
    partition = Partition(scan, X[:20], trust, Rules(shortlist))
    assert simulation.synchronisations == 0
    for full, unrest in [(True, 1.0), (False, 1.0), (False, 0.01)]:
        simulation.reset()
        partition.unrest = unrest
        partition.sweep(2.0, full=full)
        assert 1 <= simulation.synchronisations <= 2
        assert simulation.largest_download == 0


def test_exact_labelling_waits_once_for_each_precision(simulation, monkeypatch, X):
    monkeypatch.setattr(place_of(X), "screening", torch.float16, raising=False)
    simulation.reset()
    assign(Rows.of(X), torch.ones_like(X[:, 0]), X[:20])
    assert simulation.synchronisations <= 5  # Two of them choose the origin.
    assert simulation.largest_download == 0


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (klados.StandardScaler(), 6),
        (klados.PCA(4), 10),
        (klados.KMeans(8, effort="fast", random_state=0), 80),
    ],
)
def test_a_whole_fit_waits_a_bounded_number_of_times(simulation, X, model, most):
    simulation.reset()
    model.fit(X)
    assert simulation.synchronisations <= most
    assert simulation.largest_download <= 32
