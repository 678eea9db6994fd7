"""Everything that torchvision considered for a picture, from its own heads and box coders."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection import FCOS
from torchvision.models.detection.ssd import SSD
from torchvision.ops import clip_boxes_to_image

from detc.compiler.verification.matching import Rows
from detc.compiler.verification.reference import Reference, Trace
from detc.compiler.verification.selection import Contest, Slack

Entrants = tuple[Tensor, Tensor, Tensor]
"""Boxes, scores and groups that share one `top` cut."""


def proposal_contest(reference: Reference, trace: Trace, slack: Slack) -> Contest:
    rpn, features = reference.model.rpn, list(trace.features.values())
    objectness, regression = rpn.head(features)
    anchors = rpn.anchor_generator(trace.images, features)[0].split([o.numel() for o in objectness])
    levels = []
    for level, (logits, offsets) in enumerate(zip(objectness, regression, strict=True)):
        scores = logits[0].permute(1, 2, 0).flatten().double().sigmoid()
        boxes = rpn.box_coder.decode_single(
            offsets[0].permute(1, 2, 0).reshape(-1, 4), anchors[level]
        )
        levels.append((boxes, scores, torch.full(scores.shape, level)))
    threshold = rpn.score_thresh if rpn.score_thresh > 0 else -1
    rows, last_in, first_out = _cut(levels, rpn.pre_nms_top_n(), threshold, trace, slack)
    assert rows.labels is not None
    rules = (threshold, rpn.min_size, rpn.nms_thresh, rpn.post_nms_top_n())
    return Contest(Rows(rows.boxes, rows.scores), rows.labels, last_in, first_out, *rules)


def detection_contest(
    reference: Reference, trace: Trace, proposals: Tensor | None, slack: Slack
) -> Contest:
    """On the canvas. An R-CNN's candidates come from the given proposals."""
    owner = getattr(reference.model, "roi_heads", reference.model)
    if proposals is not None:
        entrants, top, smallest = _of_box_head(owner, trace, proposals), None, 1e-2
    else:
        entrants = _of_dense_head(owner, trace, slack)
        top, smallest = owner.topk_candidates, -np.inf
    rows, last_in, first_out = _cut(entrants, top, owner.score_thresh, trace, slack)
    assert rows.labels is not None
    wanted = np.isin(rows.labels, reference.plan.only or rows.labels)
    rows = Rows(rows.boxes[wanted], rows.scores[wanted], labels := rows.labels[wanted])
    rules = (owner.score_thresh, smallest, owner.nms_thresh, owner.detections_per_img)
    return Contest(rows, labels, last_in[wanted], first_out[wanted], *rules)


def _of_box_head(heads: Any, trace: Trace, proposals: Tensor) -> Iterable[Entrants]:
    pooled = heads.box_roi_pool(trace.features, [proposals], [trace.resized])
    logits, offsets = heads.box_predictor(heads.box_head(pooled))
    boxes = heads.box_coder.decode_single(offsets, proposals).unflatten(1, (-1, 4))
    labels = torch.arange(logits.shape[1]).expand_as(logits)
    yield boxes[:, 1:].flatten(0, 1), logits.softmax(1)[:, 1:].flatten(), labels[:, 1:].flatten()


def _of_dense_head(model: Any, trace: Trace, slack: Slack) -> Iterable[Entrants]:
    features = list(trace.features.values())
    outputs = {name: tensor[0] for name, tensor in model.head(features).items()}
    anchors = model.anchor_generator(trace.images, features)[0]
    decode = model.box_coder.decode if isinstance(model, FCOS) else model.box_coder.decode_single
    boxes, logits = decode(outputs["bbox_regression"], anchors), outputs["cls_logits"]
    if isinstance(model, SSD):
        for label, scores in list(enumerate(logits.softmax(1).T))[1:]:
            yield boxes, scores, torch.full(scores.shape, label)
        return
    scores = logits.sigmoid()
    if isinstance(model, FCOS):
        scores = (scores * outputs["bbox_ctrness"].sigmoid()).sqrt()
    cells = [feature[0, 0].numel() for feature in features]
    counts = [count * len(anchors) // sum(cells) for count in cells]
    for level_boxes, level in zip(boxes.split(counts), scores.split(counts), strict=True):
        rows, labels = torch.where(level > _lowest(model.score_thresh, slack))
        yield level_boxes[rows], level[rows, labels], labels


def _lowest(score: float, slack: Slack) -> float:
    return score - 2 * float(slack.of_scores(score))


def _cut(
    entrants: Iterable[Entrants], top: int | None, threshold: float, trace: Trace, slack: Slack
) -> tuple[Rows, Any, Any]:
    """The rows that pass `top` and `threshold`, or nearly do, and the scores at their `top` cut."""
    parts = []
    for boxes, scores, groups in entrants:
        last_in = first_out = -np.inf
        if top is not None and len(scores) > top:
            last_in, first_out = scores.topk(top + 1).values[-2:].tolist()
        near = scores >= _lowest(max(threshold, last_in), slack)
        cuts = torch.tensor([last_in, first_out], dtype=torch.float64).expand(int(near.sum()), 2)
        clipped = clip_boxes_to_image(boxes[near], trace.resized)
        parts.append((clipped, scores[near], groups[near], cuts))
    *columns, at = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
    return Rows(*columns), at[:, 0], at[:, 1]
