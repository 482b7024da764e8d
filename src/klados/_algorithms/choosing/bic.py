"""Choosing k by the Bayesian information criterion of Gaussian mixtures (Schwarz, 1978)."""

from collections.abc import Sequence

import numpy as np

from klados._algorithms.choosing.rules import Choice
from klados._algorithms.mixture.em import Climb, em
from klados._algorithms.mixture.gaussians import Mixture
from klados._algorithms.mixture.passes import log_likelihood
from klados._algorithms.mixture.starts import Starter
from klados._backend.place import Array, to_host
from klados._data.rows import Rows
from klados._math.moments import Moments

# A fit that stops early makes the next k look better, so these go further than the usual ones.
STEPS = 200
TOLERANCE = 2e-4
# Components too small for a covariance may hold one row, or this share of them, as outliers.
OUTLIERS = 0.01
# A lead below this is weak evidence: it is a ratio of about 20 between the two models' odds.
CLEAR_LEAD = 6.0


def mixtures(
    rows: Rows, ks: Sequence[int], kind: str, rng: np.random.Generator
) -> tuple[dict[int, Climb], Array]:
    """A mixture for each k, and its criterion. That is NaN where the fit is degenerate."""
    starter, climbs = Starter(rows, kind, None, rows.fold(Moments.of)), {}
    scores = np.full(len(ks), np.nan)
    for i, k in enumerate(ks):
        climbs[k] = em(rows, starter.by_method("kmeans", k, rng, varied=False), STEPS, TOLERANCE)
        if not _is_degenerate(mixture := climbs[k].mixture, rows.n):
            scores[i] = mixture.bic(log_likelihood(rows, mixture), rows.n)
    return climbs, scores


def _is_degenerate(mixture: Mixture, n: int) -> bool:
    """Whether the likelihood comes from covariances that have too few rows to give them a width."""
    (k, d), masses = mixture.means.shape, n * to_host(mixture.weights)
    if mixture.kind == "tied":
        return n < k + d + 1
    fewest = d + 2 if mixture.kind == "full" else 3
    return round(masses[masses < fewest - 0.5].sum()) > max(1, OUTLIERS * n)


def by_bic(ks: Sequence[int], scores: Array, kind: str) -> Choice:
    order = [i for i in np.argsort(scores, stable=True) if not np.isnan(scores[i])]
    if not order:
        raise ValueError(
            f"X has too few rows for {kind} covariances at any of these k. Try smaller ones, fewer "
            "columns, or a simpler covariance_type such as 'diag'."
        )
    best = order[0]
    reason = f"The BIC of {kind} Gaussians is lowest at k={ks[best]}: {scores[best]:,.1f}"
    if len(order) > 1:
        lead = scores[order[1]] - scores[best]
        reason += f", which is {lead:,.1f} below the next best, k={ks[order[1]]}"
        reason += ", and so only weak evidence" if lead < CLEAR_LEAD else ""
    reason += "."
    if ks[best] > 1:
        reason += " A cluster that is not Gaussian may take several components."
    if skipped := len(ks) - len(order):
        reason += f" It is undefined for {skipped} of the k, where components have too few rows."
    return Choice(ks[best], reason)
