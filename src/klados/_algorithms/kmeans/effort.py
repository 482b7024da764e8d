"""How much work each `effort` buys. All three run the same method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    #: Rows for each centre in the sample that the start is grown on.
    start_rows: int
    #: Rows for each centre that the passes after the start train on, or `None` for all rows.
    training_rows: int | None
    #: Rounds, each a full pass and then short ones, over which the push fades to none.
    rounds: int
    #: Passes in a round.
    passes: int
    #: The factor by which Hartigan's bias towards moving is first overstated.
    push: float
    #: Gambles that may fail in a row before the search for better optima ends.
    patience: int
    #: The work that gambles may take, in multiples of the rounds' own.
    gambling: float
    #: The most starts that `n_init="auto"` makes on small data.
    starts: int


EFFORTS = {
    "fast": Effort(32, 64, rounds=1, passes=3, push=3, patience=0, gambling=0, starts=1),
    "balanced": Effort(32, None, rounds=2, passes=4, push=6, patience=4, gambling=0.25, starts=1),
    "best": Effort(64, None, rounds=8, passes=5, push=8, patience=12, gambling=2, starts=10),
}
