"""The kernels. None uses an atomic, so each gives the same bits on every run.

Rows of `x` are `stride` elements apart and are read in the type they are stored in. Every other
array is contiguous. Row offsets have 64 bits. Counts are not specialised on, so that one build
serves every block.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["n", "k"])
def top_scores(
    x: tl.tensor,
    table: tl.tensor,
    bias: tl.tensor,
    first: tl.tensor,
    columns: tl.tensor,
    values: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    stride: tl.tensor,
    D: tl.constexpr,
    FORCED: tl.constexpr,
    RANKED: tl.constexpr,
    SLOTS: tl.constexpr,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    CENTRES: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """One tile of rows against all centres. Scores never leave the registers."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live, lanes, slots = rows < n, tl.arange(0, CENTRES), tl.arange(0, SLOTS)[None, :]
    # The best so far, in no order. Slots beyond RANKED hold infinity, so they are never the worst.
    kept = tl.zeros((ROWS, SLOTS), tl.float32) + tl.where(
        slots < RANKED, -float("inf"), float("inf")
    )
    kept_at = tl.zeros((ROWS, SLOTS), tl.int32) - 1 - slots
    own, own_score = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.float32)
    if FORCED:
        own = tl.load(first + rows, live, 0).to(tl.int32)

    for start in range(0, k, CENTRES):
        centres = start + lanes
        scores = tl.zeros((ROWS, CENTRES), tl.float32)
        for offset in range(0, D, DEPTH):
            depth = offset + tl.arange(0, DEPTH)
            a = tl.load(x + rows[:, None] * stride + depth, live[:, None] & (depth < D), 0.0)
            at = centres.to(tl.int64)[None, :] * D + depth[:, None]
            b = tl.load(table + at, (centres < k)[None, :] & (depth < D)[:, None], 0.0)
            scores = tl.dot(a.to(tl.float32).to(b.dtype), b, scores, input_precision=PRECISION)
        scores += tl.load(bias + centres, centres < k, -float("inf"))[None, :]
        scores = tl.where(scores == scores, scores, -float("inf"))  # Overflow can give NaN.
        if FORCED:
            mine = centres[None, :] == own[:, None]
            own_score += tl.sum(tl.where(mine, scores, 0.0), 1)
            scores = tl.where(mine, -float("inf"), scores)
        for _ in tl.static_range(RANKED):
            top, lane = tl.max(scores, 1, return_indices=True, return_indices_tie_break_left=True)
            scores = tl.where(lanes[None, :] == lane[:, None], -float("inf"), scores)
            worst = tl.min(kept, 1)
            victim = tl.max(tl.where(kept == worst[:, None], kept_at, -1 - SLOTS), 1)
            replaced = (kept_at == victim[:, None]) & (top > worst)[:, None]
            kept = tl.where(replaced, top[:, None], kept)
            kept_at = tl.where(replaced, start + lane.to(tl.int32)[:, None], kept_at)

    out = rows
    if FORCED:
        tl.store(columns + out, own, live)
        tl.store(values + out, own_score, live)
        out += n
    kept = tl.where(slots < RANKED, kept, -float("inf"))
    for _ in tl.static_range(RANKED):
        best = tl.max(kept, 1)
        column = tl.min(tl.where(kept == best[:, None], kept_at, k), 1)
        # A row that overflowed has no best, but later steps still index with its column.
        tl.store(columns + out, tl.minimum(tl.maximum(column, 0), k - 1), live)
        tl.store(values + out, best, live)
        kept = tl.where(kept_at == column[:, None], -float("inf"), kept)
        out += n


@triton.jit(do_not_specialize=["n", "lists"])
def pair_sums(
    x: tl.tensor,
    table: tl.tensor,
    columns: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    lists: tl.tensor,
    stride: tl.tensor,
    D: tl.constexpr,
    TERM: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Each row's sum of "squares", or of "products" or squared "differences" with a table row."""
    # Programs that share rows are neighbours, so that all but one read them from the cache.
    program = tl.program_id(0).to(tl.int64)
    rows = program // lists * ROWS + tl.arange(0, ROWS)
    live, pairs = rows < n, program % lists * n + rows
    partners = rows
    if TERM != "squares":
        partners = tl.load(columns + pairs, live, 0).to(tl.int64)
    total = tl.zeros((ROWS, DEPTH), out.dtype.element_ty)
    for offset in range(0, D, DEPTH):
        depth = offset + tl.arange(0, DEPTH)
        inside = live[:, None] & (depth < D)
        a = tl.load(x + rows[:, None] * stride + depth, inside, 0.0).to(total.dtype)
        if TERM == "squares":
            total += a * a
        else:
            b = tl.load(table + partners[:, None] * D + depth, inside, 0.0)
            if TERM == "products":
                total += a * b
            else:
                total += (a - b) * (a - b)
    tl.store(out + pairs, tl.sum(total, 1), live)


@triton.jit(do_not_specialize=["n", "parts"])
def segment_sums(
    x: tl.tensor,
    order: tl.tensor,
    bounds: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    parts: tl.tensor,
    stride: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """One part of the weighted sum of one label's entries. Entry e stands for row e % n."""
    program = tl.program_id(0).to(tl.int64)
    label, part = program // parts, program % parts
    low = tl.load(bounds + label)
    length = tl.load(bounds + label + 1) - low
    start, stop = low + length * part // parts, low + length * (part + 1) // parts
    depth = tl.program_id(1) * DEPTH + tl.arange(0, DEPTH)
    total = tl.zeros((ROWS, DEPTH), out.dtype.element_ty)
    while start < stop:
        at = start + tl.arange(0, ROWS)
        entries = tl.load(order + at, at < stop, 0)
        inside = (at < stop)[:, None] & (depth < D)
        a = tl.load(x + (entries % n)[:, None] * stride + depth, inside, 0.0).to(total.dtype)
        total += a * tl.load(weights + entries, at < stop, 0.0)[:, None]
        start += ROWS
    tl.store(out + program * D + depth, tl.sum(total, 0), depth < D)


@triton.jit(do_not_specialize=["n"])
def tile_moments(
    x: tl.tensor,
    counts: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    n: tl.tensor,
    stride: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """The float64 moments of each column of one tile, skipping NaN, from one read."""
    tile = tl.program_id(0).to(tl.int64)
    rows, depth = tile * ROWS + tl.arange(0, ROWS), tl.program_id(1) * DEPTH + tl.arange(0, DEPTH)
    inside = (rows < n)[:, None] & (depth < D)
    a = tl.load(x + rows[:, None] * stride + depth, inside, 0.0).to(tl.float64)
    present = inside & (a == a)
    count = tl.sum(present.to(tl.int32), 0).to(tl.float64)
    some = tl.where(count > 0, count, 1.0)
    guess = tl.sum(tl.where(present, a, 0.0), 0) / some
    deviation = tl.where(present, a - guess[None, :], 0.0)
    error = tl.sum(deviation, 0) / some
    out = tile * D + depth
    tl.store(counts + out, count, depth < D)
    tl.store(means + out, guess + error, depth < D)
    tl.store(squares + out, tl.sum(deviation * deviation, 0) - count * error * error, depth < D)
