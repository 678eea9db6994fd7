"""How far one detection's results are from the reference's, and how far they may be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detc.compiler.reference.stages.interface import Answer
from detc.compiler.reference.stages.readings import Distances, Results, score_distance

CHOICES = ("labels", "symbols")


@dataclass(frozen=True)
class Measured:
    distances: Distances
    allowed: Distances
    is_by_rounding: bool = False
    """Whether it takes a crop that rounding could have given too."""

    @property
    def badness(self) -> float:
        """The largest difference, as a share of what is allowed."""
        return max((off / self.allowed[kind] for kind, off in self.distances.items()), default=0)

    @property
    def excess(self) -> Distances:
        return {kind: off for kind, off in self.distances.items() if off > self.allowed[kind]}


class Expected:
    """For one detection. The crops that differ by rounding are run only if they are needed."""

    def __init__(self, answers: Iterator[Answer], *, is_a_slice: bool) -> None:
        self.answer, self._rest, self._is_a_slice = next(answers), answers, is_a_slice

    @cached_property
    def _others(self) -> list[Answer]:
        return list(self._rest)

    @cached_property
    def results(self) -> Results:
        return _results(self.answer)

    def measure(self, given: Results, tolerances: Distances) -> Measured:
        plain = Measured(_distances(self.answer, given), tolerances)
        if not plain.excess:
            return plain
        if self._is_a_slice:  # a corner rounds one way or the other
            each = (Measured(_distances(other, given), tolerances, True) for other in self._others)
        else:  # any of a warp's pixels may round either way, so their effects add up
            spread = largest(_spread(self.answer, other) for other in self._others)
            wider = {kind: usual + 2 * spread.get(kind, 0) for kind, usual in tolerances.items()}
            each = (Measured(plain.distances, wider, True) for _ in [spread])
        return next((measured for measured in each if not measured.excess), plain)

    def has_another_choice(self, given: Results) -> bool:
        both = (field for field in CHOICES if field in given)
        return any(not np.array_equal(given[field], self.results[field]) for field in both)


def largest(each: Iterable[Distances]) -> Distances:
    found: Distances = {}
    for distances in each:
        for kind, off in distances.items():
            found[kind] = max(found.get(kind, 0), off if off == off else np.inf)
    return found


def main_fields(answer: Answer) -> list[str]:
    return [next(iter(reading.results())) for reading in answer.readings]


def _results(answer: Answer) -> Results:
    return {name: x for reading in answer.readings for name, x in reading.results().items()}


def _distances(answer: Answer, given: Results) -> Distances:
    readings = zip(answer.readings, main_fields(answer), strict=True)
    return largest(reading.distances(given) for reading, field in readings if field in given)


def _spread(answer: Answer, other: Answer) -> Distances:
    pairs = zip(answer.readings, other.readings, strict=True)
    of_scores = ({"score": score_distance(b.scores, a.scores, a.scores)} for a, b in pairs)
    return largest([_distances(answer, _results(other)), *of_scores])
