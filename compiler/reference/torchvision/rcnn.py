"""An R-CNN's own stages, run again on boxes of the verifier's choosing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.models.detection.roi_heads import maskrcnn_inference, paste_masks_in_image

from detc.compiler.reference import Array, Candidates, Placement, Rows, Slack
from detc.compiler.reference.candidates import near_the_cuts
from detc.compiler.reference.torchvision.candidates import (
    as_rows,
    clipped,
    detection_candidates,
)
from detc.compiler.reference.torchvision.recording import Seen
from detc.compiler.reference.torchvision.selection import Selection
from detc.runtime.results.boxes import Upright

_SMALLEST_DETECTION = 1e-2


def _pool(pooler: Any, seen: Seen, boxes: Array) -> Tensor:
    pooled: Tensor = pooler(seen.features, [torch.from_numpy(boxes)], [seen.resized])
    return pooled


def _levels(pooler: Any, boxes: Array) -> Array:
    levels: Array = pooler.map_levels([torch.from_numpy(boxes)]).numpy()
    return levels


@dataclass(frozen=True)
class BoxHead:
    heads: Any
    seen: Seen
    proposals: Tensor
    predictions: tuple[Tensor, Tensor]
    selection: Selection

    def outputs(self) -> dict[str, Array]:
        logits, offsets = self.predictions
        return {"logits": logits.numpy(), "offsets": offsets.numpy()}

    def candidates(self, slack: Slack) -> Candidates:
        logits, offsets = self.predictions
        boxes = self.heads.box_coder.decode_single(offsets, self.proposals)
        boxes = boxes.reshape(*logits.shape, 4)
        labels = torch.arange(logits.shape[1]).expand_as(logits)
        foreground = (part[:, 1:].flatten(0, 1) for part in (boxes, logits.softmax(1), labels))
        return detection_candidates(
            self.heads,
            [as_rows(*foreground)],
            slack,
            size=self.seen.resized,
            selection=self.selection,
            smallest_side=_SMALLEST_DETECTION,
        )


@dataclass(frozen=True)
class Proposals:
    model: Any
    seen: Seen
    selection: Selection

    @property
    def chosen(self) -> Rows:
        return Rows(Upright(self.seen.proposals.numpy()), self.seen.proposal_scores.numpy())

    def candidates(self, slack: Slack) -> Candidates:
        rpn = self.model.rpn
        threshold = rpn.score_thresh if rpn.score_thresh > 0 else -1
        rows, last_in, first_out = near_the_cuts(
            self._by_level(), rpn.pre_nms_top_n(), threshold, slack
        )
        assert rows.labels is not None
        return Candidates(
            rows=Rows(clipped(rows.boxes, self.seen.resized), rows.scores),
            groups=rows.labels,
            last_in=last_in,
            first_out=first_out,
            threshold=threshold,
            smallest_side=rpn.min_size,
            iou=rpn.nms_thresh,
            limit=rpn.post_nms_top_n(),
        )

    def _by_level(self) -> Iterator[Rows]:
        rpn, (objectness, regression) = self.model.rpn, self.seen.rpn_head
        (anchors,) = rpn.anchor_generator(self.seen.images, list(self.seen.features.values()))
        for level, of_the_level in enumerate(
            anchors.split([logits.numel() for logits in objectness])
        ):
            scores = objectness[level][0].permute(1, 2, 0).flatten().double().sigmoid()
            offsets = regression[level][0].permute(1, 2, 0).reshape(-1, 4)
            boxes = rpn.box_coder.decode_single(offsets, of_the_level)
            yield as_rows(boxes, scores, torch.full(scores.shape, level))

    def levels(self, boxes: Array) -> Array:
        return _levels(self.model.roi_heads.box_roi_pool, boxes)

    def pooled(self, boxes: Array) -> Array:
        return _pool(self.model.roi_heads.box_roi_pool, self.seen, boxes).numpy()

    @torch.no_grad()
    def head_on(self, boxes: Array) -> BoxHead:
        heads = self.model.roi_heads
        predictions = heads.box_predictor(heads.box_head(torch.from_numpy(self.pooled(boxes))))
        return BoxHead(heads, self.seen, torch.from_numpy(boxes), predictions, self.selection)


@dataclass(frozen=True)
class Masks:
    heads: Any
    seen: Seen
    source: tuple[int, int]
    found: Array

    def levels(self, boxes: Array) -> Array:
        return _levels(self.heads.mask_roi_pool, boxes)

    @torch.no_grad()
    def replay(self, box: Array, label: int) -> Array:
        pooled = _pool(self.heads.mask_roi_pool, self.seen, box[None])
        logits = self.heads.mask_predictor(self.heads.mask_head(pooled))
        (masks,) = maskrcnn_inference(logits, [torch.tensor([label])])
        return np.asarray(masks[0, 0])

    def over_box(self, mask: Array, box: Array) -> Array:
        return mask

    def paste(self, mask: Array, box: Array) -> Array:
        if not ((box > -1) & (box < max(self.source) + 1)).all():  # it would raise
            return np.zeros(self.source, np.float32)
        masks, boxes = torch.tensor(mask)[None, None], torch.tensor(box)[None]
        return np.asarray(paste_masks_in_image(masks, boxes, self.source)[0, 0])


@dataclass(frozen=True)
class Keypoints:
    heads: Any
    seen: Seen
    points: Array
    scores: Array

    @torch.no_grad()
    def heatmaps(self, box: Array, size: tuple[int, int]) -> Array:
        pooled = _pool(self.heads.keypoint_roi_pool, self.seen, box[None])
        heatmaps = self.heads.keypoint_predictor(self.heads.keypoint_head(pooled))
        return interpolate(heatmaps, size, mode="bicubic")[0].numpy()


def masks(heads: Any, seen: Seen, placement: Placement) -> Masks | None:
    if seen.box_masks is None:
        return None
    return Masks(heads, seen, placement.source, seen.box_masks[:, 0].numpy())


def keypoints(heads: Any, seen: Seen, found: dict[str, Array], origin: Array) -> Keypoints | None:
    if "keypoints" not in found:
        return None
    in_frame = found["keypoints"] + np.array([*origin, 0], np.float32)
    return Keypoints(heads, seen, in_frame, found["keypoints_scores"])
