"""The heads that run on the detections: masks and keypoints."""

from dataclasses import replace

from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Detections, Keypoints
from detc.compiler.lowering.live_rows import on_detections
from detc.compiler.lowering.networks import run_network
from detc.compiler.lowering.pooling import lay_out, pool
from detc.compiler.ops.keypoints import find_keypoints
from detc.compiler.ops.masks import class_logits, select_class
from detc.compiler.program.networks import KeypointHead, MaskHead


def mask_head(op: Ops, context: Context, step: MaskHead, found: Detections) -> Detections:
    def head(context: Context, boxes: Value, classes: Value) -> list[Value]:
        pooled = context.call(op, "model.mask_pool", lambda: pool(op, context, step.pooler, boxes))
        (hidden,) = run_network(op, step.network, pooled)
        if (layer := step.last_layer) is None:
            logits = select_class(op, hidden, classes)
        else:
            weight, bias = op.constant(layer.weight), op.constant(layer.bias)
            logits = class_logits(op, hidden, classes, weight, bias)
        context.check_finite(op, logits)
        return [op.Sigmoid(logits).reshape(*classes.shape, *logits.shape[1:])]

    lay_out(op, context, step.pooler)  # now, since the pooling itself may be inside a Loop
    (masks,) = on_detections(op, context, found, head)
    return replace(found, masks=masks)


def keypoint_head(op: Ops, context: Context, step: KeypointHead, found: Detections) -> Detections:
    longest = max(context.program.geometry.extent)

    def head(context: Context, boxes: Value, classes: Value) -> list[Value]:
        pooled = context.call(
            op, "model.keypoint_pool", lambda: pool(op, context, step.pooler, boxes)
        )
        (heatmaps,) = run_network(op, step.network, pooled)
        context.check_finite(op, heatmaps)
        points, scores = context.call(
            op,
            "postprocess.keypoints",
            lambda: find_keypoints(op, heatmaps, boxes.reshape(-1, 4), longest=longest),
        )
        return [points.reshape(*classes.shape, -1, 2), scores.reshape(*classes.shape, -1)]

    lay_out(op, context, step.pooler)
    return replace(found, keypoints=Keypoints(*on_detections(op, context, found, head)))
