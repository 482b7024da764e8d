"""The sums of forces between points, and the rules that turn those into steps."""

from klados._backend.place import Array, place_of
from klados._backend.primitives import gather, take_rows


def offsets(layout: Array, rows: Array, fixed: Array, others: Array) -> tuple[list[Array], Array]:
    """From the points `rows` to their columns of `others`: each axis, and the squared length."""
    gaps = []
    for axis in range(layout.shape[0]):
        gaps.append(gather(fixed[axis, :], others))
        gaps[-1] -= take_rows(layout[axis, :], rows)
    squares = gaps[0] * gaps[0]
    for gap in gaps[1:]:
        squares += gap * gap
    return gaps, squares


def pull(gaps: list[Array], strengths: Array) -> Array:
    """Each point's sum of its `offsets` times their strengths. It overwrites `gaps`."""
    xp = place_of(strengths).xp
    for gap in gaps:
        gap *= strengths
    return xp.stack([xp.sum(gap, axis=0) for gap in gaps])


class Gains:
    """Momentum, with a gain for each coordinate that grows while its force keeps its direction."""

    MOMENTUM, LONGEST = 0.8, 5.0

    def __init__(self, layout: Array) -> None:
        self._xp = place_of(layout).xp
        self._gains, self._step = self._xp.ones_like(layout), self._xp.zeros_like(layout)

    def __call__(self, forces: Array) -> Array:
        xp = self._xp
        self._gains = xp.where(forces * self._step > 0, self._gains + 0.2, 0.8 * self._gains + 0.01)
        step = self.MOMENTUM * self._step + self._gains * forces
        lengths = xp.sqrt(xp.sum(step * step, axis=0))
        self._step = step * xp.where(lengths > self.LONGEST, self.LONGEST / lengths, 1.0)
        return self._step


class Adam:
    """Steps of about one unit, along the running mean of a noisy force."""

    MEMORY, SCALE_MEMORY = 0.5, 0.9

    def __init__(self, layout: Array) -> None:
        self._xp, self._count = place_of(layout).xp, 0
        self._mean = self._squares = self._xp.zeros_like(layout)

    def __call__(self, forces: Array) -> Array:
        self._count += 1
        self._mean = self.MEMORY * self._mean + (1 - self.MEMORY) * forces
        self._squares = self.SCALE_MEMORY * self._squares + (1 - self.SCALE_MEMORY) * forces**2
        young = (1 - self.SCALE_MEMORY**self._count) ** 0.5 / (1 - self.MEMORY**self._count)
        return young * self._mean / (self._xp.sqrt(self._squares) + 1e-7)
