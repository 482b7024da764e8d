"""The generated parts of the manual. `python -m tests.pages` rewrites them."""

import inspect
from pathlib import Path

from sklearn.base import BaseEstimator

import klados
from tests.catalogue import CATALOGUE

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- generated -->\n"


def capabilities():
    lines = [
        "| estimator | NumPy, torch, Array API | fits streams and Dask | new rows | `partial_fit` |"
    ]
    lines.append("| --- " * 5 + "|")
    for name, entry in {type(entry.model).__name__: entry for entry in CATALOGUE}.items():
        abilities = True, entry.streams, entry.uses_new_rows, hasattr(entry.model, "partial_fit")
        lines.append(
            " | ".join([f"| `{name}`", *("yes" if able else "no" for able in abilities)]) + " |"
        )
    return lines


def signature(thing):
    found = inspect.signature(thing)
    plain = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(found.replace(parameters=plain, return_annotation=found.empty))


def members(kind):
    """The public methods and properties that klados defines for a class."""
    owners = [base for base in kind.__mro__ if base.__module__.startswith("klados.")]
    names = {name for base in owners for name in vars(base) if not name.startswith("_")}
    names -= set(inspect.signature(kind).parameters)
    return sorted(name for name in names if not name.startswith("set_"))


def reference():
    lines = []
    for module, prefix in ((klados, ""), (klados.plot, "plot.")):
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            is_result = inspect.isclass(thing) and not issubclass(
                thing, BaseEstimator | klados.Stream
            )
            lines += [f"### {prefix}{name}", "", inspect.getdoc(thing).split("\n\n")[0], ""]
            lines += [] if is_result else [f"`{prefix}{name}{signature(thing)}`", ""]
            if inspect.isclass(thing):
                lines += ["Has " + ", ".join(f"`{member}`" for member in members(thing)) + ".", ""]
    return lines[:-1]


def pages():
    """Each page with a generated part, and the text that it should have."""
    for name, lines in (("methods.md", capabilities()), ("api.md", reference())):
        head = (DOCS / name).read_text().partition(MARK)[0]
        yield DOCS / name, "\n".join([head + MARK, *lines, ""])


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
