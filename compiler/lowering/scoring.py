"""From a head's logits to scored pairs of a row and a class, and the filters on those."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering import data
from detc.compiler.lowering.data import (
    ClassTable,
    Controls,
    Logits,
    PairList,
    Pairs,
    PairTable,
    Scored,
)
from detc.compiler.ops.select import DEAD, above, keep_where, take, top_k, unravel
from detc.compiler.program.postprocess import (
    Only,
    SoftmaxScores,
    Threshold,
    Top,
    TopOfClass,
    TopOfLevel,
)


def softmax_scores(op: Ops, step: SoftmaxScores, logits: Logits) -> ClassTable:
    chances = op.Softmax(logits.values, axis=2)
    if logits.alive is not None:
        chances = keep_where(op, logits.alive[..., None], chances)
    _, count, classes = chances.shape
    every = _table(op, chances, None, step.labels)
    if not op.choices.loops or count <= data.FIRST_TRY:
        return ClassTable(every)
    # So few pairs lie among as many best rows.
    unwanted = np.where(np.isin(np.arange(classes), step.labels), 0, DEAD)
    best = (chances + unwanted).max(2)[..., 0]
    _, rows = top_k(op, above(op, best, None), data.FIRST_TRY + 1)
    return ClassTable(every, _table(op, take(op, chances, rows), rows, step.labels))


def _table(op: Ops, chances: Value, rows: Value | None, labels: tuple[int, ...]) -> PairTable:
    wanted = op.constant(labels, op.index_type)
    scores = op.Gather(chances.transpose(0, 2, 1), wanted, axis=1)
    return PairTable(scores, rows, op.constant(np.reshape(labels, (1, -1, 1)), op.index_type))


def top_of_level(op: Ops, step: TopOfLevel, logits: Logits) -> Pairs:
    """The best `n` pairs lie among the `n` best rows, a far shorter list to sort."""
    batch, keys = logits.values.shape[0], logits.values.max(2)
    if logits.centredness is not None:
        keys = _both(op, keys, logits.centredness)
    keys = above(op, keys[..., 0], None)
    levels = []
    for start, stop in itertools.pairwise([0, *itertools.accumulate(logits.per_level)]):
        rows = top_k(op, keys[:, start:stop], step.n)[1] + start
        scores = _sigmoid_scores(op, logits, rows)
        best, picks = top_k(op, above(op, scores.reshape(batch, -1), None), step.n)
        among_rows, labels = unravel(op, picks, scores.shape[2])
        levels.append((best, take(op, rows, among_rows), labels))
    return Pairs(PairList(*(op.Concat(*parts, axis=1) for parts in zip(*levels, strict=True))))


def _sigmoid_scores(op: Ops, logits: Logits, rows: Value) -> Value:
    picked = take(op, logits.values, rows)
    if logits.centredness is None:
        return op.Sigmoid(picked)
    return op.Sqrt(_both(op, picked, take(op, logits.centredness, rows)))


def _both(op: Ops, first: Value, second: Value) -> Value:
    """The product of two logits' sigmoids."""
    # ONNX Runtime's Sigmoid is good to 1e-7 absolute, which a square root would magnify.
    return 1 / ((1 + op.Exp(0 - first)) * (1 + op.Exp(0 - second)))


def top_of_class(op: Ops, step: TopOfClass, table: ClassTable) -> Pairs:
    scores, rows = top_k(op, table.every.scores, step.n)
    # The best pairs of all are the best of their classes too, unless a class keeps fewer.
    shortlist = table.shortlist if step.n > data.FIRST_TRY else None
    return Pairs(PairTable(scores, rows, table.every.labels), shortlist)


def top(op: Ops, step: Top, pairs: Pairs) -> Pairs:
    scores = pairs.every.scores
    best, picks = top_k(op, scores.reshape(scores.shape[0], -1), step.n)
    return Pairs(PairList(best, *pairs.every.identify(op, picks)))


def threshold(op: Ops, step: Threshold[Pairs], pairs: Pairs, controls: Controls | None) -> Pairs:
    every, score = pairs.every, step.score
    if controls and controls.thresholds is not None:
        cuts = _of_each_picture(op, controls.thresholds, every.labels)
    elif isinstance(score, tuple):
        cuts = _by_label(op, score, every.labels, otherwise=min(score))
    else:
        return _rescored(pairs, lambda scored: above(op, scored.scores, score))
    scores = keep_where(op, every.scores > cuts, every.scores)
    # The best pairs may all fall now, so a shortlist of them is no use.
    return replace(pairs, every=replace(every, scores=scores), shortlist=None)


def only(op: Ops, step: Only, pairs: Pairs) -> Pairs:
    wanted = [float(label in step.labels) for label in range(max(step.labels) + 1)]

    def scores_of(scored: Scored) -> Value:
        return keep_where(op, _by_label(op, wanted, scored.labels, otherwise=0) > 0, scored.scores)

    return _rescored(pairs, scores_of)


def _of_each_picture(op: Ops, table: Value, labels: Value) -> Value:
    """[B,classes] at labels of [B or 1,...]."""
    index = op.Max(op.Min(labels, table.shape[1] - 1), 0).reshape(labels.shape[0], -1)
    return take(op, table, index).reshape(table.shape[0], *labels.shape[1:])


def _by_label(op: Ops, table: Sequence[float], labels: Value, otherwise: float) -> Value:
    """A network that chooses its own labels may give one that the table lacks."""
    index = op.Max(op.Min(labels, len(table)), -1) + 1
    return op.Gather(op.constant([otherwise, *table, otherwise], FLOAT), index)


def _rescored(pairs: Pairs, scores_of: Callable[[Scored], Value]) -> Pairs:
    every, shortlist = pairs.every, pairs.shortlist
    return replace(
        pairs,
        every=replace(every, scores=scores_of(every)),
        shortlist=None if shortlist is None else replace(shortlist, scores=scores_of(shortlist)),
    )
