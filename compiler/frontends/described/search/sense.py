"""Whether a head makes sense of the numbers that a network gives, on any one picture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detc.compiler.frontends.shared.drafts import Values
from detc.compiler.reference.described.head import Predicted
from detc.compiler.spec.schema import Head

_SLACK = 1e-3
_MOST = 0.8
"""The share of rows that must be sound. Those of the background are trained on nothing."""
_NEARLY_ALL = 0.995
_IN_THE_CORNER = 0.05
_DENSE = 1000
_MOST_LABELS = 10_000


class Nonsense(Exception):
    """Says why the numbers cannot mean what a head takes them for."""


def scoring(head: Head, columns: dict[str, Tensor]) -> Values:
    """The functions and the background that the columns show, where they differ from the head's."""
    if "labels" in columns:
        _require_labels(columns["labels"])
    scores, background = columns["scores"], head.scores.background
    found = {"scores.function": _function(scores, "softmax" if background != "none" else "sigmoid")}
    if found["scores.function"] == "none" and "objectness" not in columns:
        found["scores.background"] = _background(scores)
    if "objectness" in columns:
        found["objectness.function"] = _function(columns["objectness"], "sigmoid")
    if "keypoints" in columns:
        has_scores = head.keypoints.values == 3
        third = columns["keypoints"][:, 2::3]
        found["keypoints.function"] = _function(third, "sigmoid") if has_scores else "none"
    return {f"head.{key}": value for key, value in found.items() if value != _own(head, key)}


def _own(head: Head, key: str) -> object:
    step, name = key.split(".")
    return getattr(getattr(head, step), name)


def _function(columns: Tensor, for_logits: str) -> str:
    lowest, highest = columns.aminmax(dim=0)
    if not (highest - lowest).isfinite().all():
        raise Nonsense("its scores would not be finite")
    are_chances = (lowest >= -_SLACK) & (highest <= 1 + _SLACK)
    if are_chances.all():
        return "none"
    if are_chances.any() or lowest.min() >= 0:
        raise Nonsense(f"its scores would go from {lowest.min():.3g} to {highest.max():.3g}")
    return for_logits


def _background(chances: Tensor) -> str:
    if chances.shape[1] > 1 and ((chances.sum(1) - 1).abs() < 10 * _SLACK).all():
        for name, column in (("first", 0), ("last", -1)):
            if chances[:, column].median() > 0.5:
                return name
    return "none"


def _require_labels(labels: Tensor) -> None:
    if (labels % 1 != 0).any() or labels.min() < -1 or labels.max() > _MOST_LABELS:
        raise Nonsense("its labels would not be whole numbers")


@dataclass(frozen=True)
class Decoded:
    head: Head
    columns: dict[str, Tensor]
    predicted: Predicted
    canvas: Tensor
    """Its width and height."""

    def require_sense(self) -> None:
        self._require_boxes()
        if self.columns:
            self._require_the_coding()
        if self.predicted.keypoints is not None:
            self._require_places(self.predicted.keypoints[..., :2], "keypoints")
        if self._usual_score > 0.5:
            raise Nonsense("most of its rows would be confident")
        if "angle" in self.columns and _looks_like_a_score(self.columns["angle"]):
            raise Nonsense("its angles would look like scores")

    @property
    def is_restless(self) -> bool:
        """A trained network is sure that most of its many rows show nothing."""
        return self._usual_score > 0.1

    @property
    def is_ranked(self) -> bool:
        """Labelled rows that come best first are the network's own choice among its cells."""
        if "labels" not in self.columns:
            return False
        steps = self.columns["scores"].flatten().diff()
        return bool((steps <= 0).all() and (steps < 0).any())

    @property
    def _usual_score(self) -> float:
        best = self.predicted.scores.amax(1)
        return float(best.median()) if len(best) > _DENSE else 0

    @property
    def _centres_and_sizes(self) -> tuple[Tensor, Tensor]:
        first, second = self.predicted.boxes[:, :2], self.predicted.boxes[:, 2:4]
        return (
            (first, second) if "angle" in self.columns else ((first + second) / 2, second - first)
        )

    def _require_boxes(self) -> None:
        centres, sizes = self._centres_and_sizes
        if _share((sizes >= 0).all(1)) < _MOST:
            raise Nonsense("its boxes would have negative sides")
        if not (sizes.median(0).values < 4 * self.canvas.max()).all():
            raise Nonsense("its boxes would be far larger than the picture")
        self._require_places(centres[:, None], "boxes")

    def _require_places(self, points: Tensor, what: str) -> None:
        """[N,P,2]."""
        shares = points[:: 1 + len(points) // _DENSE] / self.canvas
        if _share(((shares - 0.5).abs() < 1).all(2)) < _MOST:
            raise Nonsense(f"its {what} would lie outside the picture")
        if shares.nan_to_num().abs().amax(0).min() < _IN_THE_CORNER:
            raise Nonsense(f"its {what} would all lie in one corner")

    def _require_the_coding(self) -> None:
        given, numbers = self.head.boxes, self.columns["boxes"]
        if given.bins and numbers.min() >= 0 and numbers.max() <= 1:
            raise Nonsense("its bins would be chances already")
        if given.bins:
            return
        has_a_grid = bool(self.head.grid.strides or given.strides)
        is_plain = not has_a_grid and "angle" not in self.columns
        if is_plain and given.format == "cxcywh" and self._are_corners(numbers):
            raise Nonsense("its boxes look like corners")
        x, (centres, _) = numbers[:, 0], self._centres_and_sizes
        follows_the_cells = torch.corrcoef(torch.stack([x, centres[:, 0]]))[0, 1] > 0.8
        if has_a_grid and (follows_the_cells or x.median() > self.canvas.min() / 4):
            raise Nonsense("its boxes are decoded already")

    def _are_corners(self, numbers: Tensor) -> bool:
        first, second = numbers[:, :2], numbers[:, 2:]
        whole = 1 if self.head.boxes.units == "fraction" else self.canvas
        are_ordered = _share((second >= first).all(1)) > _NEARLY_ALL and (second > first).any()
        return bool(are_ordered) and _share((first + second < 2.2 * whole).all(1)) > _MOST


def _looks_like_a_score(column: Tensor) -> bool:
    return bool(column.min() >= 0 and column.max() <= 1 and column.median() < 0.05)


def _share(truths: Tensor) -> float:
    return float(truths.float().mean())
