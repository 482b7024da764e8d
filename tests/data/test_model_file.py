import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from sklearn import preprocessing
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

import klados
from klados._data import model_file

IRIS = load_iris(as_frame=True).data
FIXTURES = Path(__file__).parent / "fixtures"


def test_a_file_of_format_1_still_opens_whole():
    """The fixture is a pipeline of every estimator, fitted on iris. It must never be rewritten."""
    pipeline = klados.load(FIXTURES / "format-1.klados")
    expected = json.loads((FIXTURES / "format-1.json").read_text())
    assert pipeline.predict(IRIS[IRIS.columns[::-1]]).tolist() == expected["labels"]
    assert pipeline[-1].labels_.tolist() == expected["labels"]
    reduced = pipeline[:-1].transform(IRIS)
    assert_allclose(pipeline[-1].anomaly_score(reduced)[:3], expected["anomaly"])
    assert pipeline[-1].score(reduced) == pytest.approx(-pipeline[-1].inertia_)
    rows = IRIS
    for _, step in pipeline.steps:
        before, rows = rows, step.transform(rows)
        if hasattr(step, "partial_fit"):
            assert step.partial_fit(before).transform(before).shape == rows.shape


def test_a_model_fitted_on_torch_predicts_where_only_numpy_is(tmp_path):
    X = IRIS.to_numpy("f4", copy=True)
    pipeline = make_pipeline(
        klados.StandardScaler(), "passthrough", klados.PCA(2), klados.KMeans(5)
    )
    klados.save(pipeline.fit(torch.from_numpy(X)), tmp_path / "m.klados")
    program = """
import sys
class Absent:
    def find_spec(self, name, *args):
        if name in ("torch", "cupy", "triton", "pandas", "polars", "dask"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import klados, sklearn.datasets
print(klados.load(sys.argv[1]).predict(sklearn.datasets.load_iris().data.astype("f4")).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m.klados"])
    assert json.loads(printed) == pipeline[-1].labels_.tolist()


@pytest.mark.parametrize("seed", [np.random.default_rng(1), np.random.RandomState(1), np.int64(1)])
def test_parameters_of_every_kind_come_back(tmp_path, seed):
    frame = pd.DataFrame(IRIS.to_numpy(), columns=[3, 1, 2, 0])
    model = klados.KMeans(6, init=frame[:6], algorithm="lloyd", random_state=seed).fit(frame)
    klados.save(model.set_output(transform="polars"), tmp_path / "m")
    again = klados.load(tmp_path / "m")
    assert type(again.transform(IRIS.to_numpy())) is type(model.transform(IRIS.to_numpy()))
    assert_array_equal(again.predict(frame[[0, 1, 2, 3]]), model.labels_)
    refits = (
        each.set_params(init="random", n_init=1).fit(frame).labels_ for each in (model, again)
    )
    assert_array_equal(*refits)


def test_a_foreign_step_is_refused_by_name(tmp_path):
    with pytest.raises(TypeError, match=r"sklearn.*StandardScaler cannot be kept"):
        klados.save(make_pipeline(preprocessing.StandardScaler(), klados.PCA()), tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (None, "klados did not save it"),
        ({"format": 2}, "format 2.*Upgrade"),
        ({"format": 1}, "damaged"),
        ({"format": 1, "model": 3}, "holds no model"),
        ({"format": 1, "model": {"estimator": ["Popen", {"dict": []}]}}, "has no Popen"),
        ({"format": 1, "model": {"array": "absent"}}, "damaged"),
    ],
)
def test_a_foreign_or_newer_file_is_named(tmp_path, header, message):
    save_file({"0": np.ones(1)}, tmp_path / "odd.klados", header and {"klados": json.dumps(header)})
    with pytest.raises(ValueError, match=rf"odd\.klados.*{message}"):
        klados.load(tmp_path / "odd.klados")


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file_is_named(tmp_path, kept):
    (tmp_path / "cut.klados").write_bytes((FIXTURES / "format-1.klados").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.klados is cut short"):
        klados.load(tmp_path / "cut.klados")


def test_an_interrupted_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def interrupted(tensors, path, metadata):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    klados.save(klados.PCA(1).fit(IRIS), tmp_path / "m")
    monkeypatch.setattr(model_file, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        klados.save(klados.PCA(2).fit(IRIS), tmp_path / "m")
    assert klados.load(tmp_path / "m").n_components_ == 1
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
