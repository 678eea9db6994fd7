"""From a head's logits to scored pairs of a row and a class, and the filters on those."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering import data
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import PairList, Pairs, PairTable, Predictions, Scored
from detc.compiler.ops.select import DEAD, above, keep_where, take, top_k, unravel
from detc.compiler.program.postprocess import (
    Only,
    SoftmaxScores,
    Threshold,
    Top,
    TopOfClass,
    TopOfLevel,
)


def softmax_scores(op: Ops, context: Context, step: SoftmaxScores, given: Predictions) -> Pairs:
    chances = op.Softmax(given.logits, axis=2)
    if given.alive is not None:
        chances = keep_where(op, given.alive[..., None], chances)
    _, count, classes = chances.shape
    every = _table(op, chances, None, step.labels)
    if not op.choices.loops or count <= data.FIRST_TRY:
        return Pairs(every, given.boxes)
    # So few pairs lie among as many best rows.
    unwanted = np.where(np.isin(np.arange(classes), step.labels), 0, DEAD)
    best = (chances + unwanted).max(2)[..., 0]
    _, rows = top_k(op, above(op, best, None), data.FIRST_TRY + 1)
    return Pairs(every, given.boxes, _table(op, take(op, chances, rows), rows, step.labels))


def _table(op: Ops, chances: Value, rows: Value | None, labels: tuple[int, ...]) -> PairTable:
    wanted = op.constant(labels, op.index_type)
    scores = op.Gather(chances.transpose(0, 2, 1), wanted, axis=1)
    return PairTable(scores, rows, op.constant(np.reshape(labels, (1, -1, 1)), op.index_type))


def top_of_level(op: Ops, context: Context, step: TopOfLevel, given: Predictions) -> Pairs:
    """The best `n` pairs lie among the `n` best rows, a far shorter list to sort."""
    best_logits = given.logits.max(2)
    keys = best_logits if given.centredness is None else _both(op, best_logits, given.centredness)
    keys = above(op, keys[..., 0], None)
    levels = []
    for start, stop in itertools.pairwise([0, *itertools.accumulate(given.per_level)]):
        rows = top_k(op, keys[:, start:stop], step.n)[1] + start
        scores = _sigmoid_scores(op, given, rows)
        best, picks = top_k(op, above(op, scores.reshape(context.batch, -1), None), step.n)
        among_rows, labels = unravel(op, picks, scores.shape[2])
        levels.append((best, take(op, rows, among_rows), labels))
    every = PairList(*(op.Concat(*parts, axis=1) for parts in zip(*levels, strict=True)))
    return Pairs(every, given.boxes)


def _sigmoid_scores(op: Ops, given: Predictions, rows: Value) -> Value:
    logits = take(op, given.logits, rows)
    if given.centredness is None:
        return op.Sigmoid(logits)
    return op.Sqrt(_both(op, logits, take(op, given.centredness, rows)))


def _both(op: Ops, first: Value, second: Value) -> Value:
    """The product of two logits' sigmoids."""
    # ONNX Runtime's Sigmoid is good to 1e-7 absolute, which a square root would magnify.
    return 1 / ((1 + op.Exp(0 - first)) * (1 + op.Exp(0 - second)))


def top_of_class(op: Ops, context: Context, step: TopOfClass, given: Pairs) -> Pairs:
    table = given.every
    assert isinstance(table, PairTable) and table.rows is None
    scores, rows = top_k(op, table.scores, step.n)
    # The best pairs of all are the best of their classes too, unless a class keeps fewer.
    shortlist = given.shortlist if step.n > data.FIRST_TRY else None
    return Pairs(PairTable(scores, rows, table.labels), given.boxes, shortlist)


def top(op: Ops, context: Context, step: Top, given: Pairs) -> Pairs:
    best, picks = top_k(op, given.every.scores.reshape(context.batch, -1), step.n)
    return Pairs(PairList(best, *given.every.identify(op, picks)), given.boxes)


def threshold(op: Ops, context: Context, step: Threshold, given: Pairs) -> Pairs:
    if not isinstance(score := step.score, tuple):
        return _rescored(given, lambda pairs: above(op, pairs.scores, score))
    cuts = op.Gather(op.constant(score, FLOAT), given.every.labels)
    scores = keep_where(op, given.every.scores > cuts, given.every.scores)
    # The best pairs may all fall now, so a shortlist of them is no use.
    return Pairs(replace(given.every, scores=scores), given.boxes)


def only(op: Ops, context: Context, step: Only, given: Pairs) -> Pairs:
    wanted = np.isin(np.arange(len(context.program.class_names)), step.labels).astype(np.float32)
    return _rescored(
        given, lambda pairs: keep_where(op, op.Gather(wanted, pairs.labels) > 0, pairs.scores)
    )


def _rescored(given: Pairs, scores_of: Callable[[Scored], Value]) -> Pairs:
    every, shortlist = given.every, given.shortlist
    return Pairs(
        replace(every, scores=scores_of(every)),
        given.boxes,
        None if shortlist is None else replace(shortlist, scores=scores_of(shortlist)),
    )
