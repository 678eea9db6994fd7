"""From scored pairs of a box and a class to the final detections, for every family."""

from collections.abc import Callable

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import State, has_loops, redo_if
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.ops.boxes import clip_boxes, large_enough
from detc.compiler.ops.nms import nms
from detc.compiler.ops.select import DEAD, extend, keep_where, take, top_k, zero_unless
from detc.compiler.planning.plan import Plan
from detc.compiler.spec.spec import Spec
from detc.runtime.contract import Limit

Describe = Callable[[Value], tuple[Value, Value]]
"""[B,N] indices of pairs -> their [B,N,4] boxes and [B,N] labels."""
Select = Callable[[int], tuple[Value, Describe]]
"""N -> [B,M] scores of pairs, among which are the best N + 1 of all."""
# Most pictures need no more candidates than this, and the bound's own flag says when one does.
_FIRST_TRY = 128


def default_candidates(spec: Spec, *, floor: int) -> int:
    limit: int = spec["postprocess.limit.n"]
    return max(floor, 8 * limit)


def wanted_labels(plan: Plan) -> list[int]:
    return plan.only or list(range(plan.family.first_label, plan.shapes.classes))


def detect(
    op: Ops, plan: Plan, scene: Scene, select: Select, smallest_side: float = 0
) -> Detections:
    """Only the best `candidates` are ever decoded."""
    spec, limit = plan.spec, plan.spec["postprocess.limit.n"]
    iou, rounds = spec["postprocess.nms.iou"], spec["postprocess.nms.rounds"]

    def among(candidates: int) -> State:
        """The rows, and [B,1] for each of the two bounds: whether it may have changed them."""
        scores, describe = select(candidates)
        passed = (scores > DEAD).to(FLOAT).sum(1)
        best, pairs = top_k(op, scores, candidates)
        boxes, classes = describe(pairs)
        boxes = clip_boxes(op, boxes, scene.resized)
        if smallest_side:
            best = keep_where(op, large_enough(op, boxes, smallest_side), best)
        kept = nms(op, boxes, best, classes, iou=iou, rounds=rounds, limit=limit)
        final, rows = extend(op, kept.scores, limit, DEAD), extend(op, kept.rows, limit)
        # What was cut away ranks below every candidate, so it matters only if a slot is left.
        too_few = (passed > best.shape[1]) & ~(final[:, -1:] > DEAD)
        return take(op, boxes, rows), final, take(op, classes, rows), kept.doubt > DEAD, too_few

    with op.step("postprocess.nms"):
        bound = spec["postprocess.nms.candidates"]
        most = min(bound, select(bound)[0].shape[1])
        if has_loops(op) and op.allows("Identity") and most > 2 * _FIRST_TRY:
            quick = among(_FIRST_TRY)
            results = redo_if(op, quick[-1], quick, lambda: among(most))
        else:
            results = among(most)
    boxes, final, classes, unsettled, too_few = results
    scene.flag(Limit.DETECTION_ROUNDS, unsettled)
    scene.flag(Limit.CANDIDATES, too_few)
    with op.step("postprocess.limit"):
        alive = final > DEAD
        found = Detections(alive, zero_unless(op, alive, boxes), final, classes)
    for name in ("boxes", "scores", "classes"):
        op.tap(f"detections.{name}", getattr(found, name))
    return found
