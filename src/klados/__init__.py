"""Find structure in unlabelled data, on NumPy, PyTorch or CuPy, wherever the data already is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from klados._public import *  # noqa: F403
else:
    # The names load at first use, so that `klados --help` need not wait for scikit-learn.
    def __getattr__(name: str) -> Any:
        if name == "plot":
            return import_module("klados.plot")
        if name == "__all__" or not name.startswith("_"):
            public = import_module("klados._public")
            globals().update({key: vars(public)[key] for key in (*public.__all__, "__all__")})
        if name not in globals():
            raise AttributeError(f"module 'klados' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "plot"]
