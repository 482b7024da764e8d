"""t-SNE: neighbours pull by their affinity, and all pairs push by their share of the potential."""

from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np

from klados._algorithms.maps.affinities import by_perplexity
from klados._algorithms.maps.descent import Adam, Gains, offsets, pull
from klados._algorithms.maps.field import field_of
from klados._algorithms.maps.graph import Edges, Graph
from klados._backend.place import Array, place_of
from klados._data.progress import advance

# The most steps with exaggerated pulls, which are otherwise the first third.
EXAGGERATED = 250
# The steps that place new rows, and the length of the first.
PLACING = 60, 0.5


@dataclass(frozen=True)
class Tsne:
    perplexity: float
    exaggeration: float
    #: In scikit-learn's units, or `None` for the largest that is stable.
    learning_rate: float | None
    steps: int

    start_deviation = 1e-2

    @property
    def neighbours(self) -> int:
        return max(1, int(3 * self.perplexity))

    def weights(self, squares: Array) -> Array:
        return by_perplexity(squares, self.perplexity)

    def join(self, one: Array, other: Array) -> Array:
        return (one + other) / 2

    def arrange(self, graph: Graph, layout: Array, rng: np.random.Generator) -> Array:
        early = min(EXAGGERATED, self.steps // 3)
        for steps, factor in ((early, self.exaggeration), (self.steps - early, 1.0)):
            rate = 1 / factor if self.learning_rate is None else 4 * self.learning_rate / graph.n
            stepper = Gains(layout)
            for _ in range(steps):
                jobs = [partial(_pulls, layout, layout, edges) for edges in graph.blocks]
                pushes, *pulls = graph.each(call, [partial(_pushes, layout), *jobs])
                layout = layout + stepper(rate * (factor * graph.joined(pulls) + pushes))
                advance(graph.n)
        return layout - graph.place.xp.mean(layout, axis=1, keepdims=True)

    def settle(self, graph: Graph, layout: Array, fixed: Array, rng: np.random.Generator) -> Array:
        field, stepper = field_of(fixed), Adam(layout)
        crowding = _crowding(field(fixed)[0])
        for length in np.linspace(PLACING[1], 0, PLACING[0], endpoint=False).tolist():
            pulls = graph.each(partial(_pulls, layout, fixed), graph.blocks)
            layout = layout + length * stepper(graph.joined(pulls) + field(layout)[1] / crowding)
            advance(graph.n)
        return layout


def divergence(graph: Graph, layout: Array) -> float:
    """Kullback and Leibler's, of the layout's similarities from the affinities."""
    xp, crowding, total = graph.place.xp, _crowding(field_of(layout)(layout)[0]), 0.0
    for edges in graph.blocks:
        ratios = (
            edges.weights * crowding * (1 + offsets(layout, edges.rows, layout, edges.others)[1])
        )
        total += float(xp.sum(edges.weights * xp.log(xp.where(ratios > 0, ratios, 1.0))))
    return total / graph.n


def _pulls(layout: Array, fixed: Array, edges: Edges) -> Array:
    gaps, squares = offsets(layout, edges.rows, fixed, edges.others)
    squares += 1
    return pull(gaps, edges.weights / squares)


def _pushes(layout: Array) -> Array:
    potentials, pushes = field_of(layout)(layout)
    return pushes / _crowding(potentials)


def _crowding(potentials: Array) -> Array:
    """The mean potential at a point, less its own share."""
    xp = place_of(potentials).xp
    return xp.abs(xp.mean(potentials) - 1) + 1e-6
