"""Pairs detections by what they are, not by their place in a list."""

from dataclasses import dataclass

import numpy as np

from detc.compiler.verification.reference import Array
from detc.compiler.verification.tolerances import Distances

_SAME_OBJECT = 0.5


@dataclass(frozen=True)
class Rows:
    boxes: Array
    scores: Array
    labels: Array | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def describe(self, row: int, names: list[str]) -> str:
        label = None if self.labels is None else self.labels[row]
        name = "a proposal" if label is None else f"`{dict(enumerate(names)).get(label, label)}`"
        box = ", ".join(f"{corner:.1f}" for corner in self.boxes[row])
        return f"{name} ({self.scores[row]:.4f}) at [{box}]"


def match(ours: Rows, theirs: Rows, tolerances: Distances) -> dict[int, int]:
    """For each of our rows, the nearest free one of its class that is within the tolerances."""
    options = []
    for row in range(len(ours)):
        near = np.flatnonzero(abs(theirs.scores - ours.scores[row]) <= tolerances.score)
        if ours.labels is not None and theirs.labels is not None:
            near = near[theirs.labels[near] == ours.labels[row]]
        boxes = abs(theirs.boxes[near] - ours.boxes[row]).max(axis=1, initial=0) / tolerances.box
        scores = abs(theirs.scores[near] - ours.scores[row]) / tolerances.score
        close = boxes <= 1
        options += [
            (cost, row, other)
            for cost, other in zip((boxes + scores)[close], near[close], strict=True)
        ]
    return _cheapest_first(options)


def match_loosely(ours: Rows, theirs: Rows, close: dict[int, int]) -> dict[int, int]:
    """Adds to the `close` pairs those of one class that plainly show the same object."""
    rows = sorted(set(range(len(ours))) - set(close))
    others = sorted(set(range(len(theirs))) - set(close.values()))
    assert ours.labels is not None and theirs.labels is not None
    overlap = np.nan_to_num(iou(ours.boxes[rows], theirs.boxes[others]))
    overlap *= ours.labels[rows][:, None] == theirs.labels[others]
    options = [
        (-overlap[i, j], rows[i], others[j]) for i, j in np.argwhere(overlap >= _SAME_OBJECT)
    ]
    return dict(sorted((close | _cheapest_first(options)).items()))


def _cheapest_first(options: list[tuple[float, int, int]]) -> dict[int, int]:
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, row, other in sorted(options):
        if row not in pairs and other not in taken:
            pairs[row] = int(other)
            taken.add(other)
    return dict(sorted(pairs.items()))


def distances(ours: Rows, theirs: Rows, pairs: dict[int, int]) -> Distances:
    mine, others = list(pairs), list(pairs.values())
    return Distances(
        box=largest(ours.boxes[mine] - theirs.boxes[others]),
        score=largest(ours.scores[mine] - theirs.scores[others]),
    )


def largest(differences: Array) -> float:
    """NaN counts as infinitely far."""
    return float(np.nan_to_num(abs(differences), nan=np.inf, posinf=np.inf).max(initial=0))


def iou(first: Array, second: Array) -> Array:
    """[N,4] and [M,4] -> [N,M], in doubles."""
    a, b = first[:, None].astype(np.float64), second[None].astype(np.float64)
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    )
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    ratio: Array = shared / np.maximum(union, 1e-30)
    return ratio
