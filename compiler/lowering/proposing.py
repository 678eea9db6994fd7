"""From each anchor's objectness to the proposals."""

import itertools
from dataclasses import replace

from detc.compiler.common import taps
from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Objectness, Proposals, decode
from detc.compiler.ops import select
from detc.compiler.ops.boxes import clip_boxes, large_enough
from detc.compiler.ops.nms import nms
from detc.compiler.ops.select import DEAD, extend, take, top_k
from detc.compiler.program.proposals import (
    ProposalLimit,
    ProposalNms,
    ProposalThreshold,
    ProposalTop,
)
from detc.runtime.contract import Limit


def top(op: Ops, context: Context, step: ProposalTop, given: Objectness) -> Proposals:
    """A level with fewer anchors than the others' `n` is filled up."""
    batch, counts = context.batch, given.anchors.per_level
    n = min(step.n, max(counts))
    starts = itertools.accumulate(counts[:-1], initial=0)
    levels = []
    for logits, offsets, start in zip(given.logits, given.offsets, starts, strict=True):
        best, rows = top_k(op, select.above(op, _by_anchor(logits).reshape(batch, -1), None), n)
        rows = extend(op, rows, n)
        chosen = take(op, _by_anchor(offsets).reshape(batch, -1, 4), rows)
        anchors = op.Gather(given.anchors.boxes, rows + start)
        levels.append((extend(op, best, n, DEAD), chosen, anchors))
    logits, offsets, anchors = (op.Concat(*parts, axis=1) for parts in zip(*levels, strict=True))
    boxes = clip_boxes(op, decode(op, given.code, offsets, anchors), context.resized)
    return Proposals(boxes.reshape(-1, n, 4), logits.reshape(-1, n))


def _by_anchor(planes: Value) -> Value:
    return planes.transpose(0, 2, 3, 1)


def threshold(op: Ops, context: Context, step: ProposalThreshold, given: Proposals) -> Proposals:
    alive = large_enough(op, given.boxes, step.smallest_side)
    if step.score:
        alive = alive & (op.Sigmoid(given.logits) >= step.score)
    return replace(given, logits=select.keep_where(op, alive, given.logits))


def suppress(op: Ops, context: Context, step: ProposalNms, given: Proposals) -> Proposals:
    logits, order = select.shuffled_top_k(op, given.logits, given.logits.shape[1])
    boxes = take(op, given.boxes, order)
    kept = nms(op, boxes, logits, None, iou=step.iou, rounds=step.rounds, limit=step.keep)
    return Proposals(take(op, boxes, kept.rows), kept.scores, kept.doubt)


def limit(op: Ops, context: Context, step: ProposalLimit, given: Proposals) -> Proposals:
    """Merges the levels. The boxes past the last real proposal are zeros."""
    batch = context.batch
    best, rows = top_k(op, given.logits.reshape(batch, -1), step.n)
    if given.doubt is not None:
        # An unsettled row matters unless every slot is filled by a better one, from any level.
        doubt = given.doubt.reshape(batch, -1).max(1)
        context.flag(Limit.PROPOSAL_ROUNDS, (doubt > DEAD) & (doubt >= best[:, -1:]))
    boxes = select.zero_unless(op, best > DEAD, take(op, given.boxes.reshape(batch, -1, 4), rows))
    context.taps |= {taps.PROPOSAL_BOXES: boxes, taps.PROPOSAL_LOGITS: best}
    return Proposals(boxes, best)
