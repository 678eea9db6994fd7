"""Measures of how well a candidate works: by given answers, or with no labels at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from detc.compiler.reference import Array, Rows
from detc.compiler.search.experiments.views import View
from detc.compiler.search.records.candidate import Candidate, Choice
from detc.runtime.results.boxes import Upright

Found = Sequence[Sequence[Rows]]
"""For each of the first pictures, the detections in each of its views."""

# Pictures take turns, so that a fixed camera's objects are not at one place in every close-up.
_PARTS = ((0.03, 0.05, 0.83, 0.85), (0.17, 0.15, 0.97, 0.95))
_FEWEST = 2.5
"""Fewer good detections than this show nothing, where the measure is rough."""
_AMPLE = 8
"""With fewer than this, one object can decide between two colour orders."""


@dataclass(frozen=True)
class Measure:
    value: float
    is_convincing: bool
    """Whether so much could hardly come about by chance."""
    is_thin: bool = False
    """Whether it rests on too few objects to settle anything."""

    @property
    def can_rule_out(self) -> bool:
        """Whether a rival that does far worse need not be tried on more pictures."""
        return self.is_convincing or self.value >= _FEWEST / 2


class Judge(Protocol):
    @property
    def basis(self) -> str:
        """What the value is, in words that follow "judged by"."""

    @property
    def is_exact(self) -> bool:
        """Whether the right spec gets 1, and any other less."""

    def views(self, picture: int) -> list[View]: ...

    def conditions(self, candidate: Candidate) -> Candidate:
        """The candidate, as it is to be run."""

    def measure(self, found: Found) -> Measure: ...


def _on_equal_terms(candidate: Candidate, choice: Choice) -> Candidate:
    """So that no family gains from its own way to score and to select."""
    return Candidate(candidate.feeding, replace(candidate.decoder, score=None), choice)


def _pairs(merit: Array) -> list[tuple[int, int]]:
    """Of a row and a column, the best first, and each at most once."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(merit > 0)
    for place in np.argsort(-merit[rows, columns], kind="stable"):
        if rows[place] not in pairs and columns[place] not in pairs.values():
            pairs[rows[place]] = columns[place]
    return list(pairs.items())


def _total(merit: Array) -> float:
    return float(sum(merit[pair] for pair in _pairs(merit)))


def _overlap(ours: Rows, theirs: Rows) -> Array:
    return np.asarray(
        np.nan_to_num(Upright(ours.boxes.bounds).overlap(Upright(theirs.boxes.bounds)))
    )


def _agree(ours: Rows, theirs: Rows) -> Array:
    return np.asarray(np.equal.outer(np.asarray(ours.labels), np.asarray(theirs.labels)))


@dataclass(frozen=True)
class Consistency:
    """An object is found again in a mirrored close-up of its picture, and junk is not.

    The mirror shows a wrong centre, and the zoom a size that does not follow the object's.
    """

    originals: Sequence[View]

    basis = "how many detections recur in a mirrored close-up"
    is_exact = False

    def views(self, picture: int) -> list[View]:
        original = self.originals[picture]
        return [original, original.part(_PARTS[picture % 2], is_mirrored=True)]

    def conditions(self, candidate: Candidate) -> Candidate:
        return _on_equal_terms(candidate, Choice(0.3, limit=100))

    def measure(self, found: Found) -> Measure:
        firsts, seconds = [], []
        for picture, rows in enumerate(found):
            views = self.views(picture)
            firsts.append(_in_the_part(rows[0], *views))
            seconds.append(_in_the_part(rows[1], views[1], views[1]))
        everything = sum(float(rows.scores.sum()) for rows in (*firsts, *seconds)) / 2
        # Junk that keeps its place, whatever it is shown, recurs in the next picture too.
        by_chance = sum(map(_recurring, firsts, [*seconds[1:], *seconds[-2:-1]]))
        good = sum(map(_recurring, firsts, seconds)) - by_chance
        if good <= 0:
            return Measure(0, is_convincing=False, is_thin=True)
        share = good / everything
        is_clean = share >= 0.5 or (share >= 0.25 and by_chance <= 0.1 * good)
        is_convincing = is_clean and good >= _FEWEST and len(found) > 1
        return Measure(good * share**2, is_convincing, is_thin=good < _AMPLE)


def _in_the_part(rows: Rows, seen_in: View, part: View) -> Rows:
    """In fractions of it, and without those that it mostly cuts off."""
    left, top, right, bottom = part.region
    entire = Upright(seen_in.boxes_in_picture(rows.boxes.bounds)).shifted([-left, -top])
    entire = entire.scaled([1 / (right - left), 1 / (bottom - top)])
    inside = entire.clipped([1, 1])
    stays = inside.sides.prod(1) > 0.5 * entire.sides.prod(1)
    return Rows(inside[stays], rows.scores[stays], np.asarray(rows.labels)[stays])


def _recurring(first: Rows, second: Rows) -> float:
    tightness = ((_overlap(first, second) - 0.55) / 0.3).clip(0, 1) * _agree(first, second)
    return _total(tightness * np.add.outer(first.scores, second.scores) / 2)


@dataclass(frozen=True)
class Sameness:
    """To the answers of the user's own code."""

    originals: Sequence[View]
    expected: Sequence[Rows]
    basis: str

    is_exact = True

    def views(self, picture: int) -> list[View]:
        return [self.originals[picture]]

    def conditions(self, candidate: Candidate) -> Candidate:
        return candidate

    def measure(self, found: Found) -> Measure:
        pairs = [(ours, theirs) for (ours,), theirs in zip(found, self.expected, strict=False)]
        count = sum(len(ours) + len(theirs) for ours, theirs in pairs) / 2
        same = sum(_total(self._closeness(*pair)) for pair in pairs)
        return Measure(same / max(count, 1), same >= max(0.75, 0.1 * count), is_thin=same < _AMPLE)

    def _closeness(self, ours: Rows, theirs: Rows) -> Array:
        """Half is for the same object, and the rest for the last decimals."""
        overlap = _overlap(ours, theirs)
        is_empty = abs(ours.boxes.bounds[:, None] - theirs.boxes.bounds).max(2, initial=0) < 1e-3
        overlap = np.maximum(overlap, is_empty)
        error = 1 - overlap + abs(np.subtract.outer(ours.scores, theirs.scores))
        closeness = overlap * (overlap > 0.5) * (0.5 + 0.5 / (1 + error / 0.02))
        return np.asarray(closeness * np.where(_agree(ours, theirs), 1, 0.5))


@dataclass(frozen=True)
class AveragePrecision:
    """AP from IoU 0.5 to 0.95, with all classes as one, since their numbering is not known."""

    originals: Sequence[View]
    expected: Sequence[Rows]
    basis: str

    is_exact = False

    def views(self, picture: int) -> list[View]:
        return [self.originals[picture]]

    def conditions(self, candidate: Candidate) -> Candidate:
        return _on_equal_terms(candidate, Choice(0.1, agnostic=True, limit=100))

    def measure(self, found: Found) -> Measure:
        pairs = [(ours, theirs) for (ours,), theirs in zip(found, self.expected, strict=False)]
        order = np.argsort(-np.concatenate([ours.scores for ours, _ in pairs]), kind="stable")
        overlaps = np.concatenate([self._best_overlaps(*pair) for pair in pairs])[order]
        hits = overlaps[:, None] >= np.arange(0.5, 1, 0.05)
        precisions = hits.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]
        good = float((precisions * hits).sum(0).mean())
        objects = sum(len(theirs) for _, theirs in pairs)
        is_convincing = good >= max(_FEWEST, 0.03 * objects)
        return Measure(good / max(objects, 1), is_convincing, is_thin=good < _AMPLE)

    def _best_overlaps(self, ours: Rows, theirs: Rows) -> Array:
        """Each object goes to its most confident detection."""
        overlap, best = _overlap(ours, theirs), np.zeros(len(ours))
        for row, column in _pairs((overlap >= 0.5) * (ours.scores[:, None] + 1e-6 * overlap)):
            best[row] = overlap[row, column]
        return best
