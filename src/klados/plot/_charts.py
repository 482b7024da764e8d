"""Curves, bars and heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from klados._backend.place import Array
from klados._data.parameters import one_of, whole_number
from klados._estimators.choose_k import KSearch
from klados._estimators.neighbours import NearestNeighbors
from klados._estimators.pca import PCA
from klados._segment.result import Segmentation
from klados.plot._style import BLUE, ORANGE, axes, cluster_codes, colours, host, literal

# A heat map shows this many features: those with the largest entries.
MOST_FEATURES = 20
# Points on a curve of quantiles, such as the outline of a cluster's silhouette.
OUTLINE = 400


def curve(search: KSearch, score: str = "inertia", ax: Any = None) -> Any:
    """The inertia or one of `search.scores` against k, with the chosen k marked."""
    known = {"inertia": search.inertia} | search.scores
    values, ax = known[one_of("score", score, known)], axes(ax)
    ax.plot(search.ks, values, "o-", color=BLUE, markersize=4)
    if (error := search.scores.get(f"{score}_error")) is not None:
        ax.fill_between(search.ks, values - error, values + error, color=BLUE, alpha=0.2, lw=0)
    ax.axvline(search.k, color=ORANGE, linestyle="--", label=f"k = {search.k} ({search.method})")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="k", ylabel=score.replace("_", " "))
    ax.legend(frameon=False)
    return ax


def silhouette(values: Any, labels: Any, ax: Any = None) -> Any:
    """The result of `silhouette_samples`, sorted within each cluster, with its mean."""
    values, (names, codes), ax = host(values), cluster_codes(labels), axes(ax)
    top, middles = 0.0, []
    for code, colour in enumerate(colours(len(names))):
        size, shares = np.count_nonzero(codes == code), np.linspace(0, 1, OUTLINE)
        outline = np.quantile(values[codes == code], 1 - shares)
        ax.fill_betweenx(top + size * shares, outline, color=colour, lw=0)
        middles.append(top + size / 2)
        top += size + 0.01 * len(values)
    ax.axvline(values.mean(), color="black", linestyle="--", label=f"mean {values.mean():.2f}")
    ax.set_yticks(middles, list(map(literal, names)))
    ax.set(xlabel="silhouette", ylabel="cluster", ylim=(top, -0.08 * top))
    ax.legend(frameon=False, loc="upper right", borderaxespad=0)
    return ax


def k_distance(X: Any, min_samples: int = 5, *, metric: str = "euclidean", ax: Any = None) -> Any:
    """For each `eps`, the share of the rows that `DBSCAN` would take as core rows.

    A good `eps` is where the curve turns steeply upward. The sharpest turn is marked.
    """
    others = whole_number("min_samples", min_samples, least=2) - 1
    distances = NearestNeighbors(others, metric=metric).fit(X).kneighbors()[0][:, -1]
    shares, ax = np.linspace(0, 1, OUTLINE), axes(ax)
    eps = np.quantile(host(distances).astype(float), shares)
    # The turn is where the curve sags furthest below its chord, which far outliers must not tilt.
    ends = int(0.995 * OUTLINE)
    turn = eps[np.argmax((np.interp(shares, shares[[0, ends]], eps[[0, ends]]) - eps)[:ends])]
    ax.plot(shares, eps, color=BLUE)
    ax.axhline(turn, color=ORANGE, linestyle="--", label=f"eps = {turn:.3g}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel=f"core rows, with min_samples={min_samples}", ylabel="eps")
    ax.legend(frameon=False, loc="upper left")
    return ax


def explained_variance(pca: PCA, ax: Any = None) -> Any:
    """Each component's share of the variance, and their running total."""
    shares, ax = host(pca.explained_variance_ratio_), axes(ax)
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, color=BLUE, label="each component")
    ax.plot(numbers, shares.cumsum(), ".-", color=ORANGE, label="running total")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="components", ylabel="share of the variance", ylim=(0, 1.02))
    ax.legend(frameon=False, loc="center right")
    return ax


def loadings(pca: PCA, components: int = 5, ax: Any = None) -> Any:
    """How much each column weighs in the first `components` components."""
    weights = host(pca.components_)[:components]
    names = pca._columns or [f"x{column}" for column in range(weights.shape[1])]
    ax = _heat_map(ax, weights, names, "weight", abs(weights).max())
    ax.set_xticks(range(len(weights)), pca.get_feature_names_out()[:components])
    return ax


def profiles(segmentation: Segmentation, ax: Any = None) -> Any:
    """How far each segment of a table is from the whole, feature by feature."""
    if segmentation.encoder is None:
        raise ValueError("Only the segments of a frame have profiles to draw.")
    names, contrasts = segmentation.encoder.get_feature_names_out(), host(segmentation._contrasts)
    ax = _heat_map(ax, contrasts, names, "standard deviations from the whole", 2.0)
    ax.set(xticks=range(segmentation.k), xlabel="segment")
    return ax


def _heat_map(ax: Any, values: Array, features: Sequence[Any], unit: str, limit: float) -> Any:
    """`values` has a column for each feature. Features run down the page, where names have room."""
    shown = np.sort(np.argsort(-abs(values).max(axis=0), stable=True)[:MOST_FEATURES])
    ax, grid = axes(ax, (6.4, 1.4 + 0.26 * len(shown))), values[:, shown].T
    image = ax.imshow(grid, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    ax.set_yticks(range(len(shown)), [literal(features[at]) for at in shown])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if len(shown) < len(features):
        ax.set_title(f"the {len(shown)} strongest of {len(features)} features", size="medium")
    if len(values) <= 12:
        for (row, column), value in np.ndenumerate(grid):
            colour = "white" if abs(value) > 0.6 * limit else "black"
            text = f"{value:z.1f}" if limit >= 2 else f"{value:z.2f}"
            ax.text(column, row, text, ha="center", va="center", size="small", color=colour)
    ax.figure.colorbar(image, ax=ax, label=unit)
    return ax
