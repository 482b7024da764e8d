"""Moving data between places."""

from typing import Any

import array_api_compat as compat

from klados._backend.naming import place_named
from klados._data.frames import Frame
from klados._data.table import as_array


def move(X: Any, to: str = "auto") -> Any:
    """`X` as an array in the place called `to`. If it is there already, it is not copied.

    Parameters
    ----------
    X : array, list or frame of numbers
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
    if not compat.is_array_api_obj(X) and Frame.accepts(X):
        X = Frame(X).numbers()
    return place.receive(as_array(X))
