"""From detections on the canvas to the model's outputs, in the frame's pixels."""

from dataclasses import replace

import numpy as np

from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Detections, Results
from detc.compiler.ops import prototypes
from detc.compiler.ops.boxes import per_corner
from detc.compiler.ops.masks import binarize, paste_masks
from detc.compiler.ops.narrowing import is_narrowed
from detc.compiler.ops.select import DEAD, zero_unless
from detc.compiler.program.postprocess import Layout, Masks, Outputs, PrototypeMasks, Restore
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
    boxes = _in_region(op, context, step, found.boxes)
    if keypoints := found.keypoints:
        points = _in_region(op, context, step, keypoints.points.reshape(context.batch, -1, 2))
        keypoints = replace(keypoints, points=in_frame(points).reshape(*keypoints.points.shape))
    return Results(replace(found, boxes=in_frame(boxes), keypoints=keypoints), alive, boxes)


def _in_region(op: Ops, context: Context, step: Restore, points: Value) -> Value:
    """[B,N,2] points or [B,N,4] boxes, from the canvas."""
    nominal, count = step.nominal, points.shape[-1]
    offset = np.resize(
        (nominal.offset if nominal else context.program.geometry.offset)[::-1], count
    )
    ratio = 1 / op.constant([nominal.scale], FLOAT) if nominal else context.source / context.resized
    moved = (points - offset if offset.any() else points) * per_corner(op, ratio)[..., :count]
    if not step.clips:
        return moved
    return op.Min(op.Max(moved, 0), per_corner(op, context.source)[..., :count])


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
    return _with_masks(op, step, given, masks)


def prototype_masks(op: Ops, context: Context, step: PrototypeMasks, given: Results) -> Results:
    coefficients, planes = given.found.coefficients, context.extras.prototypes
    assert coefficients is not None and planes is not None
    frame, geometry = context.program.input, context.program.geometry
    logits, boxes = prototypes.blend(coefficients, planes), given.boxes_in_region
    if step.format.form == "box":
        masks = zero_unless(op, given.alive, prototypes.over_boxes(op, logits, boxes, geometry))
    else:
        boxes = zero_unless(op, given.alive, boxes)
        masks = prototypes.over_frame(op, logits, boxes, geometry, (frame.height, frame.width))
    return _with_masks(op, step, given, masks)


def _with_masks(op: Ops, step: Masks, given: Results, masks: Value) -> Results:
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
