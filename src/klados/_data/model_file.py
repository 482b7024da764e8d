"""The model file: arrays in safetensors, and a JSON header that says how they fit together.

The header is the metadata entry "klados": {"format": 1, "model": value}. A value is a JSON scalar
or list, or an object with one key that names its kind. See docs/saving.md.
"""

import json
import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import array_api_compat as compat
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from klados._backend.place import Array, to_host
from klados._data.arrays import as_array
from klados._data.frames import Frame

FORMAT = 1
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# What parsing and rebuilding raise on a header whose entries are missing or of the wrong kind.
DAMAGE = (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def encode(value: Any, arrays: dict[str, Array], classes: Mapping[str, type]) -> Any:
    """`value` as JSON data. Its arrays are added to `arrays`, and left in their place."""

    def inner(value: Any) -> Any:
        return encode(value, arrays, classes)

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return list(map(inner, value))
    if isinstance(value, tuple):
        return {"tuple": list(map(inner, value))}
    if isinstance(value, dict):
        return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"names": inner(value.tolist())}
    if isinstance(value, np.random.Generator):
        return {"generator": inner(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": inner(value.get_state())}
    if compat.is_array_api_obj(value) or Frame.accepts(value):
        arrays[name := str(len(arrays))] = as_array(value)
        return {"array": name}
    if classes.get(type(value).__name__) is type(value):
        unsaved = getattr(value, "_unsaved", ())
        state = {name: item for name, item in vars(value).items() if name not in unsaved}
        return {"estimator": [type(value).__name__, inner(state)]}
    raise TypeError(
        f"A {type(value).__module__}.{type(value).__name__} cannot be kept in a model. It may hold "
        "klados estimators, pipelines of them, arrays, numbers and text."
    )


def decode(data: Any, array: Callable[[str], Array], classes: Mapping[str, type]) -> Any:
    """The inverse of `encode`. Only `classes` are made, and only from data."""

    def inner(data: Any) -> Any:
        return decode(data, array, classes)

    match data:
        case list():
            return list(map(inner, data))
        case {"tuple": list(items)}:
            return tuple(inner(items))
        case {"dict": list(pairs)} if all(isinstance(pair, list) for pair in pairs):
            return dict(inner(pairs))
        case {"names": list(names)}:
            return np.array(decode(names, _no_array, classes), dtype=object)
        case {"array": name}:
            return array(name)
        case {"generator": {"dict": _} as state}:
            state = _on_host(inner(state))
            bits = getattr(
                np.random, BIT_GENERATORS[BIT_GENERATORS.index(state["bit_generator"])]
            )()
            bits.state = state
            _check_position(bits.state)
            return np.random.Generator(bits)
        case {"random_state": {"tuple": _} | {"dict": _} as state}:
            legacy = np.random.RandomState()
            legacy.set_state(_on_host(inner(state)))
            _check_position(legacy.get_state(legacy=False))
            return legacy
        case {"estimator": [name, {"dict": _} as state]}:
            if name not in classes:
                raise ValueError(f"this klados has no {name}")
            # The defaults cover parameters that were added after the model was saved.
            model = classes[name]([]) if name == "Pipeline" else classes[name]()
            vars(model).update(inner(state))
            if not all(name.isidentifier() for name in vars(model)):
                raise ValueError("the name of an attribute is damaged")
            return model
        case dict():
            raise ValueError(f"the entry {list(data)[:4]} is unknown or damaged")
    return data


def _no_array(name: str) -> Array:
    raise ValueError("a list of names is damaged")


def _check_position(state: Mapping[str, Any]) -> None:
    """NumPy takes any position in a generator's buffer, and would read memory beyond it."""
    for holder, position, buffer in (
        (state["state"], "pos", "key"),
        (state, "buffer_pos", "buffer"),
    ):
        if position in holder and not 0 <= holder[position] <= len(holder[buffer]):
            raise ValueError("the state of its random generator is damaged")


def _on_host(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _on_host(item) for key, item in state.items()}
    if isinstance(state, tuple):
        return tuple(map(_on_host, state))
    return to_host(state) if compat.is_array_api_obj(state) else state


def write(path: Path, model: Any, classes: Mapping[str, type]) -> None:
    """Write beside `path` and then rename, so that `path` is always a whole file."""
    arrays: dict[str, Array] = {}
    header = json.dumps({"format": FORMAT, "model": encode(model, arrays, classes)})
    tensors = {name: np.asarray(to_host(array), order="C") for name, array in arrays.items()}
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch()
        mode = (path if path.exists() else draft).stat().st_mode
        save_file(tensors, draft, {"klados": header})
        draft.chmod(mode)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, SafetensorError) as error:
        raise OSError(f"Cannot save {path}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path, deliver: Callable[[Array], Array], classes: Mapping[str, type]) -> Any:
    """The model in the file, with each array passed through `deliver`."""
    if not path.exists():
        raise FileNotFoundError(f"The model file {path} does not exist.")
    try:
        with safe_open(path, "np") as file:
            if "klados" not in (file.metadata() or {}):
                raise ValueError("it is a safetensors file, but klados did not save it")
            header = json.loads(file.metadata()["klados"])
            if header["format"] != FORMAT:
                raise ValueError(
                    f"it has format {header['format']}, and this klados reads only up to {FORMAT}. "
                    "Upgrade klados"
                )
            # Each tensor is read once, so the arrays take no more memory than the file's size.
            unread = set(file.keys())

            def array(name: str) -> Array:
                unread.remove(name)
                return deliver(file.get_tensor(name))

            return decode(header["model"], array, classes)
    except (SafetensorError, OSError, json.JSONDecodeError, *DAMAGE) as error:
        raise ValueError(
            f"{path} is cut short, damaged or not a klados model ({error})."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}.") from error
