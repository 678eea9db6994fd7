"""Faster, Mask and Keypoint R-CNN: proposals, then heads on the features pooled inside them."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import MultiScaleRoIAlign

from detc.compiler.families import instances, poolers
from detc.compiler.families.family import TRANSFORM, Family, Lowered
from detc.compiler.families.proposals import propose
from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.detect import default_candidates, detect, wanted_labels
from detc.compiler.lowering.layers import forward, run_layers
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.ops.boxes import decode_boxes
from detc.compiler.ops.select import above, keep_where, take, unravel
from detc.compiler.planning.plan import Geometry, Plan, Shapes
from detc.compiler.spec.spec import Spec

_SMALLEST_SIDE = 1e-2


class Rcnn(Family):
    kind = GeneralizedRCNN
    knobs: ClassVar = {
        "proposals.top.n": "rpn._pre_nms_top_n.testing",
        "proposals.threshold.score": "rpn.score_thresh",
        "proposals.nms.iou": "rpn.nms_thresh",
        "proposals.limit.n": "rpn._post_nms_top_n.testing",
        "postprocess.threshold.score": "roi_heads.score_thresh",
        "postprocess.nms.iou": "roi_heads.nms_thresh",
        "postprocess.limit.n": "roi_heads.detections_per_img",
    }
    lowered: ClassVar[Lowered] = {
        "": (GeneralizedRCNN, "forward eager_outputs"),
        "rpn": (
            RegionProposalNetwork,
            "forward filter_proposals _get_top_n_idx pre_nms_top_n post_nms_top_n",
        ),
        "rpn.box_coder": (BoxCoder, "decode decode_single"),
        "roi_heads": (RoIHeads, "forward postprocess_detections has_mask"),
        "roi_heads.box_coder": (BoxCoder, "decode decode_single"),
        **{f"roi_heads.{h}_roi_pool": (MultiScaleRoIAlign, "forward") for h in poolers.HEADS},
        **TRANSFORM,
    }
    anchor_generator = "rpn.anchor_generator"
    first_label = 1

    def steps(self, model: Any) -> set[str]:
        heads = model.roi_heads
        extras = {
            "postprocess.masks": heads.has_mask(),
            "postprocess.keypoints": heads.has_keypoint(),
        }
        return {"proposals", "model.anchors", *(step for step, has in extras.items() if has)}

    def measure(self, model: Any, features: dict[str, Tensor]) -> tuple[list[int], int]:
        objectness, _ = model.rpn.head(list(features.values()))
        heads = model.roi_heads
        channels = next(iter(features.values())).shape[1]
        pooled = torch.empty(2, channels, *heads.box_roi_pool.output_size)
        logits, _ = heads.box_predictor(heads.box_head(pooled))
        return [level.numel() for level in objectness], logits.shape[1]

    def settle(self, spec: Spec, model: Any, geometry: Geometry, shapes: Shapes) -> dict[str, Any]:
        if shapes.classes < 2:
            hint = "an R-CNN's label 0 is the background, so one kind of object takes 2 classes"
            raise spec.error("model.classes", "this model has no class to detect", hint)
        found = poolers.settle(spec, model.roi_heads, geometry, shapes)
        found["postprocess.nms.candidates"] = default_candidates(spec, floor=2048)
        if model.roi_heads.has_mask():
            found["postprocess.masks.form"] = "box"
        return found

    def lower(self, op: Ops, plan: Plan, scene: Scene) -> Detections:
        pools = poolers.Pooling(op, plan, scene)
        found = _boxes(op, plan, scene, pools("box"))
        if plan.has("postprocess.masks"):
            found = replace(found, masks=instances.masks(op, plan, scene, pools("mask"), found))
        if plan.has("postprocess.keypoints"):
            points = instances.keypoints(op, plan, scene, pools("keypoint"), found)
            found = replace(found, keypoints=points)
        return found


def _boxes(op: Ops, plan: Plan, scene: Scene, pool: poolers.Pool) -> Detections:
    heads: Any = plan.model.roi_heads
    proposals, proposed = propose(op, plan, scene)
    batch, count = proposed.shape
    with op.step("model.box_head"):
        head = nn.Sequential(heads.box_head, heads.box_predictor)
        pooled = pool(scene, proposals)
        logits, offsets = scene.checked(op, *run_layers(op, plan, head, forward, pooled))
        op.tap("pooled.box", pooled)
        op.tap("head.logits", logits)
        op.tap("head.offsets", offsets)
    labels = op.constant(wanted_labels(plan), op.index_type)
    with op.step("postprocess.threshold"):
        scores = op.Gather(op.Softmax(logits, axis=1), labels, axis=1).reshape(batch, count, -1)
        scores = keep_where(op, proposed[..., None], scores).reshape(batch, -1)
        scores = above(op, scores, plan.spec["postprocess.threshold.score"])

    def describe(pairs: Value) -> tuple[Value, Value]:
        rows, columns = unravel(op, pairs, labels.shape[0])
        classes = op.Gather(labels, columns)
        own = take(op, offsets.reshape(batch, -1, 4), rows * plan.shapes.classes + classes)
        weights, clip = heads.box_coder.weights, heads.box_coder.bbox_xform_clip
        anchors = take(op, proposals, rows)
        return decode_boxes(op, own, anchors, weights=weights, max_log_scale=clip), classes

    return detect(op, plan, scene, lambda _: (scores, describe), smallest_side=_SMALLEST_SIDE)
