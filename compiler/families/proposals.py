"""An R-CNN's region proposal network."""

import itertools
from typing import Any

from torch import Tensor

from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.layers import run_layers
from detc.compiler.lowering.stages import Scene
from detc.compiler.ops.boxes import clip_boxes, decode_boxes, large_enough
from detc.compiler.ops.nms import nms
from detc.compiler.ops.select import (
    DEAD,
    above,
    extend,
    keep_where,
    shuffled_top_k,
    take,
    top_k,
    zero_unless,
)
from detc.compiler.planning.plan import Plan
from detc.runtime.contract import Limit


def propose(op: Ops, plan: Plan, scene: Scene) -> tuple[Value, Value]:
    """[B,N,4] boxes on the canvas, and [B,N]: which are real. The others are zeros.

    Rows are ranked by logit, which orders them as torchvision's sigmoid does but does not saturate.
    """
    rpn: Any = plan.model.rpn
    spec, batch = plan.spec, plan.input.batch
    with op.step("model.rpn_head"):
        outputs = scene.checked(
            op, *run_layers(op, plan, rpn.head, _call, *scene.features.values())
        )
    levels = len(outputs) // 2
    with op.step("proposals.top"):
        logits, offsets, anchors = _best_per_level(op, plan, outputs[:levels], outputs[levels:])
        coder = rpn.box_coder
        boxes = decode_boxes(
            op, offsets, anchors, weights=coder.weights, max_log_scale=coder.bbox_xform_clip
        )
        boxes = clip_boxes(op, boxes, scene.resized)
    with op.step("proposals.threshold"):
        alive = large_enough(op, boxes, rpn.min_size)
        if threshold := spec["proposals.threshold.score"]:
            alive = alive & (op.Sigmoid(logits) >= threshold)
        logits = keep_where(op, alive, logits)
    with op.step("proposals.nms"):
        logits = logits.reshape(batch * levels, -1)
        logits, order = shuffled_top_k(op, logits, logits.shape[1])
        boxes = take(op, boxes.reshape(batch * levels, -1, 4), order)
        kept = nms(
            op,
            boxes,
            logits,
            None,
            iou=spec["proposals.nms.iou"],
            rounds=spec["proposals.nms.rounds"],
            limit=spec["proposals.limit.n"],
        )
    with op.step("proposals.limit"):
        best, rows = top_k(op, kept.scores.reshape(batch, -1), spec["proposals.limit.n"])
        # An unsettled row matters unless every slot is filled by a better one, from any level.
        doubt = kept.doubt.reshape(batch, -1).max(1)
        scene.flag(Limit.PROPOSAL_ROUNDS, (doubt > DEAD) & (doubt >= best[:, -1:]))
        real = best > DEAD
        chosen = take(op, take(op, boxes, kept.rows).reshape(batch, -1, 4), rows)
        proposals = zero_unless(op, real, chosen)
    op.tap("proposals.boxes", proposals)
    op.tap("proposals.logits", best)
    return proposals, real


def _best_per_level(
    op: Ops, plan: Plan, objectness: list[Value], regression: list[Value]
) -> list[Value]:
    """[B, levels * top] logits, with their offsets and anchors. A small level is padded."""
    batch, counts = plan.input.batch, plan.shapes.anchors_per_level
    top = min(plan.spec["proposals.top.n"], max(counts))
    starts = itertools.accumulate(counts, initial=0)
    levels = []
    for logits, offsets, start in zip(objectness, regression, starts, strict=False):
        logits = above(op, logits.transpose(0, 2, 3, 1).reshape(batch, -1), None)
        best, rows = top_k(op, logits, top)
        rows = extend(op, rows, top)
        offsets = take(op, offsets.transpose(0, 2, 3, 1).reshape(batch, -1, 4), rows)
        anchors = op.Gather(plan.shapes.anchors, rows + start)
        levels.append((extend(op, best, top, DEAD), offsets, anchors))
    return [op.Concat(*parts, axis=1) for parts in zip(*levels, strict=True)]


def _call(head: Any, *features: Tensor) -> list[Tensor]:
    objectness, regression = head(list(features))
    return [*objectness, *regression]
