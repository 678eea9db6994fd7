"""From scored pairs of a row and a class to the detections."""

from dataclasses import replace

from detc.compiler.common import taps
from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import State, redo_if
from detc.compiler.lowering import data
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Detections, Extras, Keypoints, Pairs, Scored
from detc.compiler.ops.boxes import clip_boxes, large_enough
from detc.compiler.ops.nms import nms
from detc.compiler.ops.select import DEAD, extend, keep_where, take, top_k, zero_unless
from detc.compiler.program import postprocess
from detc.runtime.contract import Limit


def suppress(op: Ops, context: Context, step: postprocess.Nms, given: Pairs) -> Detections:
    def among(pairs: Scored, candidates: int) -> State:
        """The rows, and [B,1] for each of the two bounds: whether it may have changed them."""
        scores = pairs.scores.reshape(context.batch, -1)
        passed = (scores > DEAD).to(FLOAT).sum(1)
        best, picks = top_k(op, scores, candidates)
        rows, labels = pairs.identify(op, picks)
        boxes = given.boxes.decoded(op, rows, labels)
        boxes = clip_boxes(op, boxes, context.resized) if step.clips else boxes
        if step.smallest_side is not None:
            best = keep_where(op, large_enough(op, boxes, step.smallest_side), best)
        groups = None if step.agnostic else labels
        kept = nms(op, boxes, best, groups, iou=step.iou, rounds=step.rounds, limit=step.keep)
        final, order = extend(op, kept.scores, step.keep, DEAD), extend(op, kept.rows, step.keep)
        # What was cut away ranks below every candidate, so it matters only if a slot is left.
        too_few = (passed > best.shape[1]) & ~(final[:, -1:] > DEAD)
        origins = [take(op, rows, order)] if context.extras != Extras() else []
        found = take(op, boxes, order), final, take(op, labels, order)
        return *found, *origins, kept.doubt > DEAD, too_few

    most = min(step.candidates, given.every.scores.size // context.batch)
    if op.choices.loops and most > 2 * data.FIRST_TRY:
        quick = among(given.shortlist or given.every, data.FIRST_TRY)
        results = redo_if(op, quick[-1], quick, lambda: among(given.every, most))
    else:
        results = among(given.every, most)
    *found, unsettled, too_few = results
    context.flag(Limit.DETECTION_ROUNDS, unsettled)
    context.flag(Limit.CANDIDATES, too_few)
    return _with_extras(op, context.extras, *found)


def rank(op: Ops, context: Context, step: postprocess.Rank, given: Pairs) -> Detections:
    best, picks = top_k(op, given.every.scores.reshape(context.batch, -1), step.keep)
    rows, labels = given.every.identify(op, extend(op, picks, step.keep))
    boxes, scores = given.boxes.decoded(op, rows, labels), extend(op, best, step.keep, DEAD)
    return _with_extras(op, context.extras, boxes, scores, labels, rows)


def _with_extras(
    op: Ops, extras: Extras, boxes: Value, scores: Value, classes: Value, rows: Value | None = None
) -> Detections:
    found = Detections(boxes, scores, classes)
    if rows is not None and extras.coefficients is not None:
        found = replace(found, coefficients=take(op, extras.coefficients, rows))
    if rows is not None and extras.keypoints is not None:
        own = take(op, extras.keypoints, rows)
        has_scores = own.shape[3] == 3
        heights = own[..., 2] if has_scores else op.Expand(op.constant(1.0), list(own.shape[:3]))
        found = replace(found, keypoints=Keypoints(own[..., :2], heights))
    return found


def limit(op: Ops, context: Context, step: postprocess.Limit, given: Detections) -> Detections:
    """The boxes past the last detection are zeros, which any later head can pool."""
    scores, classes = given.scores[:, : step.n], given.classes[:, : step.n]
    boxes = zero_unless(op, scores > DEAD, given.boxes[:, : step.n])
    context.taps |= {taps.BOXES: boxes, taps.SCORES: scores, taps.CLASSES: classes}
    return replace(given, boxes=boxes, scores=scores, classes=classes)
