"""Greedy non-maximum suppression, exactly, in a fixed number of steps.

With S[i,j] = "i outranks j and overlaps it", greedy NMS is the one fixed point of
`keep = relu(alive - keep @ S)`. Each round settles at least one more row from the top, and the
rows above the first that changed in the last round are final.

Rows go through in blocks, each first checked against the survivors so far. Only the best `limit`
survivors matter, so the cost grows linearly with the rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import State, repeat
from detc.compiler.graph.errors import PastLimit
from detc.compiler.ops.boxes import overlaps
from detc.compiler.ops.select import DEAD, extend, keep_where, take, top_k

MAX_UNROLLED_ROUNDS = 5_000


@dataclass(frozen=True)
class Survivors:
    rows: Value
    """[B,K] indices, best first. K is `limit`, or the number of rows if that is less."""
    scores: Value
    """[B,K], and DEAD past the last survivor."""
    doubt: Value
    """[B,1]: the score of the best row that had not settled, or DEAD if the result is exact."""


def nms(
    op: Ops,
    boxes: Value,
    scores: Value,
    classes: Value | None,
    *,
    iou: float,
    rounds: int,
    limit: int,
) -> Survivors:
    """[B,N,4] boxes, in the order of their [B,N] scores. Different classes never suppress."""
    batch, count = scores.shape
    limit = min(limit, count)
    blocks = math.ceil(count / max(op.choices.nms_block, min(limit, 1024)))
    size = math.ceil(count / blocks)
    if blocks * min(rounds, size) > MAX_UNROLLED_ROUNDS and not op.choices.loops:
        reason = f"{blocks} blocks of {rounds} rounds are past the limit of {MAX_UNROLLED_ROUNDS:,}"
        raise PastLimit(op.cursor.step, reason, "lower `rounds` or `candidates`")
    # A row is known by its rank, which counts down to 1 so that ties have one order. 0 is no row.
    ranks = op.constant(np.arange(count, 0, -1)[None], FLOAT)
    alive = (scores > DEAD).to(FLOAT)
    last_alive = count + 1 - (alive * (count + 1 - ranks)).max(1)

    def block_of(rows: Value, index: Value) -> Value:
        stack = extend(op, rows, blocks * size)
        return op.Gather(stack.reshape(rows.shape[0], blocks, size, *rows.shape[2:]), index, axis=1)

    def row_of(rank: Value) -> Value:
        return (count - op.Max(rank, 1)).to(op.index_type)

    def clashes(rows: Value | None, index: Value) -> Value:
        """Which of these rows, or of the block's own, overlap which of the block's."""
        theirs = block_of(boxes, index)
        found = overlaps(op, theirs if rows is None else take(op, boxes, rows), theirs, iou)
        if classes is None:
            return found
        kinds = block_of(classes, index)
        ours = kinds if rows is None else take(op, classes, rows)
        return found & op.Equal(ours[..., None], kinds[:, None])

    def next_block(index: Value, state: State) -> tuple[State, Value]:
        best, unsettled = state
        rank, present = block_of(ranks, index), block_of(alive, index)
        free = present[:, None]
        if best.constant is None:
            free = op.Relu(free - op.Min(best, 1)[:, None] @ clashes(row_of(best), index).to(FLOAT))
        keep, changed = _converge(op, free, clashes(None, index), min(rounds, size))
        best, _ = top_k(op, op.Concat(best, keep[:, 0] * rank, axis=1), limit)
        unsettled = op.Max(unsettled, (changed[:, 0] * rank).max(1))
        more = (rank[:, -1:] > last_alive).to(FLOAT)
        return (best, unsettled), op.Relu(more - best[:, -1:])

    nothing = [op.constant(np.zeros((batch, width), np.float32)) for width in (limit, 1)]
    best, unsettled = repeat(op, blocks, nothing, next_block)
    rows = row_of(best)
    matters = (unsettled > 0) & (unsettled >= best[:, -1:])
    return Survivors(
        rows,
        keep_where(op, best > 0, take(op, scores, rows)),
        keep_where(op, matters, take(op, scores, row_of(unsettled))),
    )


def _converge(op: Ops, alive: Value, clashes: Value, rounds: int) -> State:
    """[B,1,N] and [B,N,N] -> who is kept after `rounds`, and who changed in the last one."""
    order = op.constant(np.arange(alive.shape[-1]), FLOAT)
    suppresses = (clashes & (order[:, None] < order[None])).to(FLOAT)

    def round_(_: Value, state: State) -> tuple[State, Value]:
        keep = op.Relu(alive - state[0] @ suppresses)
        changed = op.Abs(keep - state[0])
        return (keep, changed), changed

    return repeat(op, rounds, (alive, alive), round_)
