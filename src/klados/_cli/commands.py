"""What each command does, once its options are parsed."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

import klados
from klados._backend.place import to_host
from klados._cli.files import Input, check_outputs, read_input, write_npy, write_output
from klados._data.frames import Frame, new_frame
from klados._data.spelling import Spelling
from klados._estimators.travel import pipeline


@dataclass(frozen=True)
class Reading:
    """The options that say how to read a file."""

    on: str
    column: str | None
    encoding: str
    decimal: str | None
    day_first: bool | None
    roles: list[str] | None = None

    def open(self, path: Path) -> Input:
        spelling = Spelling(self.decimal, self.day_first)
        return read_input(path, self.on, self.column, self.encoding, spelling)

    def encoder(self) -> klados.TableEncoder:
        pairs = [role.rpartition("=") for role in self.roles or ()]
        if any(not sign for _, sign, _ in pairs):
            raise ValueError("--role takes COLUMN=ROLE, such as --role zip=category.")
        roles = {name: role for name, _, role in pairs}
        return klados.TableEncoder(roles, decimal=self.decimal, day_first=self.day_first)

    def features(self, source: Input) -> tuple[Any, list[Any]]:
        """The numbers to work on, and the steps that made them. What was left out is printed."""
        if not source.is_table:
            return source.data, []
        encoder = self.encoder()
        features = klados.move(encoder.fit_transform(source.data), self.on)
        for note in [*source.notes, *encoder._notes()]:
            print(f"- {note}")
        return features, [encoder]


def cluster(
    path: Path,
    reading: Reading,
    out: Path | None,
    save: Path | None,
    report: Path | None,
    **options: Any,
) -> None:
    source = reading.open(path)
    check_outputs(source.paths, out, save, report)
    if source.is_table:
        options |= {"encoder": reading.encoder(), "on": reading.on}
    result = klados.segment(source.data, **options)
    result.notes[:0] = source.notes
    print(result)
    if out is not None:
        _write_labels(source, result.model.labels_, result._anomaly, out)
    if save is not None:
        klados.save(result, save)
    if report is not None:
        matplotlib.use("agg")
        report.write_text(result.to_html(), encoding="utf-8")


def choose_k(path: Path, reading: Reading, most: int | None, **options: Any) -> None:
    features, _ = reading.features(reading.open(path))
    search = klados.choose_k(features, None if most is None else range(1, most + 1), **options)
    columns = {"inertia": search.inertia, "drop %": search.drop}
    columns |= {name: values for name, values in search.scores.items() if "error" not in name}
    print("   k", *(f"{name:>18}" for name in columns))
    for k, *values in zip(search.ks, *columns.values(), strict=True):
        print(f"{k:4}", *(" " * 18 if np.isnan(value) else f"{value:18.5g}" for value in values))
    print(f"k={search.k}. {search.reason}")


def pca(
    path: Path, reading: Reading, components: float, out: Path | None, save: Path | None
) -> None:
    source = reading.open(path)
    check_outputs(source.paths, out, save)
    features, steps = reading.features(source)
    model = klados.PCA(
        int(components) if components >= 1 and components.is_integer() else components
    )
    projected = model.fit_transform(features)
    shares = to_host(model.explained_variance_ratio_)
    print("component  variance  running total")
    for name, share, total in zip(
        model.get_feature_names_out(), shares, shares.cumsum(), strict=True
    ):
        print(f"{name:>9}{share:10.1%}{total:15.1%}")
    if out is not None:
        blocks = map(to_host, [projected] if source.is_table else projected)
        if out.suffix.lower() == ".npy":
            write_npy(blocks, projected.shape[0], out)
        else:
            write_output(
                source, list(model.get_feature_names_out()), (list(b.T) for b in blocks), out
            )
    if save is not None:
        klados.save(pipeline(*steps, model), save)


def predict(model_path: Path, path: Path, reading: Reading, out: Path | None) -> None:
    model, source = klados.load(model_path), reading.open(path)
    check_outputs([model_path, *source.paths], out)
    if not hasattr(model, "predict"):
        raise ValueError(
            f"{model_path} holds no clusters. Save a model with `klados cluster --save`."
        )
    for note in source.notes:  # The standard output may be carrying the rows.
        print(f"klados: {note}", file=sys.stderr)
    first = model[0] if hasattr(model, "steps") else getattr(model, "encoder", None)
    data = source.data
    if isinstance(first, klados.TableEncoder):
        if not source.is_table:
            raise ValueError(f"{model_path} was fitted on a table, but {path} holds an array.")
        first.set_params(decimal=reading.decimal or source.decimal or first.decimal)
        first.set_params(
            day_first=first.day_first if reading.day_first is None else reading.day_first
        )
    elif source.is_table:
        data = _numbers_of(source, reading)
    if hasattr(model, "steps"):
        data, model = model[:-1].transform(data) if len(model) > 1 else data, model[-1]
    anomaly = model.anomaly_score(data) if hasattr(model, "anomaly_score") else None
    _write_labels(source, model.predict(data), anomaly, out)


def _numbers_of(source: Input, reading: Reading) -> Any:
    """A table whose text is read as numbers where it can be, for a model that has no encoder."""
    cells = reading.encoder()._cells(Frame(source.data))
    return new_frame(
        {c.name: c.column.to_native() if c.numbers is None else c.numbers for c in cells}, "pyarrow"
    )


def _write_labels(source: Input, labels: Any, anomaly: Any, out: Path | None) -> None:
    columns = {"cluster": klados.move(labels, "numpy")}
    if anomaly is not None:
        columns["anomaly"] = klados.move(anomaly, "numpy").round(4)
    if out is not None and out.suffix.lower() == ".npy":
        write_npy([columns["cluster"]], len(labels), out)
    else:
        write_output(source, list(columns), [list(columns.values())], out)
