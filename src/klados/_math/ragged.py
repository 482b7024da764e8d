"""Lists of unequal length, as a few rectangles with little padding."""

import numpy as np

from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import label_counts


def rectangles(owners: Array, count: int, budget: int) -> list[tuple[Array, Array]]:
    """Entries with the ascending `owners`, in blocks of about `budget` that have like lengths.

    Each block is its owners, and a row for each with the positions of its entries, which is padded
    with the position past the last. Of the `count` owners, those with no entry are left out.
    """
    place, lengths = place_of(owners), to_host(label_counts(owners, count))
    ends, order = lengths.cumsum(), np.argsort(-lengths, stable=True)[: np.count_nonzero(lengths)]
    blocks = []
    while len(order):
        longest = int(lengths[order[0]])
        block = order[: max(1, budget // longest)]
        padding = np.cumsum(longest - lengths[block])
        wasteful = padding > budget // 16 + 0.2 * longest * np.arange(len(block))
        block = block[~np.logical_or.accumulate(wasteful)]
        order = order[len(block) :]
        picks = place.receive(ends[block] - lengths[block])[:, None] + place.arange(longest)
        inside = picks < place.receive(ends[block])[:, None]
        blocks.append((place.receive(block), place.xp.where(inside, picks, owners.shape[0])))
    return blocks
