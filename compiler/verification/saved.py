"""Holds the spec to the user's saved predictions, since torchvision repeats a spec's mistakes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

from detc.compiler.planning.plan import Plan
from detc.compiler.verification.agreement import Agreement
from detc.compiler.verification.datasets import Annotations, Prediction, Predictions, Rle
from detc.compiler.verification.findings import Findings
from detc.compiler.verification.keypoints import median_distance
from detc.compiler.verification.masks import as_detections
from detc.compiler.verification.matching import Rows
from detc.compiler.verification.reference import Array, Trace
from detc.compiler.verification.report import Saved
from detc.compiler.verification.tolerances import allowance, tolerances_of
from detc.runtime.errors import DetcError

# Saved masks are binary, and a box that moves by a rounding error can move one by a pixel.
_MASK_SHARE = 0.1
_UNLISTED = "the saved predictions have nothing for some pictures: were those left out?"
_UNLIKE = (
    "the spec does not describe the model that made the saved predictions: check its weights, "
    "`norm_eps`, `anchors`, `normalize`, `resize` and `threshold`"
)


class SavedReference:
    def __init__(
        self, plan: Plan, predictions: Predictions, annotations: Annotations | None
    ) -> None:
        self._plan, self._predictions, self._annotations = plan, predictions, annotations
        ids = annotations.category_ids(plan.class_names) if annotations else {}
        self._labels = {category: label for label, category in ids.items()}
        exact = tolerances_of(plan.spec, "fp32")
        rounding = 2 * predictions.box_rounding  # a far corner is a sum of two rounded numbers
        tolerances = replace(
            exact,
            box=exact.box + rounding,
            score=exact.score + predictions.score_rounding,
            mask=_MASK_SHARE,
            keypoint=exact.keypoint + rounding,
        )
        self._summary = Saved(tolerances)
        self._problems = self._unlisted = 0

    def compare(self, path: Path, trace: Trace) -> Findings:
        """`trace` is of the picture alone, at its own size."""
        image = self._annotations.find(path) if self._annotations else None
        saved = self._predictions.find(path, image.id if image else None)
        found = as_detections(trace, self._plan, None)

        def detail(row: int, other: int) -> dict[str, float]:
            theirs, off = saved[other], {}
            if found.masks is not None and isinstance(theirs.segmentation, Rle):
                off["mask"] = _differing_share(found.image_mask(row) > 0.5, theirs.segmentation)
            if found.keypoints is not None and theirs.keypoints:
                points = np.resize(theirs.keypoints, (len(theirs.keypoints) // 3, 3))
                off["keypoint"] = median_distance(found.keypoints[row], points)
            return off

        ours, summary = Rows(found.boxes, found.scores, found.labels), self._summary
        agreement = Agreement(ours, self._rows(saved), self._plan, summary.tolerances)
        findings = agreement.judge(detail, ("the spec's model", "the saved file"))
        summary.detections += len(saved)
        summary.matched += findings.matched
        summary.worst |= findings.worst
        self._problems += len(findings.problems)
        self._unlisted += 0 if saved else len(findings.problems)
        return findings

    def objection(self) -> str | None:
        allowed = allowance(self._plan.spec, "fp32", "mismatch") * self._summary.detections
        if self._problems <= allowed:
            return None
        return _UNLISTED if self._unlisted == self._problems else _UNLIKE

    def summary(self) -> Saved:
        if not self._summary.detections:
            raise DetcError(
                f"{self._predictions.path} has nothing for these pictures: an `image_id` must be "
                "a picture's name or number, or its id in the annotations"
            )
        return self._summary

    def _rows(self, saved: list[Prediction]) -> Rows:
        boxes = np.array([row.bbox for row in saved]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = [self._labels.get(row.category_id, row.category_id) for row in saved]
        return Rows(boxes, np.array([row.score for row in saved]), np.array(labels, int))


def _differing_share(ours: Array, theirs: Rle) -> float:
    if theirs.size != ours.shape:
        return np.inf
    record = theirs.model_dump(mode="json")
    packed = rle.frPyObjects(record, *ours.shape) if isinstance(theirs.counts, list) else record
    other = rle.decode(packed).astype(bool)
    return float((ours != other).sum() / max(1, (ours | other).sum()))
