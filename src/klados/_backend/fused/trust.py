"""A kernel is used on a device only after it has matched the portable version there."""

import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from klados._backend import primitives
from klados._backend.place import Array, Place

FUSED = (
    "top_scores",
    "squared_norms",
    "paired_products",
    "paired_distances",
    "label_sums",
    "moved_sums",
    "column_moments",
)
# The trial's rows and centres. Both spill over one tile and leave the last ragged.
TRIAL_ROWS, TRIAL_CENTRES = 301, 139


def use_kernels(place: Place) -> None:
    """Give a CUDA place the kernels, if Triton is installed. Each is tried at its first use."""
    if find_spec("triton") is None:
        return
    guarded = {name: _Guarded(place, name) for name in FUSED}
    place.natives = {**place.natives, **guarded}
    place.screening, place.reads_half = place.xp.float16, True


class _Guarded:
    def __init__(self, place: Place, name: str) -> None:
        self._place, self._name = place, name
        self._fallback: Callable[..., Any] = place.natives.get(name, lambda *args: NotImplemented)
        self._trusted: dict[Any, bool] = {}

    def __call__(self, x: Array, *args: Any) -> Any:
        # Triton builds one kernel for each width and set of types, so each has its own trial.
        counts = args[2:3] if self._name == "top_scores" else ()
        variant = (x.shape[1], *counts, *(getattr(a, "dtype", a is None) for a in (x, *args)))
        if variant not in self._trusted and self._place.is_float(x.dtype):
            self._trusted[variant] = self._passes(x, args)
        if self._trusted.get(variant) and x.shape[0] > 0:
            result = self._kernel()(x, *args)
            if result is not NotImplemented:
                return result
        return self._fallback(x, *args)

    def _kernel(self) -> Callable[..., Any]:
        return getattr(import_module(f"{__package__}.launches"), self._name)

    def _passes(self, x: Array, args: tuple[Any, ...]) -> bool:
        trial = self._trial(x, args)
        expected = getattr(primitives, self._name).__wrapped__(*trial)
        try:
            found = self._kernel()(*trial)
            cause = (
                None if found is NotImplemented or self._agree(found, expected) else "wrong results"
            )
        except Exception as error:  # A compiler or a driver can fail in any way.
            cause = f"{type(error).__name__}: {error}"
        if cause is not None:
            warnings.warn(
                f"The {self._name} kernel failed its trial on {self._place.device} ({cause}). "
                "The slower portable version is used instead.",
                RuntimeWarning,
                stacklevel=2,
            )
        return cause is None

    def _trial(self, x: Array, args: tuple[Any, ...]) -> list[Any]:
        """Arguments of the same kinds, in small integers: sums are exact, and ties are many."""
        place, rng, d = self._place, np.random.default_rng(0), x.shape[1]
        trial = [place.receive(rng.integers(-2, 3, (TRIAL_ROWS, d)), x.dtype)]
        for position, a in enumerate(args):
            if a is None or isinstance(a, int):
                trial.append(a if a is None or self._name == "top_scores" else TRIAL_CENTRES)
            elif not place.is_float(a.dtype):
                shape = (*a.shape[:-1], TRIAL_ROWS)
                trial.append(place.receive(rng.integers(TRIAL_CENTRES, size=shape), a.dtype))
            else:
                is_bias = self._name == "top_scores" and position == 1
                shape = (
                    (TRIAL_CENTRES, d)
                    if a.ndim == 2
                    else (TRIAL_CENTRES if is_bias else TRIAL_ROWS,)
                )
                trial.append(place.receive(rng.integers(3, size=shape), a.dtype))
        return trial

    def _agree(self, found: Any, expected: Any) -> bool:
        pairs = (
            zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
        )
        host = self._place.to_host
        return all(
            a.dtype == b.dtype and a.shape == b.shape and np.allclose(host(a), host(b), 1e-9, 1e-9)
            for a, b in pairs
        )
