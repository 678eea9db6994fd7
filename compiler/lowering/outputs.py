"""From detections on the canvas to the model's outputs, in source pixels."""

import numpy as np

from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.ops.boxes import per_corner
from detc.compiler.ops.masks import binarize, paste_masks
from detc.compiler.ops.select import zero_unless
from detc.compiler.planning.plan import Plan
from detc.runtime import contract
from detc.runtime.contract import Limit


def add_outputs(op: Ops, plan: Plan, scene: Scene, found: Detections) -> None:
    region, alive = plan.geometry.region, found.alive
    if Limit.PICTURE_SIZE in scene.limits:
        alive = alive & ~scene.limits[Limit.PICTURE_SIZE]
    ratio = per_corner(op, scene.source / scene.resized)

    def in_frame(points: Value) -> Value:
        origin = np.resize([region.left, region.top], points.shape[-1])
        return points + origin if origin.any() else points

    boxes = found.boxes * ratio
    _rows(op, plan.spec["export.outputs"], alive, in_frame(boxes), found)
    if found.masks is not None:
        with op.step("postprocess.masks"):
            masks = zero_unless(op, alive, found.masks)
            op.output(contract.MASKS, _masks(op, plan, scene, masks, boxes))
    if found.keypoints is not None:
        points, scores = found.keypoints
        points = in_frame(points * ratio[:, :, None, :2])
        visible = op.Expand(op.constant(1.0), [*scores.shape, 1])
        op.output(contract.KEYPOINTS, zero_unless(op, alive, op.Concat(points, visible, axis=3)))
        op.output(contract.KEYPOINT_SCORES, zero_unless(op, alive, scores))
    bits = [hit.to(INT32) * int(limit) for limit, hit in sorted(scene.limits.items())]
    op.output(contract.LIMITS_HIT, op.Concat(*bits, axis=1).sum(1))


def _rows(op: Ops, form: str, alive: Value, boxes: Value, found: Detections) -> None:
    classes = found.classes.to(INT32 if form == "default" else FLOAT)
    if form == "packed":
        rows = op.Concat(boxes, found.scores[..., None], classes[..., None], axis=2)
        op.output(contract.PACKED, zero_unless(op, alive, rows))
        return
    op.output(contract.COUNT, alive.to(INT32).sum(1))
    op.output(contract.BOXES, zero_unless(op, alive, boxes))
    op.output(contract.SCORES, zero_unless(op, alive, found.scores))
    op.output(contract.CLASSES, zero_unless(op, alive, classes))


def _masks(op: Ops, plan: Plan, scene: Scene, masks: Value, boxes: Value) -> Value:
    step, region = plan.spec.settings.postprocess.masks, plan.geometry.region
    if step.form == "image":
        frame, origin = (plan.input.height, plan.input.width), (region.top, region.left)
        masks = paste_masks(op, masks, boxes, scene.source, frame=frame, origin=origin)
    return masks.to(FLOAT) if step.threshold is None else binarize(op, masks, step.threshold)
