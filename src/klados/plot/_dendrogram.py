"""A tree of merges, drawn with its leaves down the page, where their names have room."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from klados._algorithms.hierarchy.tree import Tree
from klados._backend.place import Array
from klados._data.parameters import not_negative, whole_number
from klados._estimators.trees import _TreeClusterer
from klados.plot._style import axes, cluster_codes, colours, host, literal

# By default up to this many rows are all drawn, and a larger tree has this many leaves.
MOST_ROWS, LEAVES = 60, 30
# Inches for a leaf with a name, and the most leaves that get that much.
PITCH, MOST_NAMED = 0.17, 200
# In points.
SMALLEST_TEXT = 4.0
TRUNK = (0.25, 0.25, 0.25)


def dendrogram(
    tree: Any,
    labels: Any = None,
    *,
    leaves: int | None = None,
    n_clusters: int | None = None,
    distance_threshold: float | None = None,
    ax: Any = None,
) -> Any:
    """The top of a tree, with each cluster in a colour and the cut as a dashed line.

    Parameters
    ----------
    tree : fitted AgglomerativeClustering or DivisiveClustering, or a linkage matrix of any backend
    labels : sequence with a name for each row, optional
    leaves : int, optional
        The most leaves to draw. A leaf that stands for several rows gives their count. By default
        up to 60 rows are all drawn, and a larger tree has 30 leaves, or up to 60 to show its cut.
    n_clusters, distance_threshold : optional
        Where to cut. By default a model is cut as it was fitted, and a matrix is not cut. There is
        no line if no one height gives the cut, as can be for `max_diameter` or centroid linkage.
    """
    model = tree if isinstance(tree, _TreeClusterer) else None
    tree = _checked(tree if model is None else model.linkage_matrix_)
    n, names = tree.n, _names(labels, tree.n)
    # Below its last split, a tree that is not whole has only placeholders.
    known = n if getattr(model, "full_tree_", True) else 1 + int(np.count_nonzero(tree.heights))
    clusters = _clusters(tree, model, n_clusters, distance_threshold)
    k = 1 if clusters is None else int(clusters.max()) + 1
    if leaves is None:
        leaves = n if n <= MOST_ROWS else int(np.clip(k, LEAVES, MOST_ROWS))

    # A node's cluster is -1 if its rows are in several.
    runs = np.zeros(n, int) if clusters is None else clusters[tree.order]
    changes = np.cumsum(np.diff(runs, prepend=runs[0]) != 0)
    mixed = changes[tree.starts] != changes[tree.starts + tree.sizes - 1]
    homes = np.where(mixed, -1, runs[tree.starts])
    merges, tips = _top(tree, mixed, min(whole_number("leaves", leaves), known))

    ax = axes(ax, (6.4, max(2.4, 1 + PITCH * (len(tips) if len(tips) <= MOST_NAMED else 40))))
    shades = np.vstack([colours(k), TRUNK])[homes]
    x, y = _branches(ax, tree, merges, tips, shades)
    _name_tips(ax, tree, tips, names)
    if k > 1:
        cut = _cut(ax, tree, mixed[n:], distance_threshold or _threshold(model, n_clusters))
        # Colours repeat, so each cluster's number is on the stem that leads to it.
        stems = [(top, n + at) for at in merges[mixed[n + merges]] for top in tree.children[at]]
        for top, parent in stems if k <= MOST_ROWS else ():
            if not mixed[top]:
                at = (x[top] + x[parent]) / 2 if cut is None else cut
                box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": shades[top]}
                ax.text(at, y[top], str(homes[top]), size=8, ha="center", va="center", bbox=box)
    if len(tips) < n:
        ax.set_title(f"{n:,} rows in {len(tips):,} leaves", size="medium")
    return ax


def _checked(matrix: Any) -> Tree:
    if hasattr(matrix, "fit"):
        raise TypeError(f"{type(matrix).__name__} builds no tree. Use AgglomerativeClustering.")
    matrix = host(matrix).astype(float)
    if matrix.ndim == 2 and matrix.shape[1] == 4 and np.isfinite(matrix).all():
        children, n = matrix[:, :2], len(matrix) + 1
        each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
        if each_once and np.all(children < np.arange(n, 2 * n - 1)[:, None]):
            return Tree(children.astype(np.int64), matrix[:, 2])
    raise ValueError(
        f"This array of shape {matrix.shape} is no linkage matrix. Pass klados.linkage(X) or a "
        "fitted model."
    )


def _names(labels: Any, n: int) -> Sequence[Any]:
    if labels is None:
        return range(n)
    on_a_device = hasattr(labels, "device") and not isinstance(labels, np.ndarray)
    names = host(labels).tolist() if on_a_device else list(labels)
    if len(names) != n:
        raise ValueError(f"There are {len(names)} labels for {n} rows.")
    return names


def _clusters(tree: Tree, model: Any, k: int | None, threshold: float | None) -> Array | None:
    if k is not None and threshold is not None:
        raise ValueError("Give only one of n_clusters and distance_threshold.")
    if k is None and threshold is None:
        return None if model is None else cluster_codes(model.labels_)[1]
    if k is None:
        clusters = tree.labels(tree.heights < not_negative("distance_threshold", threshold))
    else:
        clusters = tree.labels(np.arange(tree.n - 1) < tree.n - whole_number("n_clusters", k))
    if not getattr(model, "full_tree_", True) and clusters.max() >= model.n_clusters_:
        raise ValueError("This tree was built only down to its cut. Use compute_full_tree=True.")
    return clusters


def _threshold(model: Any, k: int | None) -> float | None:
    return None if model is None or k is not None else model.distance_threshold


def _top(tree: Tree, mixed: Array, leaves: int) -> tuple[Array, Array]:
    """The merges to draw, children first, and the nodes to draw as leaves, in the tree's order.

    Nodes of several clusters are opened first, and otherwise the latest.
    """
    n, merges = tree.n, []
    tips = [(False, False, 2 - 2 * n)]
    for _ in range(min(leaves, n) - 1):
        merges.append(-heapq.heappop(tips)[2] - n)
        for child in tree.children[merges[-1]].tolist():
            heapq.heappush(tips, (child < n, not mixed[child], -child))
    nodes = np.array([-node for *_, node in tips])
    return np.array(merges[::-1], int), nodes[np.argsort(tree.starts[nodes])]


def _branches(ax: Any, tree: Tree, merges: Array, tips: Array, shades: Array) -> Array:
    """Draw a stem from each node to a bar at its parent's height. Returns where the nodes are."""
    n, children = tree.n, tree.children[merges]
    x, y = points = np.zeros((2, 2 * n - 1))
    x[n + merges], y[tips] = tree.heights[merges], np.arange(len(tips))
    for node, (first, second) in zip((n + merges).tolist(), children.tolist(), strict=True):
        y[node] = (y[first] + y[second]) / 2
    parents = np.repeat(n + merges, 2)
    children = children.ravel()
    stems = np.array([[x[children], y[children]], [x[parents], y[children]]])
    bars = np.array([[x[parents], y[children]], [x[parents], y[parents]]])
    lines = np.moveaxis(np.concatenate([bars, stems], axis=2), 2, 0)
    colour = shades[np.concatenate([parents, children])]
    width = 1.4 if len(tips) <= MOST_NAMED else 0.5
    ax.add_collection(LineCollection(list(lines), colors=colour, lw=width, capstyle="projecting"))
    top = x.max() or 1.0
    ax.set(xlim=(x.min() - 0.01 * top, 1.03 * top), ylim=(len(tips) - 0.3, -0.7), xlabel="height")
    ax.spines["left"].set_visible(False)
    return points


def _name_tips(ax: Any, tree: Tree, tips: Array, names: Sequence[Any]) -> None:
    """Names shrink to fit the axes, and are left out if they would be too small to read."""
    size = min(9.0, 0.95 * 72 * ax.bbox.height / ax.figure.dpi / len(tips))
    if size < SMALLEST_TEXT:
        ax.set_yticks([])
        return
    texts = [literal(names[tip]) if tip < tree.n else f"{tree.sizes[tip]:,} rows" for tip in tips]
    ax.set_yticks(range(len(tips)), texts, size=size)
    ax.tick_params(axis="y", length=0)
    for text, tip in zip(ax.get_yticklabels(), tips, strict=True):
        text.set_style("normal" if tip < tree.n else "italic")


def _cut(ax: Any, tree: Tree, undone: Array, threshold: float | None) -> float | None:
    """Draw and return a height between the merges made and the `undone`, if there is one."""
    below, above = tree.heights[~undone].max(initial=0.0), tree.heights[undone].min()
    if below >= above:
        return None
    if threshold is None or not below <= threshold <= above:
        threshold = below / 2 + above / 2
    ax.axvline(threshold, color="black", linestyle="--", lw=1)
    return threshold
