"""The rules of selection that a spec can add to torchvision's, applied with its own ops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision import ops
from typing_extensions import Self

from detc.compiler.reference.rules import labels_kept
from detc.compiler.spec.spec import Spec

_PARTS = ("boxes", "scores", "labels")
_NO_LIMIT = 2**31


@dataclass(frozen=True)
class Selection:
    only: list[int] | None = None
    thresholds: list[float] | None = None
    agnostic: bool = False

    @classmethod
    def of(cls, written: Spec, class_names: Sequence[str]) -> Self:
        steps = written.settings.postprocess
        by_class = steps.threshold.score if isinstance(steps.threshold.score, list) else None
        return cls(labels_kept(written, class_names), by_class, steps.nms.agnostic)

    def impose(self, owner: Any) -> None:
        """`owner` keeps its own post-processing, with the cuts that must come later lifted."""
        if self == Selection():
            return
        postprocess = owner.postprocess_detections
        if self.thresholds:
            owner.score_thresh = min(self.thresholds)

        def selected(*arguments: Any) -> Any:
            iou, limit = owner.nms_thresh, owner.detections_per_img
            owner.nms_thresh, owner.detections_per_img = 1.0 if self.agnostic else iou, _NO_LIMIT
            try:
                found = postprocess(*arguments)
            finally:
                owner.nms_thresh, owner.detections_per_img = iou, limit
            if isinstance(found, tuple):  # an R-CNN's three parts, each by picture
                rows = self._rows(*(part[0] for part in found), iou=iou)[:limit]
                return tuple([part[0][rows]] for part in found)
            rows = self._rows(*(found[0][name] for name in _PARTS), iou=iou)[:limit]
            return [{name: part[rows] for name, part in found[0].items()}]

        owner.postprocess_detections = selected

    def _rows(self, boxes: Tensor, scores: Tensor, labels: Tensor, *, iou: float) -> Tensor:
        wanted = torch.ones_like(labels, dtype=torch.bool)
        if self.only:
            wanted &= torch.isin(labels, torch.tensor(self.only))
        if self.thresholds:
            wanted &= scores > torch.tensor(self.thresholds)[labels]
        (rows,) = torch.where(wanted)
        return rows[ops.nms(boxes[rows], scores[rows], iou)] if self.agnostic else rows
