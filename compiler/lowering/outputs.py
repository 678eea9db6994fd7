"""From detections on the canvas to the model's outputs, in the frame's pixels."""

import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.lowering import data
from detc.compiler.lowering.data import Detections, Flags, Keypoints, Named, Results, Sizes
from detc.compiler.lowering.reading import read
from detc.compiler.ops import prototypes
from detc.compiler.ops.boxes import Rotated, Shift, per_corner, swapped
from detc.compiler.ops.masks import binarize, paste_masks
from detc.compiler.ops.narrowing import is_narrowed
from detc.compiler.ops.select import DEAD, take, zero_unless
from detc.compiler.program.outputs import Layout, Masks, Outputs, PrototypeMasks, Restore
from detc.runtime.model import contract
from detc.runtime.model.contract import Limit
from detc.runtime.model.metadata import MaskFormat


def restore(
    op: Ops,
    step: Restore,
    detections: Detections,
    keypoints: Keypoints | None,
    source: Sizes,
    resized: Sizes,
) -> Results:
    region = step.geometry.region
    (unpad, ratio), uncrop = _way_back(op, step, source, resized), (region.left, region.top)

    boxes = detections.boxes.shifted(unpad).scaled(op, ratio)
    if step.clips:
        boxes = boxes.clipped(op, source.values)
    if keypoints is not None:
        points = _shifted(keypoints.points, unpad) * _per_point(op, ratio)
        if step.clips:
            points = op.Min(op.Max(points, 0), _per_point(op, source.values))
        keypoints = replace(keypoints, points=_shifted(points, uncrop))
    alive = detections.scores > DEAD
    for impossible in (source.flags() | resized.flags()).hits.values():
        alive = alive & ~impossible
    scores, classes = detections.scores, detections.classes
    return Results(boxes.shifted(uncrop), scores, classes, keypoints, alive, boxes)


def _way_back(op: Ops, step: Restore, source: Sizes, resized: Sizes) -> tuple[Shift, Value]:
    """What undoes the pad, and the [B,2] ratios that undo the resize."""
    nominal, ratio = step.nominal, source.values / resized.values
    if not resized.vary:
        top, left = nominal.offset if nominal else step.geometry.offset
        return (-left, -top), 1 / op.constant([nominal.scale], FLOAT) if nominal else ratio
    offset = resized.centred_in(op, step.geometry.canvas)
    if step.varying != "actual" and resized.scale is not None:
        ratio = np.ones(2) / resized.scale
        if step.varying == "nominal":
            offset = (np.array(step.geometry.canvas) - source.values * resized.scale) * 0.5
    return 0 - swapped(op, offset) if step.is_centred else (0, 0), ratio


def _shifted(points: Value, by: Shift) -> Value:
    if isinstance(by, Value):
        return points + by[:, None, None]
    return points + np.array(by) if any(by) else points


def _per_point(op: Ops, size: Value) -> Value:
    """[B,2] as (height, width) -> [B,1,1,2] as (width, height)."""
    return per_corner(op, size)[..., None, :2]


def masks(op: Ops, step: Masks, masks: data.Masks, restored: Results, source: Sizes) -> data.Masks:
    values = zero_unless(op, restored.alive, masks.values)
    if step.format.form == "image":
        corners, origin = restored.boxes_in_region.bounds(op), (step.region.top, step.region.left)
        values = paste_masks(op, values, corners, source.values, frame=step.frame, origin=origin)
    return _in_format(op, values, step.format)


def prototype_masks(
    op: Ops, step: PrototypeMasks, raw: Named, detections: Detections, restored: Results
) -> data.Masks:
    planes = raw.values[step.prototypes]
    if step.coefficients is None:
        logits = take(op, planes, detections.rows)
    else:
        logits = prototypes.blend(
            take(op, read(op, raw, step.coefficients), detections.rows), planes
        )
    alive, corners = restored.alive, restored.boxes_in_region.bounds(op)
    if step.format.form == "box":
        values = zero_unless(op, alive, prototypes.over_boxes(op, logits, corners, step.geometry))
    else:
        region = step.geometry.region
        whole = op.constant([[[0, 0, region.width, region.height]]], FLOAT)
        corners = zero_unless(op, alive, corners if step.coefficients else whole)
        values = prototypes.over_frame(op, logits, corners, step.geometry, step.frame)
    return _in_format(op, values, step.format)


def _in_format(op: Ops, masks: Value, wanted: MaskFormat) -> data.Masks:
    return data.Masks(masks if wanted.threshold is None else binarize(op, masks, wanted.threshold))


def tensors(
    op: Ops,
    step: Outputs,
    restored: Results,
    masks: data.Masks | None,
    flags: tuple[Flags, ...],
    carried: tuple[Named, ...],
) -> Named:
    alive = restored.alive
    outputs = _rows(op, step.layout, restored)
    if isinstance(restored.boxes, Rotated):
        outputs[contract.ROTATED_BOXES] = zero_unless(op, alive, restored.boxes.numbers)
    if masks is not None:
        outputs[contract.MASKS] = masks.values
    if keypoints := restored.keypoints:
        visible = op.Expand(op.constant(1.0), [*keypoints.scores.shape, 1])
        points = op.Concat(keypoints.points, visible, axis=3)
        outputs[contract.KEYPOINTS] = zero_unless(op, alive, points)
        outputs[contract.KEYPOINT_SCORES] = zero_unless(op, alive, keypoints.scores)
    for more in carried:
        outputs |= more.values
    # Finite numbers can still decode to a box that is not.
    placed = (contract.BOXES, contract.PACKED, contract.KEYPOINTS)
    broken = data.unless_finite(op, alive.shape[0], *(outputs[n] for n in placed if n in outputs))
    return Named(outputs | {contract.LIMITS_HIT: _bits(op, reduce(operator.or_, flags, broken))})


def _bits(op: Ops, flags: Flags) -> Value:
    hits = flags.hits | {Limit.NARROWED: is_narrowed(op, flags.hits[Limit.NON_FINITE])}
    bits = [hit.to(INT32) * int(limit) for limit, hit in sorted(hits.items())]
    return op.Concat(*bits, axis=1).sum(1)


def _rows(op: Ops, layout: Layout, found: Results) -> dict[str, Value]:
    alive, corners = found.alive, found.boxes.bounds(op)
    classes = found.classes.to(INT32 if layout == "default" else FLOAT)
    if layout == "packed":
        rows = op.Concat(corners, found.scores[..., None], classes[..., None], axis=2)
        return {contract.PACKED: zero_unless(op, alive, rows)}
    return {
        contract.COUNT: alive.to(INT32).sum(1),
        contract.BOXES: zero_unless(op, alive, corners),
        contract.SCORES: zero_unless(op, alive, found.scores),
        contract.CLASSES: zero_unless(op, alive, classes),
    }
