"""The command's options. Nothing heavy is imported until one of its commands runs."""

import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Find structure in a table or in embeddings.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

File = Annotated[
    Path, Argument(help="CSV, Parquet, .npy or .safetensors; or a quoted glob of shards.")
]
On = Annotated[str, Option(help="Where to compute: auto, numpy, torch:cuda, cupy, ...")]
Metric = Annotated[str, Option(help="euclidean or cosine.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Out = Annotated[Path | None, Option(help="Write each row's results: .csv, .tsv, .parquet or .npy.")]
Save = Annotated[Path | None, Option(help="Write the model.")]
Role = Annotated[
    list[str] | None, Option(help="COLUMN=number|date|category|drop. May be repeated.")
]
Column = Annotated[str | None, Option(help="The tensor or list column that holds the embeddings.")]
Encoding = Annotated[str, Option(help="The text encoding of a CSV file.")]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, '.' or ',', where 1,234 is ambiguous.")
]
DayFirst = Annotated[
    bool | None, Option("--day-first/--month-first", help="Where 01/02/2024 is ambiguous.")
]


def _commands() -> Any:
    return import_module("klados._cli.commands")


@app.command()
def cluster(
    file: File,
    k: Annotated[
        int | None, Option("-k", help="The number of segments; chosen by default.")
    ] = None,
    metric: Metric = "euclidean",
    on: On = "auto",
    out: Out = None,
    save: Save = None,
    report: Annotated[Path | None, Option(help="Write an HTML page.")] = None,
    seed: Seed = 0,
    role: Role = None,
    column: Column = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Divide the rows into segments, and say what each is like."""
    reading = _commands().Reading(on, column, encoding, decimal, day_first, role)
    _commands().cluster(file, reading, out, save, report, k=k, metric=metric, random_state=seed)


@app.command("choose-k")
def choose_k(
    file: File,
    max_k: Annotated[int | None, Option(help="The largest k to try.")] = None,
    method: Annotated[str, Option(help="auto, elbow, silhouette, gap, bic, ...")] = "auto",
    covariance_type: Annotated[
        str, Option(help="For bic: full, tied, diag or spherical.")
    ] = "full",
    metric: Metric = "euclidean",
    on: On = "auto",
    seed: Seed = 0,
    role: Role = None,
    column: Column = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Say how many clusters there are, or that there are none."""
    reading = _commands().Reading(on, column, encoding, decimal, day_first, role)
    options = {"method": method, "covariance_type": covariance_type, "metric": metric}
    _commands().choose_k(file, reading, max_k, random_state=seed, **options)


@app.command()
def pca(
    file: File,
    components: Annotated[float, Option("-n", help="A count, or a share of the variance.")] = 0.9,
    on: On = "auto",
    out: Out = None,
    save: Save = None,
    role: Role = None,
    column: Column = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Project the rows onto their principal components. A table is scaled first."""
    reading = _commands().Reading(on, column, encoding, decimal, day_first, role)
    _commands().pca(file, reading, components, out, save)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A file from `klados cluster --save` or `klados.save`.")],
    file: File,
    on: On = "auto",
    out: Out = None,
    column: Column = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Label new rows with a saved model. Without --out, print them as CSV."""
    _commands().predict(
        model, file, _commands().Reading(on, column, encoding, decimal, day_first), out
    )


@app.command()
def backends() -> None:
    """List the places that can compute here, and why the others cannot."""
    found = import_module("klados").backends()
    print(
        *found, *(f"{name} is not usable: {why}" for name, why in found.unusable.items()), sep="\n"
    )


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"klados: {message}", file=sys.stderr
        )
        try:
            app(arguments, prog_name="klados")
        except (ValueError, TypeError, OSError, MemoryError) as error:
            sys.exit(f"klados: {' '.join(str(error).split()) or type(error).__name__}")
