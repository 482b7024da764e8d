"""Hyvärinen's fixed-point search for the turn of white data that makes its columns independent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, sqrt
from typing import TypeAlias

from klados._backend.place import Array, namespace, to_host
from klados._backend.primitives import all_finite, column_sums, product, squared_norms
from klados._backend.threads import own_threads
from klados._data.rows import Rows
from klados._math.distances import epsilon, unit_rows

#: From sources as rows, which it may overwrite: the contrast's slope at each value, and each
#: source's sum of second derivatives.
Contrast: TypeAlias = Callable[[Array], tuple[Array, Array]]

# A step that changes a direction by less than this many roundings cannot be told from none.
ROUNDINGS = 100
# The share of a step that carries into the next. It halves their number; more overshoots.
MOMENTUM = 0.7


def log_cosh(y: Array, alpha: float = 1.0) -> tuple[Array, Array]:
    slopes = namespace(y).tanh(y if alpha == 1 else alpha * y)
    return slopes, alpha * (y.shape[1] - squared_norms(slopes))


def exponential(y: Array) -> tuple[Array, Array]:
    squares = y * y
    bells = namespace(y).exp(-0.5 * squares)
    y *= bells
    squares *= bells
    bells -= squares
    return y, column_sums(bells.T)


def cubic(y: Array) -> tuple[Array, Array]:
    curvatures = 3 * squared_norms(y)
    y *= y * y
    return y, curvatures


@dataclass(frozen=True)
class Search:
    contrast: Contrast
    most_steps: int
    #: The least 1 - cos of the angle by which some direction must have yet to turn.
    tol: float


@dataclass(frozen=True)
class Unmixing:
    #: Orthonormal directions as rows, in the widest float.
    directions: Array
    steps: int
    converged: bool


def together(white: Rows, start: Array, search: Search) -> Unmixing:
    """All the directions at once, none favoured."""
    return _settle(white, start, _nearest_orthonormal, search)


def one_by_one(white: Rows, start: Array, search: Search) -> Unmixing:
    """Each direction in turn, across those before it."""
    known, steps, converged = start[:0, :], 0, True
    for row in range(start.shape[0]):
        found = _settle(white, start[row : row + 1, :], partial(_across, known), search)
        known = white.place.xp.concat([known, found.directions])
        steps, converged = max(steps, found.steps), converged and found.converged
    return Unmixing(known, steps, converged)


def _nearest_orthonormal(directions: Array) -> Array:
    left, _, right = namespace(directions).linalg.svd(directions)
    return product(left, right)


def _across(known: Array, direction: Array) -> Array:
    return unit_rows(direction - product(product(direction, known.T), known))


def _settle(
    white: Rows, start: Array, constrain: Callable[[Array], Array], search: Search
) -> Unmixing:
    """Take Newton steps until the turn that is still to come is within the tolerance.

    Judging by the last step alone would stop on the plateaus around saddle points.
    """
    xp, limit, still = white.place.xp, sqrt(2 * search.tol), 0 * start
    directions, last_move, velocity = constrain(start), still, still
    last_turn, stride, reach = inf, 1.0, 1.0
    with own_threads(white.place):
        for step in range(1, search.most_steps + 1):
            target = constrain(_newton(white, directions, search.contrast))
            # A direction and its opposite are the same source.
            target = xp.where(xp.vecdot(target, directions)[:, None] < 0, -target, target)
            move = target - directions
            sums = [xp.max(squared_norms(move)), xp.sum(move * last_move), xp.sum(last_move**2)]
            square, along, before = to_host(xp.stack(sums)).tolist()
            turn = sqrt(square)
            # Turns that shrink at a steady rate add up to a geometric series.
            allowed = limit * (1 - turn / last_turn) / reach
            if turn <= max(allowed, ROUNDINGS * epsilon(start, white.dtype)):
                return Unmixing(target, step, True)
            # Full steps can swing between two points for ever, or creep one way for long. Shorter
            # ones settle the first, and momentum hastens the second.
            stride = stride / 2 if along < -before / 2 else min(1.0, 1.25 * stride)
            push = stride * move
            if along > before / 2:
                push, reach = push + MOMENTUM * velocity, 1 / (1 - MOMENTUM)
            moved = constrain(directions + push)
            directions, velocity, last_move, last_turn = moved, moved - directions, move, turn
    return Unmixing(directions, search.most_steps, last_turn <= limit)


def _newton(white: Rows, directions: Array, contrast: Contrast) -> Array:
    place = white.place
    narrow = place.cast(directions, white.dtype)

    def totals(z: Array) -> tuple[Array, Array]:
        slopes, curvatures = contrast(product(narrow, z.T))
        return place.cast(product(slopes, z), place.wide), place.cast(curvatures, place.wide)

    pulls, curvatures = white.fold(totals)
    if not all_finite(target := pulls - curvatures[:, None] * directions):
        raise ValueError("The contrast overflows on X. Use whiten='unit-variance'.")
    return target
