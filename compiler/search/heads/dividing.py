"""The ways to divide one table's columns among a head's steps, each with its doubt in points.

One point is about the doubt in a step that few detectors have.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from detc.compiler.search.heads.columns import Traits
from detc.compiler.search.records.reading import Span, Table
from detc.compiler.spec.schema.head import COLUMN_STEPS

_NEVER = math.inf
_FOR_TWO_BRANCHES = 3
_FOR_SPLITTING_A_BRANCH = 0.7
_FOR_A_SWAP = 0.3
_USUAL_BINS = (8, 16, 17)
_USUAL_POINTS = (4, 5, 6, 7, 17, 21)
_MOST_POINTS = 200
# Where classes and keypoints share a table, its width tells neither count.
_CLASSES_BESIDE_KEYPOINTS = range(1, 9)
_MOST_STEPS_IN_ANY_ORDER = 4


@dataclass(frozen=True)
class Division:
    spans: tuple[Span, ...]
    doubt: float

    @property
    def steps(self) -> frozenset[str]:
        return frozenset(span.step for span in self.spans)


@dataclass(frozen=True)
class Hints:
    classes: int | None = None
    keypoints: tuple[int, int] | None = None
    """Their count, and the values of each."""
    prototypes: int | None = None
    has_several_tables: bool = False
    may_have_objectness: bool = True
    has_background: bool = False
    """Whether the file records that one of its scores is no class."""


@dataclass(frozen=True)
class _Need:
    step: str
    count: int
    each: int = 1


class Divider:
    def __init__(self, table: Table, traits: Traits, hints: Hints) -> None:
        self._table, self._traits, self._hints = table, traits, hints
        self._doubt_in = cache(self._doubt_in_span)

    def divisions(self) -> list[Division]:
        found = (self._laid_out(order) for needs in self._needs() for order in _orders(needs))
        return [division for division in found if division.doubt < _NEVER]

    def _needs(self) -> Iterator[list[_Need]]:
        """Every set of steps whose columns add up to the table's."""
        has_labels = any(
            self._traits[n : n + 1].may_be_labels for n in range(min(self._table.width, 8))
        )
        possible = {
            "objectness": self._hints.may_have_objectness,
            "angle": True,
            "labels": has_labels,
        }
        optional = [_Need(step, 1) for step in possible if possible[step]]
        if self._hints.prototypes:
            optional.append(_Need("masks", self._hints.prototypes))
        for of_boxes in self._of_boxes():
            for count in range(len(optional) + 1):
                for others in itertools.combinations(optional, count):
                    yield from self._filled([*of_boxes, *others])

    def _of_boxes(self) -> Iterator[list[_Need]]:
        yield from ([], [_Need("boxes", 4)], [_Need("boxes", 2)])
        branches = np.unique(self._traits.branch, return_counts=True)[1]
        whole = (int(width) // 4 for width in branches if width % 4 == 0 and 20 <= width <= 256)
        yield from ([_Need("boxes", 4 * bins, bins)] for bins in {*_USUAL_BINS, *whole})
        for sides in (_Need("sides", 2), _Need("sides", 1)):
            yield from ([sides], [_Need("boxes", 2), sides])

    def _filled(self, needs: list[_Need]) -> Iterator[list[_Need]]:
        """With scores and keypoints in the columns that are left."""
        spare = self._table.width - sum(need.count for need in needs)
        if spare <= 0:
            yield from [needs] * (spare == 0)
            return
        yield [*needs, _Need("scores", spare)]
        for classes in dict.fromkeys([0, self._hints.classes or 0, *_CLASSES_BESIDE_KEYPOINTS]):
            for values in (2, 3):
                points, rest = divmod(spare - classes, values)
                if 1 < points <= _MOST_POINTS and not rest:
                    scores = [_Need("scores", classes)] * (classes > 0)
                    yield [*needs, *scores, _Need("keypoints", points * values, values)]

    def _laid_out(self, needs: Sequence[_Need]) -> Division:
        spans, start, doubt = [], 0, 0.0
        for need in needs:
            spans.append(Span(need.step, self._table, start, need.count, need.each))
            start, doubt = start + need.count, doubt + self._doubt_in(need, start)
            if doubt == _NEVER:
                return Division((), doubt)
        steps = [need.step for need in needs]
        if {"boxes", "sides"} <= set(steps) and abs(
            steps.index("boxes") - steps.index("sides")
        ) > 1:
            return Division((), _NEVER)
        ranks = [COLUMN_STEPS.index(step) for step in steps]
        swaps = sum(first > second for first, second in itertools.combinations(ranks, 2))
        borders = sum(itertools.starmap(self._doubt_in_border, itertools.pairwise(spans)))
        return Division(tuple(spans), doubt + _FOR_A_SWAP * swaps + borders)

    def _doubt_in_border(self, before: Span, after: Span) -> float:
        if (before.step, after.step, after.count) == ("boxes", "sides", 2):
            return _NEVER  # those are `boxes` of 4 columns
        branch = self._traits.branch
        is_one_branch = branch[after.start] == branch[after.start - 1] != 0
        # A network that has several branches mostly gives its scores one of their own.
        is_split = is_one_branch and (self._traits.branches > 1 or self._hints.has_several_tables)
        if (before.step, after.step, after.count) == ("boxes", "sides", 1):
            return 1
        steps = {before.step, after.step}
        halves_a_pair = steps == {"sides", "objectness"}
        return _FOR_SPLITTING_A_BRANCH * (is_split * ("scores" in steps) + 2 * halves_a_pair)

    def _doubt_in_span(self, need: _Need, start: int) -> float:
        traits = self._traits[start : start + need.count]
        if not np.isfinite(traits.highest - traits.lowest).all() and need.step != "boxes":
            return _NEVER
        joins = _FOR_TWO_BRANCHES * (traits.branches > 1) / (4 if need.count == 4 else 1)
        if need.step == "labels":
            return -0.5 * traits.must_be_labels if traits.may_be_labels else _NEVER
        if need.step == "keypoints":
            return joins + _in_keypoints(traits, need.each, self._hints)
        if need.step == "boxes":
            return joins + _in_boxes(traits, need.each)
        return joins + _DOUBTS[need.step](traits)


def _orders(needs: list[_Need]) -> Iterator[Sequence[_Need]]:
    if len(needs) <= _MOST_STEPS_IN_ANY_ORDER:
        return itertools.permutations(needs)
    return iter([sorted(needs, key=lambda need: COLUMN_STEPS.index(need.step))])


def _in_boxes(traits: Traits, bins: int) -> float:
    if bins > 1:
        if traits.are_chances or not traits.may_be_logits:
            return _NEVER
        return 1.5 * (bins not in _USUAL_BINS) + 3 * _share(traits.median < -6)
    return 3 * traits.are_sparse + 2 * _are_all_low(traits)


def _in_sides(traits: Traits) -> float:
    return 1 + 3 * bool(traits.is_softmax.any())


def _in_objectness(traits: Traits) -> float:
    if traits.must_be_labels or not (traits.are_nearly_chances or traits.may_be_logits):
        return _NEVER
    if traits.is_softmax.any():
        return 3
    return 0.5 if traits.are_nearly_chances and (traits.are_raw or not traits.are_chances) else 0.1


def _in_scores(traits: Traits) -> float:
    if traits.are_nearly_chances:
        return 0 if traits.are_chances and not traits.are_raw else 0.7
    if (
        traits.must_be_labels
        or not traits.may_be_logits
        or traits.lowest.min() >= 0 < len(traits) - 1
    ):
        return _NEVER
    if len(traits) == 1 or traits.leader is not None:
        return 0.2
    return 0.2 + 3 * _share(traits.median > -1)


def _in_angle(traits: Traits) -> float:
    is_in_radians = max(-traits.lowest.min(), traits.highest.max()) < 10
    return 1 if is_in_radians and not traits.are_sparse else _NEVER


def _in_keypoints(traits: Traits, values: int, hints: Hints) -> float:
    count = len(traits) // values
    xy, third = traits[np.arange(len(traits)) % values < 2], traits[2::3]
    doubt = 0.3 if count in _USUAL_POINTS else 1.2 if count < max(_USUAL_POINTS) else 3
    are_activated = bool((xy.is_activated & ~xy.is_computed).any())
    doubt += 3 * xy.are_sparse + 2 * _are_all_low(xy) + 1.5 * are_activated
    doubt += 3 * (hints.keypoints not in (None, (count, values)))
    if values == 2:
        return doubt
    if not (third.are_chances or third.may_be_logits):
        return _NEVER
    return doubt + (-0.2 if third.are_chances and not xy.are_chances else 0.2)


def _are_all_low(traits: Traits) -> bool:
    """As the logits of scores are."""
    return bool((traits.median < -3).all())


def _share(truths: np.ndarray) -> float:
    return float(truths.mean())


_DOUBTS: dict[str, Callable[[Traits], float]] = {
    "sides": _in_sides,
    "objectness": _in_objectness,
    "scores": _in_scores,
    "angle": _in_angle,
    "masks": lambda traits: 0.0,
}
