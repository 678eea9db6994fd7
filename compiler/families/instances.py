"""The heads that an R-CNN runs on its detections: masks and keypoints."""

from typing import Any

from torch import nn

from detc.compiler.families.poolers import Pool
from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.detect import wanted_labels
from detc.compiler.lowering.layers import forward, run_layers
from detc.compiler.lowering.live_rows import on_detections
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.ops.keypoints import find_keypoints
from detc.compiler.ops.masks import class_logits, select_class
from detc.compiler.planning.plan import Plan


def masks(op: Ops, plan: Plan, scene: Scene, pool: Pool, found: Detections) -> Value:
    heads: Any = plan.model.roi_heads
    layers, last = _split_last_layer(heads.mask_predictor)

    def head(scene: Scene, boxes: Value, classes: Value) -> list[Value]:
        module = nn.Sequential(heads.mask_head, *layers)
        (hidden,) = run_layers(op, plan, module, forward, pool(scene, boxes))
        _require_classes(plan, hidden.shape[1] if last is None else last.out_channels)
        with op.step("postprocess.masks"):
            if last is None:
                logits = select_class(op, hidden, classes)
            else:
                weight, bias = (op.constant(p.detach().numpy()) for p in last.parameters())
                logits = class_logits(op, hidden, classes, weight.reshape(bias.size, -1), bias)
            scores = op.Sigmoid(scene.checked(op, logits)[0])
            return [scores.reshape(*classes.shape, *scores.shape[1:])]

    with op.step("model.mask_head"):
        return on_detections(op, scene, found, head)[0]


def _require_classes(plan: Plan, known: int) -> None:
    if known <= wanted_labels(plan)[-1]:
        message = f"the mask head has {known} classes, and the box head {plan.shapes.classes}"
        raise plan.spec.error("model", message, "replace its predictor too, or add `masks(off)`")


def _split_last_layer(predictor: nn.Module) -> tuple[list[nn.Module], nn.Conv2d | None]:
    """Sets apart a last layer that has one plain row of weights for each class."""
    if type(predictor).forward is nn.Sequential.forward and not predictor._forward_hooks:
        *layers, last = predictor._modules.values()
        if type(last) is nn.Conv2d and last.bias is not None and not last._forward_hooks:
            form = (last.kernel_size, last.stride, last.padding, last.groups)
            if form == ((1, 1), (1, 1), (0, 0), 1) and not last._forward_pre_hooks:
                return [layer for layer in layers if layer is not None], last
    return [predictor], None


def keypoints(
    op: Ops, plan: Plan, scene: Scene, pool: Pool, found: Detections
) -> tuple[Value, Value]:
    heads: Any = plan.model.roi_heads

    def head(scene: Scene, boxes: Value, classes: Value) -> list[Value]:
        module = nn.Sequential(heads.keypoint_head, heads.keypoint_predictor)
        maps = run_layers(op, plan, module, forward, pool(scene, boxes))
        with op.step("postprocess.keypoints"):
            heatmaps, longest = scene.checked(op, *maps)[0], max(plan.geometry.extent)
            points, scores = find_keypoints(op, heatmaps, boxes.reshape(-1, 4), longest=longest)
            return [points.reshape(*classes.shape, -1, 2), scores.reshape(*classes.shape, -1)]

    with op.step("model.keypoint_head"):
        points, scores = on_detections(op, scene, found, head)
    return points, scores
