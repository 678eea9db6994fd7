"""Holds the spec to the user's saved predictions, since a reference repeats its mistakes."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import Translation
from detc.compiler.reference import Array, Rows, Trace
from detc.compiler.verification.data.coco import Annotations, Prediction, Predictions, Rle
from detc.compiler.verification.evaluation.outside import Given, OutsideResults
from detc.compiler.verification.verdict import Check, Result
from detc.runtime.errors import DetcError
from detc.runtime.results.boxes import Upright

_UNLISTED = "the saved predictions have nothing for some pictures: were those left out?"
_UNLIKE = "the spec does not describe the model that made the saved predictions"
_CORNERS = "its boxes are corners, x1 y1 x2 y2, where COCO's are x, y, width and height"


@dataclass(frozen=True)
class _Reading:
    """A way in which people save results that is not COCO's."""

    corners: bool = False
    shift: int = 0

    def __str__(self) -> str:
        side = "higher" if self.shift > 0 else "lower"
        labels = f"each `category_id` is one {side} than it should be"
        slips = [text for text, made in ((_CORNERS, self.corners), (labels, self.shift)) if made]
        return f"the saved file has the model's detections, but {', and '.join(slips)}"


_COCO = _Reading()
_SLIPS = [_Reading(corners, shift) for corners in (False, True) for shift in (0, 1, -1)][1:]


class SavedPredictions:
    def __init__(
        self, wanted: Translation, predictions: Predictions, annotations: Annotations | None
    ) -> None:
        self._suspects, self._predictions = wanted.suspects, predictions
        self._annotations = annotations
        ids = annotations.category_ids(wanted.program.class_names) if annotations else {}
        self._labels = {category: label for label, category in ids.items()}
        self._results = OutsideResults(wanted, "the saved predictions")
        # A far corner is a sum of two rounded numbers.
        pixels, score = 2 * predictions.box_rounding, predictions.score_rounding
        self._results.allow_for_rounding(pixels=pixels, score=score)
        self.summary = self._results.summary
        self.summary.whole_pixels = predictions.has_whole_pixels
        self._unlisted = self._pictures = 0
        self._uncompared: list[str] = []
        self._matched_as: Counter[_Reading] = Counter()

    def add(self, path: Path, trace: Trace | None) -> None:
        """`trace` is of the picture alone, at its own size, if the network can take that."""
        if trace is None:
            self._uncompared.append(str(path))
            return
        self._pictures += 1
        image = self._annotations.find(path) if self._annotations else None
        saved = self._predictions.find(path, image.id if image else None)
        given = Given(self._rows(saved, _COCO), list(map(_mask, saved)), list(map(_points, saved)))
        findings = self._results.add(str(path), trace, given)
        if not saved:
            self._unlisted += len(findings.problems)
        for slip in _SLIPS if findings.problems else ():
            reread = replace(given, rows=self._rows(saved, slip))
            self._matched_as[slip] += self._results.compare(trace, reread).matched

    def result(self) -> Result:
        if self._pictures and not self.summary.detections:
            raise DetcError(
                f"{self._predictions.path} has nothing for these pictures: an `image_id` must be "
                "a picture's name or number, or its id in the annotations"
            )
        doubt = None
        if left := self._uncompared:
            doubt = (
                f"the saved predictions were not checked on {count(len(left), 'picture')}, such as "
                f"{left[0]}, whose size the network cannot take"
            )
        return self._results.result(Check.SAVED_PREDICTIONS, self._objection(), doubt)

    def _objection(self) -> str:
        for slip, matched in self._matched_as.most_common(1):
            if matched > max(self.summary.matched, self.summary.detections / 2):
                return str(slip)
        is_only_unlisted = self._unlisted == self._results.problems
        return _UNLISTED if is_only_unlisted else f"{_UNLIKE}: {self._suspects}"

    def _rows(self, saved: list[Prediction], reading: _Reading) -> Rows:
        boxes = np.array([row.bbox for row in saved]).reshape(-1, 4)
        if not reading.corners:
            boxes[:, 2:] += boxes[:, :2]
        categories = (row.category_id - reading.shift for row in saved)
        labels = [self._labels.get(category, category) for category in categories]
        return Rows(Upright(boxes), np.array([row.score for row in saved]), np.array(labels, int))


def _mask(saved: Prediction) -> Array | None:
    if not isinstance(mask := saved.segmentation, Rle):
        return None
    record = mask.model_dump(mode="json")
    packed = rle.frPyObjects(record, *mask.size) if isinstance(mask.counts, list) else record
    return np.asarray(rle.decode(packed), bool)


def _points(saved: Prediction) -> Array | None:
    numbers = saved.keypoints
    return np.resize(numbers, (len(numbers) // 3, 3))[:, :2] if numbers else None
