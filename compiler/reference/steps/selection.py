"""A reference's choice among a whole network's scored rows, with torchvision's own ops."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torchvision import ops

from detc.compiler.reference import Array, Candidates, Rows, Rules, Slack
from detc.compiler.reference.candidates import beaten
from detc.runtime.errors import DetcError
from detc.runtime.results.boxes import boxes_of

_FIRST_PAIRS = 8192


def to_corners(centres_and_sizes: Tensor) -> Tensor:
    corners: Tensor = ops.box_convert(centres_and_sizes, "cxcywh", "xyxy")
    return corners


def choose(rules: Rules, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    """Of pairs of a row and a class: which remain, best first."""
    return _after_nms(rules, boxes, scores, labels)[: rules.limit]


def _after_nms(rules: Rules, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    order = _eligible(rules, scores, labels)
    if not rules.has_nms:
        return order
    groups, by_group = _groups(rules, labels[order]).sort(stable=True)
    # Class by class, since `batched_nms` lets boxes with negative corners meet.
    each = order[by_group].split(groups.unique(return_counts=True)[1].tolist())
    kept = [group[_survivors(boxes[group], scores[group], rules.iou)] for group in each]
    return order[torch.isin(order, torch.cat([order[:0], *kept]))]


def _eligible(rules: Rules, scores: Tensor, labels: Tensor) -> Tensor:
    """Those that reach NMS, best first."""
    order = scores.argsort(descending=True, stable=True)
    order = order[scores[order] > torch.from_numpy(rules.thresholds)[labels[order]]][: rules.top]
    return order[torch.isin(labels[order], torch.tensor(rules.only))] if rules.only else order


def _groups(rules: Rules, labels: Tensor) -> Tensor:
    return torch.zeros_like(labels) if rules.is_agnostic else labels


def _survivors(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
    """They come best first. Of rotated ones, any better box suppresses, kept or not."""
    if boxes.shape[1] == 4:
        kept: Tensor = ops.nms(boxes, scores, iou)
        return kept
    return torch.from_numpy(np.flatnonzero(~beaten(boxes_of(boxes.numpy()), iou)))


@dataclass(frozen=True)
class Chosen:
    """For each detection."""

    rows: Tensor
    scores: Tensor
    labels: Tensor
    shares: list[tuple[Tensor, Tensor]] | None = None
    """Where boxes are merged: the rows of its group, and each one's part in their mean."""

    def positions(self, of_each_row: Tensor) -> Tensor:
        if not self.shares:
            return of_each_row[self.rows]
        means = [torch.tensordot(parts, of_each_row[rows], dims=1) for rows, parts in self.shares]
        return torch.stack(means)


@dataclass(frozen=True)
class ScoredRows:
    """A whole network's results, as the verifier's `Scorer`."""

    raw: dict[str, Tensor]
    boxes: Tensor
    """[N,4] on the canvas, or [N,5] if they are rotated."""
    scores: Tensor
    """[N,classes], or [N,1] beside `labels`."""
    rules: Rules
    every_class: bool
    """Whether a row may give a detection of each class, and not only of its best."""
    labels: Tensor | None = None

    def __post_init__(self) -> None:
        if self.labels is None:
            return
        count, real = len(self.rules.thresholds), self.labels[self.scores[:, 0] > self._lowest_cut]
        for label in real[(real < 0) | (real >= count)][:1].tolist():
            raise DetcError(f"the network gives label {label}, and `classes` has only {count}")

    @property
    def _lowest_cut(self) -> float:
        return float(self.rules.thresholds.min())

    def outputs(self) -> dict[str, Array]:
        return {name: tensor[0].numpy() for name, tensor in self.raw.items()}

    def chosen(self) -> Chosen:
        rows, scores, labels = self._pairs_from(self._floor)
        kept = choose(self.rules, self.boxes[rows], scores, labels)
        shares = list(self._shares(rows, scores, labels, kept)) if self.rules.merges else None
        return Chosen(rows[kept], scores[kept], labels[kept], shares)

    def _pairs_from(self, floor: float) -> tuple[Tensor, Tensor, Tensor]:
        """The row, score and label of each that could pass a threshold and scores at least this."""
        passes = (self.scores > self._lowest_cut) & (self.scores >= floor)
        if self.every_class:
            rows, columns = torch.where(passes)
        else:
            (rows,) = torch.where(passes.any(1))
            columns = self.scores[rows].argmax(1)
        return rows, self.scores[rows, columns], self._labels(rows, columns)

    @cached_property
    def _floor(self) -> float:
        """A score above which twice the limit survives. Of millions of pairs, few can matter."""
        count = _FIRST_PAIRS
        passing = self.scores[self.scores > self._lowest_cut]
        while count < len(passing) and not self.rules.merges:
            floor = float(passing.topk(count, sorted=False).values.min())
            rows, scores, labels = self._pairs_from(floor)
            kept = _after_nms(self.rules, self.boxes[rows], scores, labels)
            if len(kept) >= 2 * self.rules.limit:
                return floor
            count *= 8
        return -np.inf

    def _shares(
        self, rows: Tensor, scores: Tensor, labels: Tensor, kept: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each kept pair in turn takes those that it overlaps, of all that are still free."""
        free, groups = _eligible(self.rules, scores, labels), _groups(self.rules, labels)
        for leader in kept:
            overlap = ops.box_iou(self.boxes[rows[leader]][None], self.boxes[rows[free]])[0]
            is_near = overlap.double() > self.rules.iou
            joins = (is_near & (groups[free] == groups[leader])) | (free == leader)
            members, free = free[joins], free[~joins]
            weights = scores[members].clamp(min=1e-30)
            yield rows[members], weights / weights.sum()

    def nearest(self, box: Array) -> Tensor:
        """The row with this box."""
        return (self.boxes - torch.tensor(box)).abs().sum(1).argmin()

    def candidates(self, slack: Slack) -> Candidates:
        lowest = slack.lowest_near(max(self._lowest_cut, self._floor))
        rows, columns = torch.where(self.scores.double() > lowest)
        scores, labels = self.scores[rows, columns].numpy(), self._labels(rows, columns).numpy()
        cuts = self.rules.threshold_of(labels).astype(np.float64)
        last_in, first_out = self._cuts(rows, scores > cuts, scores)
        near = scores + 2 * abs(slack.of_scores(scores)) >= last_in
        near &= np.isin(labels, self.rules.only or labels)
        labels = labels[near]
        return Candidates(
            rows=Rows(boxes_of(self.boxes[rows].numpy()[near]), scores[near], labels),
            groups=np.zeros_like(labels) if self.rules.is_agnostic else labels,
            last_in=last_in[near],
            first_out=first_out[near],
            threshold=cuts[near],
            smallest_side=-np.inf,
            iou=self.rules.iou,
            limit=self.rules.limit,
            is_greedy=self.boxes.shape[1] == 4,
            merges=self.rules.merges,
        )

    def _labels(self, rows: Tensor, columns: Tensor) -> Tensor:
        return columns if self.labels is None else self.labels[rows]

    def _cuts(self, rows: Tensor, passing: Array, scores: Array) -> tuple[Array, Array]:
        """A row's best class is a `top` of one among its own, and then comes the spec's."""
        last_in, first_out = np.full((2, len(rows)), -np.inf)
        if not self.every_class and self.scores.shape[1] > 1:
            last_in, first_out = self.scores.topk(2).values[rows].double().numpy().T
        ranked, top = np.sort(scores[passing & (scores >= last_in)])[::-1], self.rules.top
        if top is None or len(ranked) <= top:
            return last_in, first_out
        return np.maximum(last_in, ranked[top - 1]), np.maximum(first_out, ranked[top])
