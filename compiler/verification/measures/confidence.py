"""Below fp32 some detections always differ. This tells those from a fault, in constant memory.

Weak detections are many and must not outvote the confident ones, so those are judged apart: all
of them, the best few at every cut, and each class. A share past the tolerance is a fault if chance
would hardly give it, and else leaves a doubt.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from detc.compiler.reference import Array
from detc.compiler.verification.measures.findings import Fate, Grade

FEWEST = 5
"""Confident matches, below which nothing can be told."""
_FAULT, _DOUBT = 1e-3, 0.02
_STEPS_PER_LOGIT, _LARGEST_LOGIT = 16, 18
_LOST = "have no counterpart"

Counts = Counter[Fate]


def confident(scores: Array) -> Array:
    """Half of the best score, since some models never score high."""
    chosen: Array = scores >= scores.max(initial=0) / 2
    return chosen


@dataclass(frozen=True)
class Excess:
    """So many of a group differ, where that share of it may."""

    group: str
    verb: str
    differing: int
    total: int
    allowed: float
    is_whole: bool
    """A part is one of many, and chance alone takes some of those past the share."""

    def __str__(self) -> str:
        counted = f"{self.differing:,} of {self.total:,} {self.group}"
        return f"{counted} {self.verb} (tolerance {self.allowed:.1%})"

    @property
    def chance(self) -> float:
        return _binomial_tail(self.differing, self.total, self.allowed)

    @property
    def is_fault(self) -> bool:
        return self.chance < _FAULT

    @property
    def is_doubt(self) -> bool:
        return self.differing > self.allowed * self.total and (
            self.is_whole or self.chance < _DOUBT
        )


class Gradebook:
    def __init__(self) -> None:
        self._counts: dict[tuple[float, int], Counts] = defaultdict(Counter)

    def add(self, grades: Iterable[Grade]) -> None:
        for grade in grades:
            self._counts[_coarsened(grade.score), grade.label][grade.fate] += 1

    @property
    def lowest_confident(self) -> float:
        return max((score for score, _ in self._counts), default=0) / 2

    def confident(self) -> Counts:
        return sum(self._confident().values(), Counter())

    def excesses(self, names: Sequence[str], differing: float, lost: float) -> Iterator[Excess]:
        """With the shares that may differ at all, and that may have no counterpart."""
        by_score: dict[float, Counts] = defaultdict(Counter)
        by_label: dict[int, Counts] = defaultdict(Counter)
        for (score, label), counts in self._confident().items():
            by_score[score] += counts
            by_label[label] += counts
        groups = [("confident detections", self.confident())]
        best: Counts = Counter()
        for score in sorted(by_score, reverse=True)[:-1]:
            best = best + by_score[score]
            groups.append((f"detections that score from {score:.3g}", best))
        for index, (group, counts) in enumerate(groups):
            gone, total, is_whole = counts[Fate.LOST], _judged(counts), index == 0
            yield Excess(group, _LOST, gone, total, lost, is_whole)
            yield Excess(group, "differ", gone + counts[Fate.MOVED], total, differing, is_whole)
        for label, counts in by_label.items():
            group = f"confident `{names[label]}` detections"
            yield Excess(group, _LOST, counts[Fate.LOST], _judged(counts), differing, False)

    def _confident(self) -> dict[tuple[float, int], Counts]:
        lowest = self.lowest_confident
        return {key: counts for key, counts in self._counts.items() if key[0] >= lowest}


def _judged(counts: Counts) -> int:
    """A tie is evidence for neither side."""
    return counts.total() - counts[Fate.TIED]


def _coarsened(score: float) -> float:
    """In steps of its logit, which keeps scores near 1 apart. NaN is as bad as the best."""
    score = float(np.nan_to_num(score, nan=1.0))
    with np.errstate(divide="ignore"):
        logit = np.log(max(score, 0)) - np.log(max(1 - score, 0))
    step = round(float(logit.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)) * _STEPS_PER_LOGIT)
    return 1 / (1 + math.exp(-step / _STEPS_PER_LOGIT))


def _binomial_tail(events: int, trials: int, rate: float) -> float:
    """The chance of so many events or more. It is only asked about the rare side."""
    if events <= rate * trials:
        return 1.0
    if not rate:
        return 0.0
    counts = np.arange(1, trials + 1)
    log_ways = np.cumsum(np.log(trials + 1 - counts) - np.log(counts))
    logs = log_ways + counts * math.log(rate) + (trials - counts) * math.log1p(-rate)
    return float(np.exp(logs[events - 1 :]).sum())
