"""Holds the spec to the user's saved predictions, since a reference repeats its mistakes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

from detc.compiler.program import Program
from detc.compiler.reference import Array, Rows, Trace
from detc.compiler.spec.schema import Verify
from detc.compiler.verification.comparing.agreement import Agreement
from detc.compiler.verification.comparing.detections import as_detections
from detc.compiler.verification.comparing.keypoints import median_distance
from detc.compiler.verification.data.coco import Annotations, Prediction, Predictions, Rle
from detc.compiler.verification.measures.findings import Findings
from detc.compiler.verification.measures.tolerances import tolerances_of
from detc.compiler.verification.reporting.report import Saved
from detc.runtime.errors import DetcError

# Saved masks are binary, and a box that moves by a rounding error can move one by a pixel.
_MASK_SHARE = 0.1
_UNLISTED = "the saved predictions have nothing for some pictures: were those left out?"
_UNLIKE = (
    "the spec does not describe the model that made the saved predictions: check its weights, "
    "`norm_eps`, `anchors`, `normalize`, `resize` and `threshold`"
)


class SavedPredictions:
    def __init__(
        self,
        program: Program,
        given: Verify,
        predictions: Predictions,
        annotations: Annotations | None,
    ) -> None:
        self._program, self._predictions, self._annotations = program, predictions, annotations
        ids = annotations.category_ids(program.class_names) if annotations else {}
        self._labels = {category: label for label, category in ids.items()}
        self._allowed = tolerances_of(given, "fp32")
        exact = self._allowed.distances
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
        found = as_detections(trace, self._program.class_names)

        def detail(row: int, other: int) -> dict[str, float]:
            theirs, off = saved[other], {}
            if found.masks is not None and isinstance(theirs.segmentation, Rle):
                off["mask"] = _differing_share(found.image_mask(row) > 0.5, theirs.segmentation)
            if found.keypoints is not None and theirs.keypoints:
                points = np.resize(theirs.keypoints, (len(theirs.keypoints) // 3, 3))
                off["keypoint"] = median_distance(found.keypoints[row], points)
            return off

        ours, summary = Rows(found.boxes, found.scores, found.labels), self._summary
        agreement = Agreement(ours, self._rows(saved), self._program, summary.tolerances)
        findings = agreement.judge(detail, ("the spec's model", "the saved file"))
        summary.detections += len(saved)
        summary.matched += findings.matched
        summary.worst |= findings.worst
        self._problems += len(findings.problems)
        if not saved:
            self._unlisted += len(findings.problems)
        return findings

    def objection(self) -> str | None:
        allowed = self._allowed.mismatch * self._summary.detections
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
