"""Places by name: "numpy", "torch:cuda", "cupy:1", "auto"."""

import os
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

from klados._backend.place import Place, place_for

LIBRARIES = ("torch", "cupy")


def backends() -> list[str]:
    """The names of the places that are usable on this machine, each one fit for `move`.

    This imports torch and CuPy if they are installed.

    Examples
    --------
    >>> "numpy" in backends()
    True
    """
    return ["numpy", *(name for library in LIBRARIES for name in _devices(library))]


def _devices(library: str) -> list[str]:
    if find_spec(library) is None:
        return []
    try:
        return import_module(f"{__package__}.on_{library}").devices()
    except (ImportError, OSError):  # Installed, but its driver or a shared library is missing.
        return []


def _is_cpu_build(library: str) -> bool:
    """Spares "auto" the seconds that it takes to import a torch that cannot have a GPU."""
    try:
        return version(library).endswith("+cpu")
    except PackageNotFoundError:
        return False


def _automatic() -> str:
    if (chosen := os.environ.get("KLADOS_BACKEND", "")) not in ("", "auto"):
        return chosen
    for library, gpu in (("torch", "torch:cuda"), ("cupy", "cupy")):
        if not _is_cpu_build(library) and any(name.startswith(gpu) for name in _devices(library)):
            return gpu
    return "numpy"


def place_named(name: str) -> Place:
    """The place called `name`. It is an error to name one that is missing."""
    if not isinstance(name, str):
        raise TypeError(f"A place is named by a string such as 'torch:cuda', not {name!r}.")
    if name == "auto":
        name = _automatic()
    if name == "numpy":
        return place_for("numpy", "cpu")
    library, _, device = name.partition(":")
    if library not in LIBRARIES:
        raise ValueError(
            f"There is no place called {name!r}. "
            "Use 'auto', 'numpy', 'torch', 'torch:cuda', 'torch:cuda:1', 'cupy' or 'cupy:1'."
        )
    try:
        found = import_module(f"{__package__}.on_{library}").find_device(device)
    except (ImportError, OSError, RuntimeError, AssertionError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"{name!r} is not usable here ({cause}). Use 'auto' or one of {backends()}."
        ) from error
    return place_for(library, found)
