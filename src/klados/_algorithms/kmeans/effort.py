"""How much work each `effort` buys. All three run the same method."""

import math
from dataclasses import dataclass

# A training sample has this many rows in all, and between these many for each centre. With r rows
# for each centre, the inertia is about 1/r higher than it would be with all rows.
FEWEST_TRAINED = 32768
TRAINED = (32, 256)


@dataclass(frozen=True)
class Effort:
    """The defaults are those of "balanced"."""

    #: Rows for each centre in the sample that the start is grown on, and the least in all.
    start_rows: int = 32
    fewest_start_rows: int = 16384
    #: The multiply-adds that one training pass should take, or `None` to train on all rows.
    training_work: float | None = None
    #: Rounds, each a full pass and then short ones, over which the push fades to none.
    rounds: int = 2
    #: Passes in a round.
    passes: int = 4
    #: The share that it takes of the extra rounds that come nearly free.
    leisure: float = 1.0
    #: The factor by which Hartigan's bias towards moving is first overstated.
    push: float = 6.0
    #: Swaps that lower the inertia by this share show that more of them are worth another pass.
    large_profit: float = 0.003
    #: Gambles that may fail in a row before the search for better optima ends. With none, the
    #: planned passes are all there is.
    patience: int = 4
    #: The work that gambles may take, in multiples of the rounds' own.
    gambling: float = 0.25
    #: Rows for each centre from which a start that was refined on a sample needs only to settle.
    settled_rows: float = 1000
    #: The most starts that `n_init="auto"` makes on small data.
    starts: int = 1

    def training_size(self, n: int, k: int, work_per_row: float) -> int:
        """How many rows to train on."""
        if self.training_work is None:
            return n
        affordable = int(self.training_work / work_per_row)
        return max(FEWEST_TRAINED, min(max(affordable, TRAINED[0] * k), TRAINED[1] * k))


EFFORTS = {
    "fast": Effort(
        12,
        8192,
        training_work=1.8e10,
        rounds=1,
        passes=2,
        leisure=0.25,
        large_profit=0.03,
        push=6,
        patience=0,
    ),
    "balanced": Effort(),
    "best": Effort(
        64,
        rounds=8,
        passes=5,
        push=8,
        patience=16,
        gambling=3,
        settled_rows=math.inf,
        starts=16,
    ),
}
