"""Moving data and models between places, and models between machines."""

import os
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from klados._backend.naming import place_named
from klados._backend.place import Array
from klados._data import model_file
from klados._data.arrays import as_array
from klados._estimators.base import Saveable


def _classes(base: Any = Saveable) -> dict[str, type]:
    """What a model file may name: each public estimator of klados, and `Pipeline`."""
    found: dict[str, type] = {"Pipeline": Pipeline}
    for kind in base.__subclasses__():
        found |= _classes(kind)
        if kind.__module__.startswith("klados.") and not kind.__name__.startswith("_"):
            found[kind.__name__] = kind
    return found


def pipeline(*steps: Any) -> Any:
    """The steps as one model that `save` takes."""
    return make_pipeline(*steps)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, a `Pipeline` of klados estimators or a `Segmentation` to one file.

    The file holds no pickle and no backend, so it loads wherever NumPy is. If saving is
    interrupted, a file already at `path` is left whole.
    """
    if not isinstance(model, Saveable | BaseEstimator):
        raise TypeError(
            f"save(model, path) takes an estimator first, not a {type(model).__name__}."
        )
    model_file.write(Path(path).expanduser(), model, _classes())


def load(path: str | os.PathLike[str], on: str = "numpy") -> Any:
    """The model that `save` wrote to `path`, with its arrays in the place `on`. No code is run."""
    model = model_file.read(Path(path).expanduser(), place_named(on).receive, _classes())
    if not isinstance(model, Saveable | BaseEstimator):
        raise ValueError(f"{path} holds no model.")
    return model


def move(X: Any, to: str = "auto") -> Any:
    """`X` as an array in the place called `to`. If it is there already, it is not copied.

    Parameters
    ----------
    X : array, list or frame of numbers; or a model
        A model, or a pipeline of them, gives a copy whose fitted arrays are in that place.
    to : str, default="auto"
        "numpy", "torch", "torch:cuda", "torch:cuda:1", "cupy" or "cupy:1". "auto" is a usable GPU
        if there is one and NumPy otherwise; the variable `KLADOS_BACKEND` overrides that choice.
        It is an error to name a place that is missing; `backends()` lists the usable ones.

    Notes
    -----
    The dtype is kept where the target has it. bfloat16 becomes float32 outside torch, and float64
    becomes float32 on a device without it.

    Examples
    --------
    >>> move([[1.0, 2.0]], "numpy")
    array([[1., 2.]])
    """
    place = place_named(to)
    if isinstance(X, Saveable | BaseEstimator):
        arrays: dict[str, Array] = {}
        data = model_file.encode(X, arrays, _classes())
        return model_file.decode(data, lambda name: place.receive(arrays[name]), _classes())
    return place.receive(as_array(X))
