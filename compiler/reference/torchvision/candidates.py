"""What torchvision's two kinds of head share in how they select."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import clip_boxes_to_image

from detc.compiler.reference import Candidates, Rows, Slack
from detc.compiler.reference.candidates import near_the_cuts
from detc.compiler.reference.torchvision.selection import Selection
from detc.runtime.results.boxes import Boxes, Upright


def as_rows(boxes: Tensor, scores: Tensor, labels: Tensor) -> Rows:
    return Rows(Upright(boxes.numpy()), scores.numpy(), labels.numpy())


def clipped(boxes: Boxes, size: tuple[int, int]) -> Boxes:
    return Upright(clip_boxes_to_image(torch.from_numpy(boxes.bounds), size).numpy())


def detection_candidates(
    owner: Any,
    lists: Iterable[Rows],
    slack: Slack,
    *,
    size: tuple[int, int],
    selection: Selection,
    top: int | None = None,
    smallest_side: float = -np.inf,
) -> Candidates:
    """`owner` holds the thresholds. Each of the lists has a `top` cut of its own."""
    rows, last_in, first_out = near_the_cuts(lists, top, owner.score_thresh, slack)
    assert rows.labels is not None
    wanted = np.isin(rows.labels, selection.only or rows.labels)
    labels, thresholds = rows.labels[wanted], selection.thresholds
    return Candidates(
        rows=Rows(clipped(rows.boxes[wanted], size), rows.scores[wanted], labels),
        groups=np.zeros_like(labels) if selection.agnostic else labels,
        last_in=last_in[wanted],
        first_out=first_out[wanted],
        threshold=np.array(thresholds)[labels] if thresholds else owner.score_thresh,
        smallest_side=smallest_side,
        iou=owner.nms_thresh,
        limit=owner.detections_per_img,
    )
