"""From detections on the canvas to the model's outputs, in the frame's pixels."""

from dataclasses import replace

import numpy as np

from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Detections, Results
from detc.compiler.ops.boxes import per_corner
from detc.compiler.ops.masks import binarize, paste_masks
from detc.compiler.ops.narrowing import is_narrowed
from detc.compiler.ops.select import DEAD, zero_unless
from detc.compiler.program.postprocess import Layout, Masks, Outputs, Restore
from detc.runtime import contract
from detc.runtime.contract import Limit

Tensors = dict[str, Value]


def restore(op: Ops, context: Context, step: Restore, found: Detections) -> Results:
    region = context.program.geometry.region

    def in_frame(points: Value) -> Value:
        origin = np.resize([region.left, region.top], points.shape[-1])
        return points + origin if origin.any() else points

    alive = found.scores > DEAD
    if Limit.PICTURE_SIZE in context.limits:
        alive = alive & ~context.limits[Limit.PICTURE_SIZE]
    ratio = per_corner(op, context.source / context.resized)
    boxes = found.boxes * ratio
    if keypoints := found.keypoints:
        keypoints = replace(keypoints, points=in_frame(keypoints.points * ratio[:, :, None, :2]))
    return Results(replace(found, boxes=in_frame(boxes), keypoints=keypoints), alive, boxes)


def masks(op: Ops, context: Context, step: Masks, given: Results) -> Results:
    assert given.found.masks is not None
    masks = zero_unless(op, given.alive, given.found.masks)
    if step.format.form == "image":
        frame, region = context.program.input, context.program.geometry.region
        masks = paste_masks(
            op,
            masks,
            given.boxes_in_region,
            context.source,
            frame=(frame.height, frame.width),
            origin=(region.top, region.left),
        )
    if step.format.threshold is not None:
        masks = binarize(op, masks, step.format.threshold)
    return replace(given, found=replace(given.found, masks=masks))


def tensors(op: Ops, context: Context, step: Outputs, given: Results) -> Tensors:
    found, alive = given.found, given.alive
    outputs = _rows(op, step.layout, alive, found)
    if found.masks is not None:
        outputs[contract.MASKS] = found.masks
    if keypoints := found.keypoints:
        visible = op.Expand(op.constant(1.0), [*keypoints.scores.shape, 1])
        points = op.Concat(keypoints.points, visible, axis=3)
        outputs[contract.KEYPOINTS] = zero_unless(op, alive, points)
        outputs[contract.KEYPOINT_SCORES] = zero_unless(op, alive, keypoints.scores)
    context.flag(Limit.NARROWED, is_narrowed(op, context.limits[Limit.NON_FINITE]))
    bits = [hit.to(INT32) * int(limit) for limit, hit in sorted(context.limits.items())]
    return outputs | {contract.LIMITS_HIT: op.Concat(*bits, axis=1).sum(1)}


def _rows(op: Ops, layout: Layout, alive: Value, found: Detections) -> Tensors:
    classes = found.classes.to(INT32 if layout == "default" else FLOAT)
    if layout == "packed":
        rows = op.Concat(found.boxes, found.scores[..., None], classes[..., None], axis=2)
        return {contract.PACKED: zero_unless(op, alive, rows)}
    return {
        contract.COUNT: alive.to(INT32).sum(1),
        contract.BOXES: zero_unless(op, alive, found.boxes),
        contract.SCORES: zero_unless(op, alive, found.scores),
        contract.CLASSES: zero_unless(op, alive, classes),
    }
