"""From scored pairs of a row and a class to the detections."""

from dataclasses import dataclass, replace

from detc.compiler.common import taps
from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import redo_if
from detc.compiler.graph.value import Traced
from detc.compiler.lowering import data
from detc.compiler.lowering.data import (
    Controls,
    Detections,
    Flags,
    Groups,
    Pairs,
    Scored,
    Sizes,
    Taps,
)
from detc.compiler.lowering.decoding import EncodedBoxes
from detc.compiler.ops.boxes import Iou
from detc.compiler.ops.nms import Rivals, group_shares, matrix_nms, nms, weighted_mean
from detc.compiler.ops.select import DEAD, extend, keep_where, take, top_k, zero_unless
from detc.compiler.program import postprocess
from detc.runtime.model.contract import Limit


@dataclass(frozen=True)
class _Try(Traced):
    """What some of the candidates gave. Each [B,1] says whether a bound may have changed it."""

    found: Detections
    unsettled: Value
    too_few: Value


def suppress(
    op: Ops,
    step: postprocess.Nms,
    pairs: Pairs,
    boxes: EncodedBoxes,
    resized: Sizes,
    controls: Controls | None,
) -> tuple[Detections, Flags]:
    def among(scored: Scored, count: int) -> _Try:
        best = _best(op, scored, boxes, count)
        if step.clips:
            best = replace(best, boxes=best.boxes.clipped(op, resized.values))
        return _suppressed(
            op, step, _iou(step.iou, controls), best, left_out=_has_more_than(scored, count)
        )

    most = min(step.candidates, _flat(pairs.every).shape[1])
    if op.choices.second_tries and most > 2 * (first := _first_try(pairs)):
        quick = among(pairs.shortlist or pairs.every, first)
        tried = redo_if(op, quick.too_few, quick, lambda: among(pairs.every, most))
    else:
        tried = among(pairs.every, most)
    hits = {Limit.DETECTION_ROUNDS: tried.unsettled, Limit.CANDIDATES: tried.too_few}
    return tried.found, Flags(hits)


def _iou(compiled_in: float, controls: Controls | None) -> Iou:
    return compiled_in if controls is None or controls.iou is None else controls.iou


def _first_try(pairs: Pairs) -> int:
    """A large YOLO gives ten rows for an object, and its second try runs whole branches."""
    is_large = isinstance(pairs.every, data.BestOfRows) and pairs.every.scores.shape[1] > 5000
    return 2 * data.FIRST_TRY if is_large else data.FIRST_TRY


def _suppressed(
    op: Ops, step: postprocess.Nms, iou: Iou, best: Detections, left_out: Value
) -> _Try:
    scores, rivals = best.scores, _rivals(best, agnostic=step.agnostic)
    if step.smallest_side is not None:
        scores = keep_where(op, best.boxes.large_enough(step.smallest_side), scores)
    if step.rounds is None:
        kept = matrix_nms(op, rivals, scores, iou=iou, limit=step.keep)
    else:
        kept = nms(op, rivals, scores, iou=iou, rounds=step.rounds, limit=step.keep)
    final, order = extend(op, kept.scores, step.keep, DEAD), extend(op, kept.rows, step.keep)
    classes, rows = take(op, best.classes, order), take(op, best.rows, order)
    # What was cut away ranks below every candidate, so it matters only if a slot is left.
    too_few = left_out & ~(final[:, -1:] > DEAD)
    return _Try(
        Detections(best.boxes.take(op, order), final, classes, rows), kept.doubt > DEAD, too_few
    )


def merge(
    op: Ops,
    step: postprocess.Merge,
    detections: Detections,
    pairs: Pairs,
    boxes: EncodedBoxes,
    controls: Controls | None,
) -> tuple[Detections, Flags]:
    best = _best(op, pairs.every, boxes, step.candidates)
    leaders, members = (_rivals(side, agnostic=step.agnostic) for side in (detections, best))
    # A box with no area overlaps nothing, and must still be in its own group.
    same_row = op.Equal(detections.rows[..., None], best.rows[:, None])
    itself = same_row & op.Equal(detections.classes[..., None], best.classes[:, None])
    shares = group_shares(
        op, leaders.clashes(op, members, _iou(step.iou, controls)) | itself, best.scores
    )
    means = best.boxes.map(lambda numbers: weighted_mean(op, shares, numbers))
    # Any candidate that was cut away could have moved a mean.
    flags = Flags({Limit.CANDIDATES: _has_more_than(pairs.every, step.candidates)})
    return replace(detections, boxes=means, groups=Groups(best.rows, shares)), flags


def rank(op: Ops, step: postprocess.Rank, pairs: Pairs, boxes: EncodedBoxes) -> Detections:
    best, picks = top_k(op, _flat(pairs.every), step.keep)
    rows, labels = pairs.every.identify(op, extend(op, picks, step.keep))
    return Detections(
        boxes.decoded(op, rows, labels), extend(op, best, step.keep, DEAD), labels, rows
    )


def limit(op: Ops, step: postprocess.Limit, detections: Detections) -> tuple[Detections, Taps]:
    """The boxes past the last detection are zeros, which any later head can pool."""
    best, n = detections, step.n
    scores, classes = best.scores[:, :n], best.classes[:, :n]
    boxes = best.boxes.map(lambda numbers: zero_unless(op, scores > DEAD, numbers[:, :n]))
    groups = best.groups and replace(best.groups, shares=best.groups.shares[:, :n])
    tapped = Taps({taps.BOXES: boxes.numbers, taps.SCORES: scores, taps.CLASSES: classes})
    return Detections(boxes, scores, classes, best.rows[:, :n], groups), tapped


def _flat(pairs: Scored) -> Value:
    return pairs.scores.reshape(pairs.scores.shape[0], -1)


def _best(op: Ops, pairs: Scored, boxes: EncodedBoxes, count: int) -> Detections:
    scores, picks = top_k(op, _flat(pairs), count)
    rows, labels = pairs.identify(op, picks)
    return Detections(boxes.decoded(op, rows, labels), scores, labels, rows)


def _has_more_than(pairs: Scored, count: int) -> Value:
    """[B,1], of the pairs that are alive."""
    return (_flat(pairs) > DEAD).to(FLOAT).sum(1) > count


def _rivals(found: Detections, *, agnostic: bool) -> Rivals:
    return Rivals(found.boxes, None if agnostic else found.classes)
