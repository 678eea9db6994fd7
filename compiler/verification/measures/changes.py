"""How much fewer bits have changed the detections, with no labels and in constant memory.

Rounding moves scores both ways, and damage moves them one way. So nothing is excused as a tie here:
the lost are weighed against the gained, and each change counts by how much it could cost in AP.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from detc.compiler.reference import Array, Rows, Rules, Slack
from detc.compiler.verification.measures.tolerances import Distances

# AP's IoU thresholds span half of the range, so a box loses them twice as fast as it loses IoU.
_COST_OF_OVERLAP = 2
# A changed score only reorders the ranking. Measured, it costs about a third of a lost detection.
_COST_OF_SCORE = 1 / 3
# Even fp16 moves a score this far, so one that crosses the threshold from there says little.
_HAIRLINE = Slack(score=0.01, pixels=0)
_SLIVER = 2.0
"""In pixels: a thinner box overlaps almost nothing, however near."""
_LEAST_WEIGHT = 1e-6


@dataclass(frozen=True)
class PictureChanges:
    lost: Array
    """For each that only the reference has: how clearly it passed the threshold, up to 1."""
    gained: Array
    detections: int
    costs: Array
    """For each detection of either side."""
    weight: float
    """That of all the reference's detections."""


def changes_between(
    ours: Rows, theirs: Rows, pairs: dict[int, int], rules: Rules, forgiven: Distances
) -> PictureChanges:
    """A detection weighs as much as its score exceeds its threshold.

    `forgiven` holds the tolerances that the user set, within which a change costs nothing.
    """
    mine, others = list(pairs), list(pairs.values())
    our_weights, their_weights = _weights(ours, rules), _weights(theirs, rules)
    gained, lost = np.delete(np.arange(len(ours)), mine), np.delete(np.arange(len(theirs)), others)
    rescored = abs(our_weights[mine] - their_weights[others])
    moved = np.array([_moved(ours, theirs, *pair, forgiven.box) for pair in pairs.items()])
    costs = _COST_OF_SCORE * np.where(rescored > forgiven.score, rescored, 0)
    costs += np.minimum(our_weights[mine], their_weights[others]) * moved
    if_lost = np.minimum(their_weights, _above_the_last_row(theirs, ours, rules))
    if_gained = np.minimum(our_weights, _above_the_last_row(ours, theirs, rules))
    return PictureChanges(
        lost=_clearness(theirs, if_lost)[lost],
        gained=_clearness(ours, if_gained)[gained],
        detections=len(theirs),
        costs=np.concatenate([costs, if_lost[lost], if_gained[gained]]),
        weight=float(their_weights.sum()),
    )


def _weights(rows: Rows, rules: Rules) -> Array:
    assert rows.labels is not None
    scores = np.nan_to_num(rows.scores.astype(np.float64), nan=1, posinf=1)
    margins: Array = scores - rules.threshold_of(rows.labels).clip(min=0)
    return margins.clip(min=_LEAST_WEIGHT)


def _above_the_last_row(rows: Rows, others: Rows, rules: Rules) -> Array:
    """Where the other side has filled its rows, its last one is the cut that these had to pass."""
    is_full = len(others) >= min(rules.limit, rules.top or rules.limit)
    margins = rows.scores.astype(np.float64) - (others.scores.min() if is_full else -np.inf)
    return np.asarray(np.nan_to_num(margins, nan=1).clip(min=_LEAST_WEIGHT))


def _clearness(rows: Rows, weights: Array) -> Array:
    return np.fmin(weights / _HAIRLINE.of_scores(rows.scores), 1)


def _moved(ours: Rows, theirs: Rows, row: int, other: int, forgiven: float) -> float:
    """From 0 for the same box, to 1 for one that is as good as lost."""
    box, their_box = ours.boxes[row], theirs.boxes[other]
    is_a_sliver = their_box.sides.min() < _SLIVER
    if box.distance(their_box)[0] <= max(forgiven, _SLIVER / 2 if is_a_sliver else 0):
        return 0.0
    return min(1.0, _COST_OF_OVERLAP * (1 - float(box.overlap(their_box)[0, 0])))


@dataclass(frozen=True)
class Estimate:
    """A share, and its standard error as a figure for pictures like these."""

    value: float
    error: float


class _Ratio:
    """Of two sums over the pictures."""

    def __init__(self) -> None:
        self._sums, self._products, self._squares = np.zeros(2), np.zeros((2, 2)), 0.0

    def add(self, parts: Iterable[float], whole: float) -> None:
        terms = np.fromiter(parts, float)
        both = np.array([terms.sum(), whole])
        self._sums += both
        self._products += np.outer(both, both)
        self._squares += float(terms @ terms)

    def estimate(self) -> Estimate:
        """One picture's detections may change together, so pictures are compared as well."""
        part, whole = self._sums[0], max(self._sums[1], _LEAST_WEIGHT)
        residual = np.array([1, -part / whole])
        variance = max(self._squares, residual @ self._products @ residual)
        return Estimate(float(part / whole), float(math.sqrt(variance) / whole))


class ChangeCounter:
    def __init__(self) -> None:
        self.pictures = self.detections = self.lost = self.gained = 0
        self._net, self._clear_net, self._drift = _Ratio(), _Ratio(), _Ratio()

    def add(self, picture: PictureChanges) -> None:
        self.pictures += 1
        self.detections += picture.detections
        self.lost += len(picture.lost)
        self.gained += len(picture.gained)
        clear = np.concatenate([picture.lost, -picture.gained])
        self._net.add(np.sign(clear), picture.detections)
        self._clear_net.add(clear, picture.detections)
        self._drift.add(picture.costs, picture.weight)

    def net_loss(self) -> Estimate:
        """Negative for a gain."""
        return self._net.estimate()

    def clear_net_loss(self) -> Estimate:
        """As `net_loss`, with little weight on those that lie on the threshold."""
        return self._clear_net.estimate()

    def drift(self) -> Estimate:
        return self._drift.estimate()
