"""UMAP: neighbours pull by their membership, and rows drawn at random push.

All points move at once. Each feels every one of its edges, at the mean strength that sampling the
edges would give.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.optimize import curve_fit

from klados._algorithms.maps.affinities import by_membership
from klados._algorithms.maps.descent import Adam, offsets, pull
from klados._algorithms.maps.graph import Edges, Graph
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of
from klados._data.progress import advance

# Rows that push each point in a step. More take longer, and give a less noisy force.
DRAWN = 16
# No pair's force is stronger than this.
STRONGEST = 4.0
# The steps that place new rows, and the length of the first next to the fit's own.
PLACING = 60, 0.1


@dataclass(frozen=True)
class Umap:
    neighbours: int
    metric: Metric
    min_dist: float
    spread: float
    #: The weight of the push, next to that of a row's edges.
    repulsion: float
    learning_rate: float
    steps: int

    start_deviation = 2.5

    @cached_property
    def curve(self) -> tuple[float, float]:
        """a and b, for which 1 / (1 + a r^2b) is flat up to `min_dist` and then decays."""
        r = np.linspace(0, 3, 300)
        wanted = np.exp(np.minimum(self.min_dist / self.spread - r, 0))
        (a, b), _ = curve_fit(lambda r, a, b: 1 / (1 + a * r ** (2 * b)), r, wanted)
        return float(a / self.spread ** (2 * b)), float(b)

    def weights(self, squares: Array) -> Array:
        return by_membership(self.metric.distances(squares), math.log2(self.neighbours + 1))

    def join(self, one: Array, other: Array) -> Array:
        return one + other - one * other

    def arrange(self, graph: Graph, layout: Array, rng: np.random.Generator) -> Array:
        return self._descend(graph, layout, None, self.steps, self.learning_rate, rng)

    def settle(self, graph: Graph, layout: Array, fixed: Array, rng: np.random.Generator) -> Array:
        return self._descend(graph, layout, fixed, PLACING[0], PLACING[1] * self.learning_rate, rng)

    def _descend(
        self,
        graph: Graph,
        layout: Array,
        fixed: Array | None,
        steps: int,
        first: float,
        rng: np.random.Generator,
    ) -> Array:
        place, stepper, n = graph.place, Adam(layout), (layout if fixed is None else fixed).shape[1]
        shuffle = place.receive(np.tile(rng.permutation(n), 2))
        shifts = place.receive(rng.integers(n, size=(steps, DRAWN, 1)))

        def forces(step: int, layout: Array, shuffled: Array, edges: Edges) -> Array:
            # New rows all draw alike, so that none depends on which others come with it.
            drawn = shifts[step, ...] + (edges.rows if fixed is None else 0 * edges.rows)
            pulls = self._pulls(layout, layout if fixed is None else fixed, edges)
            return pulls + self._pushes(layout, shuffled, edges, drawn)

        for step in range(steps):
            shuffled = place.xp.take(layout if fixed is None else fixed, shuffle, axis=1)
            parts = graph.each(partial(forces, step, layout, shuffled), graph.blocks)
            layout = layout + first * (1 - step / steps) * stepper(graph.joined(parts))
            advance(graph.n)
        return layout

    def _powers(self, squares: Array) -> Array:
        """a r^2b."""
        xp, (a, b) = place_of(squares).xp, self.curve
        logs = xp.log(squares)
        logs *= b
        logs += math.log(a)
        return xp.exp(logs)

    def _pulls(self, layout: Array, fixed: Array, edges: Edges) -> Array:
        gaps, squares = offsets(layout, edges.rows, fixed, edges.others)
        squares += 1e-12
        powers = self._powers(squares)
        squares *= 1 + powers
        powers *= edges.weights
        powers /= squares
        return 4 * self.curve[1] * pull(gaps, powers)  # An edge pulls once from each of its ends.

    def _pushes(self, layout: Array, fixed: Array, edges: Edges, drawn: Array) -> Array:
        xp = place_of(layout).xp
        gaps, squares = offsets(layout, edges.rows, fixed, drawn)
        squares += 1e-3
        strengths = 2 * self.curve[1] / (squares * (1 + self._powers(squares)))
        strengths = xp.minimum(strengths, STRONGEST / xp.sqrt(squares))
        return pull(gaps, strengths) * (-self.repulsion / DRAWN * edges.degrees)
