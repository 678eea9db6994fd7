"""Rounds in which a few candidates meet on the same pictures."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from detc.compiler.search.experiments.bench import Bench
from detc.compiler.search.experiments.judges import Judge, Measure
from detc.compiler.search.records.candidate import Candidate
from detc.compiler.search.records.feeding import Feeding
from detc.runtime.system.progress import announce

Favour = Callable[[Candidate], float]
"""The logarithm of the factor by which a rough measure must beat what is expected."""

# After so many pictures, so many ways to feed the network go on.
HEATS = ((4, 6), (8, 4), (16, 4), (32, 4))
FINAL = ((4, 100), (8, 100))
_HOPELESS = 0.3
_WHERE_EXACT = 1e-3


@dataclass(frozen=True)
class Standing:
    candidate: Candidate
    share: float
    """Of the winner's value on the same pictures."""
    pictures: int


class Contest:
    def __init__(self, bench: Bench, judge: Judge, pictures: int) -> None:
        self._bench, self.judge, self.pictures = bench, judge, pictures
        self._seen: dict[Candidate, int] = {}
        self._measures: dict[tuple[Candidate, int], Measure] = {}

    def best(
        self,
        task: str,
        rivals: Iterable[Candidate],
        favour: Favour = lambda _: 0,
        heats: Sequence[tuple[int, int]] = HEATS,
    ) -> Candidate:
        """Few pictures are enough to drop most. The first of equals wins."""
        first, *others = dict.fromkeys(rivals)
        views = [self.judge.views(picture)[0] for picture in range(self.pictures)]
        running = [first, *(each for each in others if self._bench.can_feed(each.feeding, views))]
        weight = _WHERE_EXACT if self.judge.is_exact else 1
        for count, places in (*heats, (self.pictures, 1)):
            self._run(task, running, count := min(count, self.pictures))
            merits = {
                each: self.measure(each, count).value * math.exp(weight * favour(each))
                for each in running
            }
            running = sorted(merits, key=lambda each: -merits[each])
            if self.measure(running[0], count).can_rule_out:
                hopeful = [
                    each for each in running if merits[each] >= _HOPELESS * merits[running[0]]
                ]
                feedings = list(dict.fromkeys(each.feeding for each in hopeful))[:places]
                going_on = {each for each in hopeful if each.feeding in feedings} | {first}
                running = [e for e in running if e in going_on or self._seen[e] == self.pictures]
        return running[0]

    def _run(self, task: str, candidates: Sequence[Candidate], count: int) -> None:
        """Picture by picture, so that only one run of the network need be kept at a time."""
        by_feeding: dict[Feeding, list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            by_feeding[candidate.feeding].append(self.judge.conditions(candidate))
            self._seen[candidate] = max(count, self._seen.get(candidate, 0))
        work = [(alike, picture) for picture in range(count) for alike in by_feeding.values()]
        for number, (alike, picture) in enumerate(work, 1):
            announce(f"{task}: run", number, len(work))
            for view in self.judge.views(picture):
                for candidate in alike:
                    self._bench.found(candidate, view)

    def measure(self, candidate: Candidate, count: int | None = None) -> Measure:
        """On the first `count` pictures."""
        key = self.judge.conditions(candidate), count or self.pictures
        if key not in self._measures:
            found = [
                [self._bench.found(key[0], view) for view in self.judge.views(picture)]
                for picture in range(key[1])
            ]
            self._measures[key] = self.judge.measure(found)
        return self._measures[key]

    def standings(self, winner: Candidate) -> list[Standing]:
        """The winner, then those that went furthest, and of those the best first."""
        found = []
        for candidate, count in (self._seen | {winner: self.pictures}).items():
            value, best = (self.measure(each, count).value for each in (candidate, winner))
            found.append(Standing(candidate, value / best if best else float(value > 0), count))
        return sorted(found, key=lambda s: (s.candidate != winner, -s.pictures, -s.share))
