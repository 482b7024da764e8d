"""Places by name: "numpy", "torch:cuda", "cupy:1", "auto"."""

import os
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

from klados._backend.place import Place, place_for

LIBRARIES = ("torch", "cupy")


class Backends(list[str]):
    """The names of the usable places. `unusable` says why each of the others is not."""

    def __init__(self, usable: list[str], unusable: dict[str, str]) -> None:
        super().__init__(usable)
        self.unusable = unusable

    def __repr__(self) -> str:
        reasons = (f"{name} is not usable: {why}" for name, why in self.unusable.items())
        return "\n".join([super().__repr__(), *reasons])


def backends() -> Backends:
    """The names of the places that are usable on this machine, each one fit for `move`.

    The list also has `unusable`, a dict with the reason for each backend that is missing. Both show
    when it is printed. This imports torch and CuPy if they are installed.

    Examples
    --------
    >>> "numpy" in backends()
    True
    """
    found = Backends(["numpy"], {})
    for library in LIBRARIES:
        usable, unusable = _devices(library)
        found += usable
        found.unusable |= unusable
    return found


def _devices(library: str) -> tuple[list[str], dict[str, str]]:
    if find_spec(library) is None:
        return [], {library: "not installed"}
    try:
        return import_module(f"{__package__}.on_{library}").devices()
    except (ImportError, OSError, RuntimeError) as error:  # A driver or a library is missing.
        return [], {library: _cause(error)}


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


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
        if not _is_cpu_build(library) and any(
            name.startswith(gpu) for name in _devices(library)[0]
        ):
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
        raise ValueError(
            f"{name!r} is not usable here ({_cause(error)}). Use one of {list(backends())}."
        ) from error
    return place_for(library, found)
