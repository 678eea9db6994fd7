"""AP, its error, and precision against recall, all from pycocotools' own matches."""

import copy
import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_GROUPS = 20
_THRESHOLD_DIGITS = range(2, 9)


@dataclass(frozen=True)
class Point:
    """What keeping the scores above a threshold gives, over all classes and at an IoU of 0.5."""

    threshold: float
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / ((self.precision + self.recall) or 1)


def average_precision(evaluation: Any, without: frozenset[int] = frozenset()) -> float:
    """In points of 100, with these pictures left out."""
    evaluation = copy.copy(evaluation)
    evaluation.evalImgs = [
        each if each and each["image_id"] not in without else None for each in evaluation.evalImgs
    ]
    with redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    precisions = evaluation.eval["precision"]
    return 100 * float(precisions[precisions >= 0].mean()) if (precisions >= 0).any() else 0.0


def jackknife(evaluation: Any) -> NDArray[np.float64]:
    """The AP without each group of pictures in turn."""
    pictures = list(evaluation.params.imgIds)
    groups = min(len(pictures), _MOST_GROUPS)
    left_out = (frozenset(pictures[group::groups]) for group in range(groups))
    return np.array([average_precision(evaluation, group) for group in left_out])


def standard_error(jackknifed: NDArray[np.float64]) -> float:
    return float(jackknifed.std() * np.sqrt(len(jackknifed) - 1))


def curve(evaluation: Any, lowest: float) -> list[Point]:
    """From the highest threshold down to `lowest`, which is the model's own."""
    pictures = list(filter(None, evaluation.evalImgs))
    objects = sum(int((np.asarray(each["gtIgnore"]) == 0).sum()) for each in pictures)
    rows = [
        (score, match > 0)
        for each in pictures
        for score, match, is_ignored in zip(
            each["dtScores"], each["dtMatches"][0], each["dtIgnore"][0], strict=True
        )
        if not is_ignored
    ]
    rows.sort(reverse=True)
    following, points, hits = [*(score for score, _ in rows[1:]), lowest], [], 0
    for kept, ((score, is_hit), below) in enumerate(zip(rows, following, strict=False), 1):
        hits += is_hit
        if below < score or kept == len(rows):  # no threshold parts equal scores
            points.append(Point(_between(below, score), hits / kept, hits / max(objects, 1)))
    return points


def _between(low: float, high: float) -> float:
    """The shortest number that keeps `high` and not `low`, so that it can be typed."""
    for digits in _THRESHOLD_DIGITS:
        if low <= (threshold := round((low + high) / 2, digits)) < high:
            return threshold
    return low
