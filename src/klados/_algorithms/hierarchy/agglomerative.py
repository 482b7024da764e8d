"""Trees built from the bottom up."""

import numpy as np

from klados._algorithms.duplicates import originals
from klados._algorithms.hierarchy.centroid import merge_centroids
from klados._algorithms.hierarchy.centroids import Centroids
from klados._algorithms.hierarchy.matrix import MOST_ROWS, CostMatrix
from klados._algorithms.hierarchy.reciprocal import merge_reciprocal
from klados._algorithms.hierarchy.spanning import spanning_tree
from klados._algorithms.hierarchy.tree import Tree
from klados._algorithms.hierarchy.ward import Ward
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import take_rows

LINKAGES = ("ward", "single", "complete", "average", "centroid")
# Up to this many rows, Ward is quicker on a matrix, which takes at most 32 MB.
WARD_MATRIX_ROWS = 2000


def agglomerate(points: Array, linkage: str, metric: Metric) -> Tree:
    if linkage == "single":
        tree = spanning_tree(Index(points, manhattan=metric.manhattan))
        return Tree(tree.children, metric.distances(tree.heights))
    if linkage in ("ward", "centroid") and metric.manhattan:
        raise ValueError(
            f"The {linkage} linkage is about means, which do not suit the Manhattan metric. "
            "Use another metric, or the average linkage."
        )
    # Equal rows merge first. Left in, they would tie with each other in every round.
    sources = to_host(originals(points))
    (copies,) = np.nonzero(sources != np.arange(len(sources)))
    distinct, sizes = np.unique(sources, return_counts=True)
    if len(distinct) == 1:
        return Tree.of(sources[copies], copies, np.zeros(len(copies)))
    if len(copies):
        points = take_rows(points, place_of(points).receive(distinct))
    first, second, heights = _merges(points, sizes, linkage, metric)
    return Tree.of(
        np.r_[sources[copies], distinct[first]],
        np.r_[copies, distinct[second]],
        np.r_[np.zeros(len(copies)), heights],
        in_order=linkage == "centroid",
    )


def _merges(points: Array, sizes: Array, linkage: str, metric: Metric) -> tuple[Array, ...]:
    n = len(sizes)
    if linkage in ("complete", "average"):
        if n > MOST_ROWS:
            raise ValueError(
                f"The {linkage} linkage holds the distance between every pair of rows, so it takes "
                f"at most {MOST_ROWS:,} different rows, and X has {n:,}. Use the ward or single "
                "linkage, whose memory is linear."
            )
        return merge_reciprocal(CostMatrix(points, sizes, linkage, metric), n)
    if linkage == "ward" and n <= WARD_MATRIX_ROWS:
        first, second, squares = merge_reciprocal(CostMatrix(points, sizes, linkage, metric), n)
    elif linkage == "ward":
        first, second, squares = merge_reciprocal(Ward(Centroids.of(points, sizes)), n)
    else:
        first, second, squares = merge_centroids(Centroids.of(points, sizes))
    return first, second, metric.distances(squares)
