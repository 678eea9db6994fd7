"""Finds views in which a network sees objects, and studies each reading's boxes in them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from detc.compiler.search.experiments.aspects import Aspects
from detc.compiler.search.experiments.bench import Bench
from detc.compiler.search.experiments.contest import Contest
from detc.compiler.search.experiments.judges import Consistency
from detc.compiler.search.experiments.margins import favouring
from detc.compiler.search.experiments.pairs import Pairs, Seen, closer_views
from detc.compiler.search.experiments.study import Finding, Study
from detc.compiler.search.experiments.views import View
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.records.candidate import Candidate, Choice, Decoder
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.reading import Reading
from detc.compiler.spec.formulas import formula
from detc.runtime.system.progress import announce

_AROUND_ITS_CELL = Coding(True, formula("(cell + 0.5) * stride"), formula("7 * stride"))
"""Stands in for a coding that is not known yet: an object's cell recurs as its box would."""
_FOR_A_WORSE_STUDY = 6
"""Points of doubt for each factor e by which a reading's best coding errs more than another's."""
_BY_OTHER_ROWS = 1.25
"""Two readings find other rows, and the one with the surer rows errs less by up to this factor."""
_READINGS_TO_LOOK_WITH = 4
_FEWEST_PAIRS = 30
_SURE, _FEWEST_PICTURES = Choice(threshold=0.5), 5
_THE_BEST_ROW = Choice(threshold=0, limit=1)
_LOOKS_AT_A_PICTURE, _MOST_LOOKS = 2, 32
_HEATS = ((4, 3), (8, 2), (16, 1))
_STUDY_PIXELS, _FEWEST_STUDY_VIEWS, _MOST_STUDY_VIEWS = 40e6, 48, 128


class Scout:
    def __init__(
        self, expectations: Expectations, aspects: Aspects, bench: Bench, originals: Sequence[View]
    ) -> None:
        self._expectations, self._aspects = expectations, aspects
        self._bench, self._originals = bench, originals

    def findings(self, proposed: Sequence[Decoder]) -> list[Finding]:
        """For each reading on a grid whose rows have seen enough, with its doubt revised."""
        by_reading: dict[Reading, list[Decoder]] = {}
        for decoder in proposed:
            if isinstance(decoder.reading, Reading) and decoder.coding.needs_a_grid:
                by_reading.setdefault(decoder.reading, []).append(decoder)
        if not by_reading:
            return []
        feedings, originals = self._feedings([decoders[0] for decoders in by_reading.values()])
        found: list[Finding] = []
        for candidate in feedings:
            found = min(found, list(self._studied(by_reading, candidate, originals)), key=_error)
            if any(finding.is_sound for finding in found):
                break
        return [_doubted(finding, _error(found)) for finding in found]

    def _studied(
        self, by_reading: dict[Reading, list[Decoder]], fed: Candidate, originals: Sequence[View]
    ) -> Iterator[Finding]:
        views = self._views(fed, originals)
        for number, view in enumerate(views, 1):
            announce("Studying the boxes: view", number, len(views))
            for reading in by_reading:  # so that they share one run of the network
                self._bench.sighting(fed.feeding, reading, view)
        for reading, decoders in by_reading.items():
            pairs = Pairs.of(self._bench, fed.feeding, reading, views)
            if pairs and len(pairs) >= _FEWEST_PAIRS:
                of_a_family = list(filter(self._expectations.is_a_familys_own, decoders))
                study = Study(pairs, reading, self._expectations.families)
                yield study.finding(decoders, of_a_family)

    def _views(self, fed: Candidate, originals: Sequence[View]) -> list[View]:
        judge = Consistency(originals)
        views = [view for number in range(len(originals)) for view in judge.views(number)]
        assert isinstance(fed.decoder.reading, Reading)
        if seen := Seen.of(self._bench, fed.feeding, fed.decoder.reading, originals, 1):
            count = _STUDY_PIXELS // math.prod(self._expectations.subject.working_size)
            count = np.clip(count, _FEWEST_STUDY_VIEWS, _MOST_STUDY_VIEWS)
            views += closer_views(seen, originals, int(count))
        return views

    def _feedings(self, decoders: Sequence[Decoder]) -> tuple[list[Candidate], list[View]]:
        """Those under which the network finds objects, the best first, and where it does."""
        start, originals = self._expectations.of(decoders[0]), list(self._originals)
        ranked = self._ranked(start, decoders, originals)
        sure = (self._bench.found(replace(ranked[0], choice=_SURE), view) for view in originals)
        if sum(len(rows) > 0 for rows in sure) < _FEWEST_PICTURES:
            looks = self.closer_looks(ranked[0])
            return self._ranked(start, decoders, looks), originals + looks
        return ranked, originals

    def _ranked(
        self, start: Candidate, decoders: Sequence[Decoder], views: Sequence[View]
    ) -> list[Candidate]:
        """The best for each range. Pixels that are far too bright can make every cell sure."""
        rivals = [
            replace(fed, decoder=replace(decoder, coding=_AROUND_ITS_CELL))
            for fed in self._aspects.in_every_light(start)
            for decoder in decoders[:_READINGS_TO_LOOK_WITH]
        ]
        contest = Contest(self._bench, Consistency(views), len(views))
        favour = favouring(start, self._expectations)
        best = contest.best("Looking for objects", rivals, favour, _HEATS)
        by_range: dict[int, Candidate] = {}
        for standing in contest.standings(best):
            by_range.setdefault(standing.candidate.feeding.scaling.range, standing.candidate)
        return list(by_range.values())

    def closer_looks(self, candidate: Candidate) -> list[View]:
        """Parts of the pictures, for a network that finds only large objects."""
        random, looks = np.random.default_rng(0), []
        count = min(_LOOKS_AT_A_PICTURE * len(self._originals), _MOST_LOOKS)
        for number in range(count):
            original = self._originals[number % len(self._originals)]
            rows = self._bench.found(replace(candidate, choice=_THE_BEST_ROW), original)
            if len(rows):
                middle = rows.boxes.bounds[0].reshape(2, 2).mean(0) / original.size[::-1]
            else:
                middle = random.uniform(0.3, 0.7, 2)
            side = 0.5 if number < count / 2 else 0.3
            corner = np.clip(middle - side * random.uniform(0.35, 0.65, 2), 0, 1 - side)
            looks.append(original.part(np.r_[corner, corner + side]))
        return looks


def _error(findings: Sequence[Finding]) -> float:
    return min((finding.best.error for finding in findings), default=math.inf)


def _doubted(finding: Finding, least_error: float) -> Finding:
    best = finding.best
    more = _FOR_A_WORSE_STUDY * max(0, math.log(best.error / least_error / _BY_OTHER_ROWS))
    decoder = replace(best.decoder, doubt=best.decoder.doubt + more)
    return replace(finding, best=replace(best, decoder=decoder))
