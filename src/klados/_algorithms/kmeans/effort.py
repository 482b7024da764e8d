"""How much work each `effort` buys. All three run the same method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """The defaults are those of "balanced"."""

    #: Rows for each centre in the sample that the start is grown on.
    start_rows: int = 32
    #: Rows for each centre that the passes after the start train on, or `None` for all rows.
    training_rows: int | None = None
    #: Rounds, each a full pass and then short ones, over which the push fades to none.
    rounds: int = 2
    #: Passes in a round.
    passes: int = 4
    #: The share that it takes of the extra rounds that come nearly free.
    leisure: float = 1.0
    #: The factor by which Hartigan's bias towards moving is first overstated.
    push: float = 6.0
    #: Gambles that may fail in a row before the search for better optima ends. With none, the
    #: planned passes are all there is.
    patience: int = 4
    #: The work that gambles may take, in multiples of the rounds' own.
    gambling: float = 0.25
    #: The most starts that `n_init="auto"` makes on small data.
    starts: int = 1


EFFORTS = {
    "fast": Effort(12, training_rows=40, rounds=1, passes=2, leisure=0.4, push=3, patience=0),
    "balanced": Effort(),
    "best": Effort(64, rounds=8, passes=5, push=8, patience=16, gambling=3, starts=16),
}
