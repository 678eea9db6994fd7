"""Faster, Mask and Keypoint R-CNN: proposals, then heads on the features pooled inside them."""

from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import MultiScaleRoIAlign

from detc.compiler.frontends.building.assembly import Assembly
from detc.compiler.frontends.pytorch.networks import in_sequence, network
from detc.compiler.frontends.shared.defaults import ROUNDS, Defaults
from detc.compiler.frontends.torchvision.attributes import Attribute
from detc.compiler.frontends.torchvision.families import poolers
from detc.compiler.frontends.torchvision.families.family import (
    TRANSFORM,
    Family,
    HeadShapes,
    Measured,
    StockPart,
    offsets_of,
)
from detc.compiler.frontends.torchvision.families.masks import finished_masks, mask_head
from detc.compiler.frontends.torchvision.families.poolers import Pools
from detc.compiler.frontends.torchvision.rules import ANCHORS, KEYPOINTS, MASKS, PROPOSALS
from detc.compiler.program import Ref, kinds
from detc.compiler.program.layers import BoxHead, BoxPool, KeypointHead, ProposalHead
from detc.compiler.program.postprocess import SoftmaxScores
from detc.compiler.program.proposals import (
    ProposalLimit,
    ProposalNms,
    ProposalThreshold,
    ProposalTop,
)
from detc.compiler.spec.resolved import ProposalSelection
from detc.compiler.spec.spec import Spec

_SMALLEST_SIDE = 1e-2


class Rcnn(Family):
    kind = GeneralizedRCNN
    attributes = (
        Attribute("proposals.top.n", "rpn._pre_nms_top_n.testing"),
        Attribute("proposals.threshold.score", "rpn.score_thresh", off_below_zero=True),
        Attribute("proposals.nms.iou", "rpn.nms_thresh"),
        Attribute("proposals.limit.n", "rpn._post_nms_top_n.testing"),
        Attribute("postprocess.threshold.score", "roi_heads.score_thresh", off_below_zero=True),
        Attribute("postprocess.nms.iou", "roi_heads.nms_thresh"),
        Attribute("postprocess.limit.n", "roi_heads.detections_per_img"),
    )
    stock_parts = (
        StockPart("", GeneralizedRCNN),
        StockPart("rpn", RegionProposalNetwork),
        StockPart("rpn.box_coder", BoxCoder),
        StockPart("roi_heads", RoIHeads),
        StockPart("roi_heads.box_coder", BoxCoder),
        StockPart("roi_heads.box_roi_pool", MultiScaleRoIAlign),
        StockPart("roi_heads.mask_roi_pool", MultiScaleRoIAlign),
        StockPart("roi_heads.keypoint_roi_pool", MultiScaleRoIAlign),
        TRANSFORM,
    )
    anchor_generator = "rpn.anchor_generator"
    classifier = "roi_heads.box_predictor"
    first_label = 1
    fewest_candidates = 2048

    def optional_steps(self, model: Any) -> set[str]:
        extras = {MASKS: model.roi_heads.has_mask(), KEYPOINTS: model.roi_heads.has_keypoint()}
        return {PROPOSALS, ANCHORS, *(step for step, has in extras.items() if has)}

    def measure(self, spec: Spec, model: Any, features: dict[str, Tensor]) -> HeadShapes:
        heads = model.roi_heads
        channels = next(iter(features.values())).shape[1]

        def pooled(pooler: Any) -> Tensor:
            return torch.empty(2, channels, *pooler.output_size)

        objectness, _ = model.rpn.head(list(features.values()))
        logits, _ = heads.box_predictor(heads.box_head(pooled(heads.box_roi_pool)))
        mask_classes = None
        if heads.has_mask() and not spec.settings.postprocess.masks.off:
            masks = heads.mask_predictor(heads.mask_head(pooled(heads.mask_roi_pool)))
            mask_classes = masks.shape[1]
        if heads.has_keypoint() and not spec.settings.postprocess.keypoints.off:
            heads.keypoint_predictor(heads.keypoint_head(pooled(heads.keypoint_roi_pool)))
        per_level = tuple(level.numel() for level in objectness)
        return HeadShapes(per_level, logits.shape[1], mask_classes)

    def bounds(self, spec: Spec, measured: Measured) -> Defaults:
        if measured.shapes.head.classes < 2:
            hint = "an R-CNN's label 0 is the background, so one kind of object takes 2 classes"
            raise spec.at("model.classes").error("this model has no class to detect", hint)
        poolers.fix_scales(spec, measured)
        found = super().bounds(spec, measured) | {"proposals.nms.rounds": ROUNDS}
        if samples := poolers.samples_needed(measured):
            found["model.roi_samples"] = samples
        if measured.model.roi_heads.has_mask():
            found["postprocess.masks.form"] = "box"
        return found

    def add_steps(self, steps: Assembly, measured: Measured, features: Ref[kinds.Features]) -> None:
        spec, heads, labels = steps.spec, measured.model.roi_heads, self.labels(measured)
        proposed, pools = _proposals(steps, measured, features), Pools(steps, measured, features)
        pyramid, pooler = pools.of("box", heads.box_roi_pool)
        pooled = steps.add(BoxPool(spec.at("model.box_pool"), pyramid, proposed, pooler)).result
        layers, code = in_sequence(heads.box_head, heads.box_predictor), offsets_of(heads.box_coder)
        head = steps.add(BoxHead(spec.at("model.box_head"), pooled, layers, code))
        table = steps.add(SoftmaxScores(spec.at("model.scores"), head.result, labels)).result
        pairs = steps.threshold(table)
        found = steps.detections(pairs, head.boxes, clips=True, smallest_side=_SMALLEST_SIDE)
        masks = keypoints = None
        if heads.has_mask() and not spec.settings.postprocess.masks.off:
            masks = steps.add(mask_head(spec, measured, labels, pools, found)).result
        if heads.has_keypoint() and not spec.settings.postprocess.keypoints.off:
            keypoints = steps.add(_keypoint_head(spec, measured, pools, found)).result
        restored = steps.restored(found, keypoints)
        steps.outputs(restored, finished_masks(steps, masks, restored) if masks else None)


def _keypoint_head(
    spec: Spec, measured: Measured, pools: Pools, found: Ref[kinds.Detections]
) -> KeypointHead:
    heads, longest = measured.model.roi_heads, max(measured.geometry.extent)
    pyramid, pooler = pools.of("keypoint", heads.keypoint_roi_pool)
    layers = in_sequence(heads.keypoint_head, heads.keypoint_predictor)
    *_, count = (
        n for m in heads.keypoint_predictor.modules() if (n := getattr(m, "out_channels", 0))
    )
    place = spec.at("model.keypoint_head")
    return KeypointHead(place, pyramid, found, pooler, layers, longest, count)


def _proposals(
    steps: Assembly, measured: Measured, features: Ref[kinds.Features]
) -> Ref[kinds.Proposals]:
    rpn, given, at = measured.model.rpn, ProposalSelection.of(steps.spec), steps.spec.at
    layers, code = network(rpn.head, _call_rpn_head), offsets_of(rpn.box_coder)
    top, score, limit = given.top, given.threshold, given.limit
    head = steps.add(
        ProposalHead(at("model.rpn_head"), features, layers, measured.shapes.anchors, code)
    )
    best = steps.add(ProposalTop(at("proposals.top"), head.result, steps.resized, top)).result
    best = steps.add(ProposalThreshold(at("proposals.threshold"), best, score, rpn.min_size)).result
    best = steps.add(
        ProposalNms(at("proposals.nms"), best, given.iou, given.rounds, keep=limit)
    ).result
    return steps.add(ProposalLimit(at("proposals.limit"), best, limit)).result


def _call_rpn_head(head: Any, *features: Tensor) -> list[Tensor]:
    objectness, regression = head(list(features))
    return [*objectness, *regression]
