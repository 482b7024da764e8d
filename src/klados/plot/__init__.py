"""Plots, on matplotlib (the `plot` extra).

Each takes arrays of any backend and an optional `ax`, and returns the axes that it drew on.
"""

from klados.plot._charts import (
    curve,
    explained_variance,
    k_distance,
    loadings,
    profiles,
    silhouette,
)
from klados.plot._dendrogram import dendrogram
from klados.plot._overview import as_png, overview
from klados.plot._scatter import scatter

__all__ = [
    "as_png",
    "curve",
    "dendrogram",
    "explained_variance",
    "k_distance",
    "loadings",
    "overview",
    "profiles",
    "scatter",
    "silhouette",
]
