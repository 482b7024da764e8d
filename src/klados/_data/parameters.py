"""Checks on the parameters that users set."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def not_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number that is not negative, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def rising_pair(name: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,) or not value[0] < value[1]:
        raise ValueError(f"{name} must be a pair (low, high) with low < high, not {value!r}.")
    return float(value[0]), float(value[1])


def generator(random_state: Any) -> np.random.Generator:
    """The host generator for a seed, a generator or a `RandomState`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        random_state = whole_number("random_state", random_state, least=0)
    return np.random.default_rng(random_state)
