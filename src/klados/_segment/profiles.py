"""What each cluster of a table is like, in the table's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from klados._algorithms.encoding import Plan
from klados._backend.place import Array

# A trait is at least this many standard deviations from the whole table.
NOTABLE = 0.4
MOST_TRAITS = 3


@dataclass(frozen=True)
class Profiles:
    #: For each column, each cluster's mean or commonest category.
    typical: dict[str, list[Any]]
    #: How far each cluster is from the whole table in each feature, in standard deviations.
    contrasts: Array
    #: What sets each cluster apart, in words.
    traits: list[str]


def profile(plans: list[Plan], values: list[Array], labels: Array, k: int) -> Profiles:
    typical, contrasts, traits = {}, [], []
    for plan, column in zip(plans, values, strict=True):
        describe = _of_categories if plan.role == "category" else _of_measurements
        typical[str(plan.name)], contrast, trait = describe(plan, column, labels, k)
        contrasts.append(contrast)
        traits.append(trait)
    words = []
    for found in zip(*traits, strict=True):
        strongest = sorted(found, key=lambda trait: -trait[0])[:MOST_TRAITS]
        words.append(
            "; ".join(text for size, text in strongest if size >= NOTABLE) or "near the average"
        )
    return Profiles(typical, np.concatenate(contrasts, axis=1), words)


Description = tuple[list[Any], Array, list[tuple[float, str]]]


def _of_measurements(plan: Plan, values: Array, labels: Array, k: int) -> Description:
    """Means skip the missing cells, rather than count what they were filled with."""
    if (missing := np.isnan(values)).any():
        values, labels = values[~missing], labels[~missing]
    with np.errstate(invalid="ignore"):
        means = np.bincount(labels, values, k) / np.bincount(labels, minlength=k)
    contrast = np.nan_to_num((means - plan.mean) / plan.deviation)
    show, (less, more) = (
        (_day, ("early", "late")) if plan.role == "date" else (number, ("low", "high"))
    )
    traits = [
        (abs(z), f"{more if z > 0 else less} {plan.name} ({show(mean)}, overall {show(plan.mean)})")
        for z, mean in zip(contrast.tolist(), means.tolist(), strict=True)
    ]
    return (
        list(map(_day, means)) if plan.role == "date" else means.tolist(),
        contrast[:, None],
        traits,
    )


def _of_categories(plan: Plan, codes: Array, labels: Array, k: int) -> Description:
    width = len(plan.keys) + 1
    counts = np.bincount(labels * width + codes + 1, minlength=k * width).reshape(k, width)
    shares = counts[:, 1:] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    overall = counts[:, 1:].sum(axis=0) / len(codes)
    contrast = (shares - overall) / np.sqrt(overall * (1 - overall))
    # A rare category can be far above its usual share and still say little about the cluster.
    telling = np.where(shares >= 0.5, contrast, 0)
    traits = [
        (
            telling[j, at],
            f"{plan.name} is {plan.shown[at]} ({shares[j, at]:.0%}, overall {overall[at]:.0%})",
        )
        for j, at in enumerate(telling.argmax(axis=1))
    ]
    return [plan.shown[at] for at in shares.argmax(axis=1)], contrast, traits


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def _day(seconds: float) -> str:
    return "" if np.isnan(seconds) else str(np.datetime64(round(seconds), "s").astype("M8[D]"))
