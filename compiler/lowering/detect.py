"""From scored pairs of a box and a class to the final detections, for every family."""

from collections.abc import Callable

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.ops.boxes import clip_boxes, large_enough
from detc.compiler.ops.nms import nms
from detc.compiler.ops.select import DEAD, extend, keep_where, take, top_k, zero_unless
from detc.compiler.planning.plan import Plan
from detc.compiler.spec.spec import Spec
from detc.runtime.contract import Limit

Describe = Callable[[Value], tuple[Value, Value]]
"""[B,N] indices of pairs -> their [B,N,4] boxes and [B,N] labels."""


def default_candidates(spec: Spec, *, floor: int) -> int:
    limit: int = spec["postprocess.limit.n"]
    return max(floor, 8 * limit)


def wanted_labels(plan: Plan) -> list[int]:
    return plan.only or list(range(plan.family.first_label, plan.shapes.classes))


def detect(
    op: Ops, plan: Plan, scene: Scene, scores: Value, describe: Describe, smallest_side: float = 0
) -> Detections:
    """Only the best `candidates` of the [B,N] scores are ever decoded."""
    spec, limit = plan.spec, plan.spec["postprocess.limit.n"]
    with op.step("postprocess.nms"):
        best, pairs = top_k(op, scores, spec["postprocess.nms.candidates"])
        boxes, classes = describe(pairs)
        boxes = clip_boxes(op, boxes, scene.resized)
        if smallest_side:
            best = keep_where(op, large_enough(op, boxes, smallest_side), best)
        iou, rounds = spec["postprocess.nms.iou"], spec["postprocess.nms.rounds"]
        kept = nms(op, boxes, best, classes, iou=iou, rounds=rounds, limit=limit)
        scene.flag(Limit.DETECTION_ROUNDS, kept.doubt > DEAD)
        passed = (scores > DEAD).to(FLOAT).sum(1)
    with op.step("postprocess.limit"):
        final, rows = extend(op, kept.scores, limit, DEAD), extend(op, kept.rows, limit)
        alive = final > DEAD
        # What was cut away ranks below every candidate, so it matters only if a slot is left.
        scene.flag(Limit.CANDIDATES, (passed > best.shape[1]) & ~alive[:, -1:])
        picked = zero_unless(op, alive, take(op, boxes, rows))
        found = Detections(alive, picked, final, take(op, classes, rows))
    for name in ("boxes", "scores", "classes"):
        op.tap(f"detections.{name}", getattr(found, name))
    return found
