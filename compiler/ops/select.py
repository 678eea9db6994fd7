"""Ranking and picking rows."""

import math

import numpy as np

from detc.compiler.common import taps
from detc.compiler.graph import FLOAT, Ops, Value

DEAD = taps.DEAD
_TAKEN, _FILLER = 2 * DEAD, 3 * DEAD


def keep_where(op: Ops, condition: Value, scores: Value) -> Value:
    return op.Where(condition, scores, DEAD)


def above(op: Ops, scores: Value, threshold: float | None) -> Value:
    """Removes the scores that are not above the threshold, and NaN even without one."""
    return keep_where(op, scores > (DEAD if threshold is None else threshold), scores)


def top_k(op: Ops, scores: Value, k: int) -> tuple[Value, Value]:
    """[..., N] -> the best min(k, N) scores in order, and their indices.

    Past the target's limit on K, each pass marks what it took and the next goes on from there.
    """
    k = min(k, scores.shape[-1])
    axis = len(scores.shape) - 1
    count = min(k, op.choices.max_top_k or k)
    best, indices = _one_pass(op, scores, count)
    if count == k:
        return best, indices
    marks = op.Expand(op.constant(_TAKEN), list(best.shape))
    more = top_k(op, op.ScatterElements(scores, indices, marks, axis=axis), k - count)
    return op.Concat(best, more[0], axis=axis), op.Concat(indices, more[1], axis=axis)


def _one_pass(op: Ops, scores: Value, k: int) -> tuple[Value, Value]:
    *leading, length = scores.shape
    group = round(math.sqrt(length / k))
    if length <= (op.choices.longest_top_k_row or length) or group < 2:
        best, indices = op.emit("TopK", [scores, [k]], {"axis": len(leading)}, outputs=2)
        return best, indices.to(op.index_type)
    best, indices = _through_groups(op, scores.reshape(-1, length), k, group)
    return best.reshape(*leading, k), indices.reshape(*leading, k)


def _through_groups(op: Ops, scores: Value, k: int, size: int) -> tuple[Value, Value]:
    """The best k of [B,N] lie in the k groups with the best maxima: two short rows for one long."""
    batch, length = scores.shape
    count = math.ceil(length / size)
    groups = extend(op, scores, count * size, _FILLER).reshape(batch, count, size)
    _, chosen = _one_pass(op, groups.max(2)[..., 0], k)
    # Back in their own order, so that equal scores rank as they would in one row.
    negated, _ = _one_pass(op, 0 - chosen.to(FLOAT), k)
    chosen = (0 - negated).to(op.index_type)
    best, picks = _one_pass(op, take(op, groups, chosen).reshape(batch, -1), k)
    slots, within = unravel(op, picks, size)
    indices = take(op, chosen, slots) * size + within
    # Only NaN can let a filler in, but its index must still be one of the row's.
    return best, indices if count * size == length else op.Min(indices, length - 1)


def shuffled_top_k(op: Ops, scores: Value, k: int) -> tuple[Value, Value]:
    """`top_k` of [B,N], with equal scores in a fixed but scattered order.

    A flat picture gives rows of tied neighbours. In raster order each suppresses the next, and
    NMS would need a round for every one. Scattered, the chains are only a few boxes long.
    """
    order = np.random.RandomState(0).permutation(scores.shape[1])  # a stream that never changes
    rows = op.constant(order, op.index_type)
    best, picked = top_k(op, op.Gather(scores, rows, axis=1), k)
    return best, op.Gather(rows, picked)


def first_where(op: Ops, condition: Value, count: int) -> tuple[Value, Value]:
    """[B,N] -> the first min(count, N) places at which it holds, and whether each is one."""
    earliness = op.constant(-np.arange(condition.shape[1]), FLOAT)
    best, places = top_k(op, keep_where(op, condition, earliness), count)
    return places, best > DEAD


def take(op: Ops, rows: Value, indices: Value) -> Value:
    """[B or 1, N, ...] at each picture's own [B,K] indices -> [B,K,...]."""
    batch, count, *rest = rows.shape
    if batch > 1:
        indices = indices + np.arange(batch)[:, None] * count
    return op.Gather(rows.reshape(-1, *rest), indices)


def pixel_rows(planes: Value) -> Value:
    """[B,C,H,W] -> [B*H*W,C]."""
    return planes.transpose(0, 2, 3, 1).reshape(-1, planes.shape[1])


def unravel(op: Ops, indices: Value, columns: int) -> tuple[Value, Value]:
    """Flat indices -> their rows and columns."""
    rows = indices / columns
    return rows, indices - rows * columns


def extend(op: Ops, rows: Value, count: int, fill: float = 0) -> Value:
    """[B,N,...] -> [B,count,...], with `fill` in the new rows."""
    batch, present, *rest = rows.shape
    if present == count:
        return rows
    filler = op.Expand(op.constant(fill, rows.dtype), [batch, count - present, *rest])
    return op.Concat(rows, filler, axis=1)


def zero_unless(op: Ops, alive: Value, rows: Value) -> Value:
    """[B,K] and [B,K,...] -> the rows, with zeros where not alive."""
    return op.Where(alive.reshape(*alive.shape, *[1] * (len(rows.shape) - 2)), rows, 0)
