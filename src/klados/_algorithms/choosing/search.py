"""A whole search for k: the sweep, the scores, the choice and the chosen model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from klados._algorithms.choosing import bic, rules
from klados._algorithms.choosing.gap import gap_statistic
from klados._algorithms.choosing.structure import by_structure
from klados._algorithms.choosing.sweep import Fit, Sweep, sweep
from klados._algorithms.cluster_scores import calinski_harabasz, davies_bouldin
from klados._algorithms.kmeans.assignment import assign, label
from klados._algorithms.kmeans.effort import EFFORTS
from klados._algorithms.kmeans.fit import Clustering, Settings, kmeans
from klados._algorithms.kmeans.workspace import Workspace
from klados._algorithms.mixture.em import Climb, em
from klados._algorithms.mixture.starts import Start
from klados._algorithms.silhouette import silhouettes
from klados._backend.place import Array, to_host
from klados._backend.threads import own_threads
from klados._data.labels import read_labels
from klados._data.rows import Rows

METHODS = ("auto", "elbow", "silhouette", "calinski_harabasz", "davies_bouldin", "gap", "bic")
# Rows behind a score that takes quadratic time or many sweeps: when it decides, and when it is
# only shown.
DECIDING_ROWS = {"silhouette": 10_000, "gap": 5_000, "bic": 20_000}
SHOWN_ROWS = 2_000
# Values of k below this are fitted even if not asked for, in case the clusters are there.
CHEAP_KS = 12


@dataclass(frozen=True)
class Question:
    ks: Sequence[int]
    method: str
    spherical: bool
    #: Whether to compute the silhouette even where it does not decide.
    all_scores: bool = True
    aligned: bool = True
    references: int = 10
    covariances: str = "full"


@dataclass(frozen=True)
class Answer:
    choice: rules.Choice
    #: Host arrays with a value for each k: "inertia", the scores, and their errors.
    columns: dict[str, Array]
    #: How many rows stand behind each figure that does not cover them all.
    sampled: dict[str, int]
    #: The fit for the chosen k: a mixture if the method is "bic", and else k-means.
    fit: Clustering | Climb


def search(rows: Rows, question: Question, rng: np.random.Generator) -> Answer:
    ks, method = question.ks, question.method
    with own_threads(rows.place):
        space = Workspace.over(rows, None, spherical=question.spherical)
        # A bend at either end of the range shows only against the values of k beyond it.
        beyond = {1, *range(1, min(ks[0], CHEAP_KS)), max(1, ks[0] - 1), min(rows.n, ks[-1] + 1)}
        swept = sweep(space, sorted({*ks, *beyond}), rng)
        columns, sampled = _slow_scores(swept, question, rng)
        sampled["centres"] = swept.sample.x.shape[0]
        fit: Clustering | Climb
        if method == "bic":
            choice, fit, columns["bic"], sampled["bic"] = _best_mixture(rows, question, rng)
        else:
            choice = _choose(swept, ks, method, columns | _quick_scores(swept, ks), rng)
            fit = _final_fit(swept, choice.k, rng)
            swept = swept.with_fit(Fit.of(fit.assignment))
        columns = _quick_scores(swept, ks) | columns
    lowest = 1 if method in ("auto", "gap", "bic") else 2
    if 1 < choice.k == ks[-1] < rows.n or choice.k == ks[0] > lowest:
        edge = " That is at the edge of the range, so try a wider one."
        choice = replace(choice, reason=choice.reason + edge)
    if ks[-1] - ks[0] >= len(ks):
        choice = replace(choice, reason=f"{choice.reason} The best k may lie between those tried.")
    return Answer(choice, columns, {n: size for n, size in sampled.items() if size < rows.n}, fit)


def _choose(
    swept: Sweep,
    ks: Sequence[int],
    method: str,
    columns: dict[str, Array],
    rng: np.random.Generator,
) -> rules.Choice:
    if method == "auto":
        return by_structure(swept, ks, rng)
    if method == "elbow":
        return rules.by_elbow(swept, ks)
    if method == "gap":
        return rules.by_gap(ks, columns["gap"], columns["gap_error"])
    name = method if method == "silhouette" else f"{method.title().replace('_', '-')} score"
    return rules.by_score(name, ks, columns[method], highest=method != "davies_bouldin")


def _final_fit(swept: Sweep, k: int, rng: np.random.Generator) -> Clustering:
    """The sweep's centres for k, refined on all rows at the default effort if that helps."""
    space, start = swept.space, swept.fits[k]
    settings = Settings(EFFORTS["balanced"], init=start.centres, spherical=space.spherical)
    refined = kmeans(space.source, space.source_weights, k, settings, rng)
    if refined.assignment.inertia <= start.inertia:
        return refined
    kept = assign(space.source, space.source_weights, start.centres)
    return Clustering(kept, refined.passes, swept.sample.x.shape[0])


def _best_mixture(
    rows: Rows, question: Question, rng: np.random.Generator
) -> tuple[rules.Choice, Climb, Array, int]:
    """The choice, its mixture refined on all rows, each k's BIC, and the rows behind those."""
    ks, kind = question.ks, question.covariances
    sample = rows.sample(max(DECIDING_ROWS["bic"], 20 * ks[-1]), rng)
    climbs, scores = bic.mixtures(sample, ks, kind, rng)
    choice = bic.by_bic(ks, scores, kind)
    climb = climbs[choice.k]
    if sample.n < rows.n:
        climb = em(rows, Start(climb.mixture, climb.floor), bic.STEPS, bic.TOLERANCE)
    return choice, climb, scores, sample.n


def _quick_scores(swept: Sweep, ks: Sequence[int]) -> dict[str, Array]:
    """The figures that follow from the sweep's totals."""
    n, total = swept.space.rows.n, swept.fits[1].inertia
    scores = np.full((3, len(ks)), np.nan)
    for i, k in enumerate(ks):
        fit = swept.fits[k]
        scores[0, i] = fit.inertia
        if 1 < k < n and np.all(to_host(fit.masses) > 0):
            between = total - fit.inertia
            scores[1, i] = calinski_harabasz(between, fit.inertia, n, k) if fit.inertia else np.inf
            scores[2, i] = davies_bouldin(fit.centres, fit.radii)
    return dict(zip(("inertia", "calinski_harabasz", "davies_bouldin"), scores, strict=True))


def _slow_scores(
    swept: Sweep, question: Question, rng: np.random.Generator
) -> tuple[dict[str, Array], dict[str, int]]:
    """The silhouette and the gap, with their errors, and the rows that each was measured on."""
    columns: dict[str, Array] = {}
    sampled: dict[str, int] = {}
    source, ks = swept.space.source, question.ks
    if question.all_scores or question.method == "silhouette":
        size = DECIDING_ROWS["silhouette"] if question.method == "silhouette" else SHOWN_ROWS
        rows = source.sample(size, rng)
        columns["silhouette"], columns["silhouette_error"] = _silhouettes(swept, rows, ks)
        sampled["silhouette"] = rows.n
    if question.method == "gap":
        rows = source.sample(max(DECIDING_ROWS["gap"], 20 * ks[-1]), rng)
        columns["gap"], columns["gap_error"] = gap_statistic(
            rows,
            ks,
            spherical=question.spherical,
            aligned=question.aligned,
            references=question.references,
            rng=rng,
        )
        sampled["gap"] = rows.n
    return columns, sampled


def _silhouettes(swept: Sweep, rows: Rows, ks: Sequence[int]) -> Array:
    """The mean silhouette of `rows` for each k, and its standard error as an estimate for all."""
    labellings = {i: read_labels(label(rows, swept.fits[k].centres)) for i, k in enumerate(ks)}
    labellings = {i: labels for i, labels in labellings.items() if 1 < labels.k < rows.n}
    found, xp = np.full((2, len(ks)), np.nan), rows.place.xp
    if labellings:
        metric = "cosine" if swept.space.spherical else "euclidean"
        unseen = 1 - rows.n / swept.space.rows.n
        for i, widths in zip(
            labellings, silhouettes(rows, list(labellings.values()), metric), strict=True
        ):
            found[:, i] = float(xp.mean(widths)), (float(xp.var(widths)) * unseen / rows.n) ** 0.5
    return found
