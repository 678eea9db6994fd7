"""The order of the experiments: a rough feeding, the coding, the head, and then the details."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detc.compiler.reference import Rows
from detc.compiler.search.experiments import judges
from detc.compiler.search.experiments.aspects import Aspect, Aspects
from detc.compiler.search.experiments.bench import Bench
from detc.compiler.search.experiments.constants import Fit, Matches
from detc.compiler.search.experiments.contest import FINAL, Contest, Favour, Standing
from detc.compiler.search.experiments.judges import Judge, Measure
from detc.compiler.search.experiments.pairs import Pairs, Seen, closer_views
from detc.compiler.search.experiments.study import Finding, Study
from detc.compiler.search.experiments.views import View
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.records.candidate import Candidate, Choice, Decoder
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.feeding import Feeding
from detc.compiler.search.records.reading import Reading
from detc.compiler.spec.formulas import formula
from detc.runtime.system.progress import announce

PROOF = 0.995
"""An exact judge's value from which only rounding is left."""

_AROUND_ITS_CELL = Coding(True, formula("(cell + 0.5) * stride"), formula("7 * stride"))
"""Stands in for a coding that is not known yet: an object's cell recurs as its box would."""
_FOR_A_POINT_OF_DOUBT = 0.5
_FOR_A_WORSE_STUDY = 6
"""Points of doubt for each factor e by which a reading's best coding errs more than another's."""
# What a rival must win by: against the habits of the file's own family, and against a mere guess.
_MARGINS = {"colour": (0.1, 0), "scaling": (0.12, 0.02), "fitting": (0.3, 0.1)}
_AGAINST_THE_FILE = 0.7
_FEWEST_PAIRS = 30
_SURE, _FEWEST_PICTURES = 0.6, 5
_CLOSER_LOOKS = 32
_STUDY_PIXELS, _FEWEST_STUDY_VIEWS, _MOST_STUDY_VIEWS = 40e6, 48, 128
_PASSES = 3


@dataclass(frozen=True)
class Outcome:
    winner: Candidate
    measure: Measure
    standings: list[Standing]
    finding: Finding | None
    """What the study of its coding has shown."""
    is_fitted: bool
    """Whether its constants are those that fit the user's own boxes."""


class Rounds:
    def __init__(
        self,
        expectations: Expectations,
        aspects: Aspects,
        judge: Judge,
        originals: Sequence[View],
        expected: Sequence[Rows] = (),
    ) -> None:
        """`expected` are the user's own answers, where they are the network's."""
        self._expectations, self._aspects = expectations, aspects
        self._originals, self._expected = originals, expected
        self._thresholds = _thresholds(expected) if expected else []
        floor = min([0.02, *(cut**2 for cut in self._thresholds)])
        self.bench = Bench(expectations.subject, floor)
        self._contest = Contest(self.bench, judge, len(originals))
        self._findings: dict[Decoder, Finding] = {}
        self._fitted: set[tuple[Coding, object]] = set()

    def outcome(self, proposed: Sequence[Decoder]) -> Outcome:
        decoders = self._studied(proposed)
        best = self._roughly(self._contest, decoders)
        if self._expected:
            best = self._exactly(best, decoders)
        elif not self._contest.measure(best).is_convincing:
            best = self._on_little_evidence(best, decoders)
        neighbours = self._neighbours(best, decoders)
        self._contest.best("Trying the runners-up", neighbours, heats=FINAL)
        decoder = best.decoder
        return Outcome(
            best,
            self._contest.measure(best),
            self._contest.standings(best),
            self._findings.get(replace(decoder, score=None)),
            (decoder.coding, decoder.lattice) in self._fitted,
        )

    def _start(self, decoder: Decoder) -> Candidate:
        candidate = self._expectations.of(decoder)
        if len(self._thresholds) > 3 or not self._thresholds:
            return candidate
        return replace(candidate, choice=replace(candidate.choice, threshold=self._thresholds[0]))

    def _in_every_light(self, candidate: Candidate) -> list[Candidate]:
        colour, scaling = self._aspects.colour, self._aspects.scaling
        coloured = [candidate, *colour.rivals(candidate)]
        return [each for one in coloured for each in (one, *scaling.rivals(one))]

    def _studied(self, proposed: Sequence[Decoder]) -> list[Decoder]:
        """With the codings that pairs of rows have shown, in place of those that were guessed."""
        by_reading: dict[Reading, list[Decoder]] = {}
        for decoder in proposed:
            if isinstance(decoder.reading, Reading) and decoder.coding.needs_a_grid:
                by_reading.setdefault(decoder.reading, []).append(decoder)
        if not by_reading:
            return list(proposed)
        likeliest = [decoders[0] for decoders in by_reading.values()]
        feeding, views = self._views_to_study(likeliest)
        for number, view in enumerate(views, 1):
            announce("Studying the boxes: view", number, len(views))
            for reading in by_reading:
                self.bench.sighting(feeding, reading, view)
        findings = {}
        for reading, decoders in by_reading.items():
            if (pairs := Pairs.of(self.bench, feeding, reading, views)) and len(
                pairs
            ) >= _FEWEST_PAIRS:
                of_a_family = list(filter(self._expectations.is_a_familys_own, decoders))
                study = Study(pairs, reading, self._expectations.families)
                findings[reading] = study.finding(decoders, of_a_family)
        least = min((finding.best.error for finding in findings.values()), default=1)
        found = []
        for reading, finding in findings.items():
            worse = _FOR_A_WORSE_STUDY * math.log(finding.best.error / least)
            found.append(replace(finding.best.decoder, doubt=by_reading[reading][0].doubt + worse))
            self._findings[replace(found[-1], score=None)] = finding
        # The user's own boxes can prove a family's coding that the study was too noisy to show.
        others = [
            d
            for d in proposed
            if d.reading not in findings or self._expected or not d.coding.needs_a_grid
        ]
        others = [
            replace(d, doubt=d.doubt + 1) if d.coding.needs_a_grid and findings else d
            for d in others
        ]
        return sorted(dict.fromkeys([*found, *others]), key=lambda decoder: decoder.doubt)

    def _views_to_study(self, decoders: Sequence[Decoder]) -> tuple[Feeding, list[View]]:
        """And a feeding under which the network finds objects in them."""
        start = self._start(decoders[0])
        stand_ins = [replace(decoder, coding=_AROUND_ITS_CELL) for decoder in decoders[:4]]
        rivals = [
            replace(each, decoder=d) for each in self._in_every_light(start) for d in stand_ins
        ]
        contest = Contest(self.bench, judges.Consistency(self._originals), len(self._originals))
        best = contest.best("Looking for objects", rivals, lambda each: self._favour(each, start))
        originals = list(self._originals)
        if self._pictures_with_objects(best) < _FEWEST_PICTURES:
            originals += self._closer_looks(best)
            contest = Contest(self.bench, judges.Consistency(originals), len(originals))
            best = contest.best("Looking closer", rivals, self._against(start))
        assert isinstance(best.decoder.reading, Reading)
        seen = Seen.of(self.bench, best.feeding, best.decoder.reading, originals, 1)
        pixels = math.prod(self._expectations.subject.working_size)
        count = int(np.clip(_STUDY_PIXELS / pixels, _FEWEST_STUDY_VIEWS, _MOST_STUDY_VIEWS))
        views = [view for n in range(len(originals)) for view in contest.judge.views(n)]
        return best.feeding, views + (closer_views(seen, originals, count) if seen else [])

    def _pictures_with_objects(self, candidate: Candidate) -> int:
        plain = replace(candidate, choice=Choice(_SURE))
        return sum(bool(len(self.bench.found(plain, view))) for view in self._originals)

    def _closer_looks(self, candidate: Candidate) -> list[View]:
        """Parts of the pictures, for a network that finds only large objects."""
        random, looks = np.random.default_rng(0), []
        for number in range(_CLOSER_LOOKS):
            original = self._originals[number % len(self._originals)]
            rows = self.bench.found(
                replace(candidate, choice=replace(candidate.choice, threshold=0, limit=1)), original
            )
            middle = (
                rows.boxes.bounds[0].reshape(2, 2).mean(0) / original.size[::-1]
                if len(rows)
                else random.uniform(0.3, 0.7, 2)
            )
            side = 0.5 if number < _CLOSER_LOOKS / 2 else 0.3
            corner = np.clip(middle - side * random.uniform(0.35, 0.65, 2), 0, 1 - side)
            looks.append(original.part(np.r_[corner, corner + side]))
        return looks

    def _favour(self, candidate: Candidate, expected: Candidate) -> float:
        expectations, margins = self._expectations, 0.0
        for aspect in self._aspects.rough:
            if aspect.of(candidate) != aspect.of(expected):
                of_its_family, of_a_guess = _MARGINS[aspect.name]
                usual = of_its_family if expectations.belongs(expected.decoder) else of_a_guess
                is_stated = expectations.stated(expected.decoder, aspect.field)
                margins += _AGAINST_THE_FILE if is_stated else usual
        return -margins - _FOR_A_POINT_OF_DOUBT * candidate.decoder.doubt

    def _roughly(self, contest: Contest, decoders: Sequence[Decoder]) -> Candidate:
        start = self._start(decoders[0])
        rivals = [self._with(each, d) for each in self._in_every_light(start) for d in decoders]
        best = contest.best("Trying heads, colours and scalings", rivals, self._against(start))
        expected = self._start(best.decoder)
        favour = self._against(expected)
        if not self._may_overrule(contest, best, expected):
            return start if self._expectations.is_recorded(start.decoder) else expected
        fittings = [self._aspects.fitting.set(best, expected.feeding.fitting), best]
        best = contest.best(
            "Trying fittings", [*fittings, *self._aspects.fitting.rivals(fittings[0])], favour
        )
        return contest.best(
            "Trying each aspect again", [*self._neighbours(best, decoders), expected], favour
        )

    def _against(self, expected: Candidate) -> Favour:
        return lambda candidate: self._favour(candidate, expected)

    def _may_overrule(self, contest: Contest, best: Candidate, expected: Candidate) -> bool:
        """A few objects do not outweigh what the file says of itself."""
        stated = self._expectations.stated
        is_stated = any(stated(expected.decoder, aspect.field) for aspect in self._aspects.rough)
        measure = contest.measure(best)
        is_ample = measure.is_convincing and not measure.is_thin and contest.pictures >= 8
        return contest.judge.is_exact or is_ample or not is_stated

    def _on_little_evidence(self, best: Candidate, decoders: Sequence[Decoder]) -> Candidate:
        """Closer looks may still show something. If not, the likeliest stands as it is."""
        likeliest = self._start(decoders[0])
        if isinstance(
            self._contest.judge, judges.Consistency
        ) and not self._expectations.is_recorded(decoders[0]):
            views = [*self._originals, *self._closer_looks(best)]
            contest = Contest(self.bench, judges.Consistency(views), len(views))
            if contest.measure(best := self._roughly(contest, decoders)).is_convincing:
                return best
        return likeliest

    def _with(self, candidate: Candidate, decoder: Decoder) -> Candidate:
        """Another head, fed alike, with the choice that goes with it."""
        other = self._start(decoder)
        is_misfitted = decoder.has("angle") and candidate.feeding.fitting.way == "stretch"
        fitting = other.feeding.fitting if is_misfitted else candidate.feeding.fitting
        return replace(other, feeding=replace(candidate.feeding, fitting=fitting))

    def _neighbours(self, best: Candidate, decoders: Sequence[Decoder]) -> list[Candidate]:
        rivals = [rival for aspect in self._aspects.rough for rival in aspect.rivals(best)]
        return [best, *rivals, *(self._with(best, d) for d in decoders if d != best.decoder)]

    def _exactly(self, best: Candidate, decoders: Sequence[Decoder]) -> Candidate:
        contest, aspects = self._contest, self._aspects.fine(self._thresholds)
        for _ in range(_PASSES):
            before = best
            for aspect in aspects:
                best = self._refitted(best) if aspect.name in ("score", "threshold") else best
                if contest.measure(best).value < PROOF:
                    best = self._better(best, aspect)
            if best == before:
                break
        return best if contest.measure(best).is_convincing else self._start(decoders[0])

    def _better(self, best: Candidate, aspect: Aspect) -> Candidate:
        rivals = [best, *aspect.rivals(best)]
        return self._contest.best(
            f"Trying {aspect.name}", rivals, lambda each: float(each == best) / 10
        )

    def _refitted(self, best: Candidate) -> Candidate:
        if not best.decoder.coding.needs_a_grid or self._contest.measure(best).value >= PROOF:
            return best
        if not (matches := Matches.of(self.bench, best, self._originals, self._expected)):
            return best
        fitted = Fit(matches, best.decoder).decoders()
        rivals = [best, *(replace(best, decoder=decoder) for decoder in fitted)]
        # Constants can be bent to make up for another mistake, so they must win clearly.
        found = self._contest.best("Fitting constants", rivals, lambda each: 10.0 * (each == best))
        if found != best:
            self._fitted.add((found.decoder.coding, found.decoder.lattice))
        return found


def _thresholds(expected: Sequence[Rows]) -> list[float]:
    """Round numbers below the lowest score. Code that gives no real scores leaves them all open."""
    scores = np.concatenate([rows.scores for rows in expected])
    if np.ptp(scores) == 0 or not 0 < scores.min() < 1:
        return [step / 20 for step in range(4, 19)]
    below = [math.floor(scores.min() * parts) / parts for parts in (20, 100, 1000)]
    return [cut for cut in dict.fromkeys(below) if cut > 0] or [0.0]
