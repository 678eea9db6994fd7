"""The order of the experiments: the coding, the head with a rough feeding, and then the details."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detc.compiler.reference import Rows
from detc.compiler.search.experiments.aspects import Aspects
from detc.compiler.search.experiments.bench import Bench
from detc.compiler.search.experiments.constants import Fit, Matches
from detc.compiler.search.experiments.contest import FINAL, Contest, Standing
from detc.compiler.search.experiments.judges import Consistency, Judge, Measure
from detc.compiler.search.experiments.margins import favouring
from detc.compiler.search.experiments.scouting import Scout
from detc.compiler.search.experiments.study import Finding
from detc.compiler.search.experiments.views import View
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.records.candidate import Candidate, Decoder
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.lattice import Lattice

PROOF = 0.995
"""An exact judge's value from which only rounding is left."""

_LOWEST_SCORE = 0.02
_FOR_NO_STUDY = 1
"""Points of doubt for a guessed coding, where others have been measured."""
_PICTURES_TO_OVERRULE_A_FILE = 8
_PASSES = 3
_NEAR = 0.7
"""An exact judge's value from which the head and the feeding are roughly right."""
_OPEN_THRESHOLDS = [step / 20 for step in range(4, 19)]
# In thousandths of an exact measure.
_FOR_ANY_CHANGE = 0.1
_FOR_FITTED_CONSTANTS = 10
"""They can be bent to make up for another mistake, so they must win clearly."""


@dataclass(frozen=True)
class Conclusion:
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
        # A `score` may be the root of the product that the bench goes by.
        floor = min([_LOWEST_SCORE, *(cut**2 for cut in self._thresholds)])
        self.bench = Bench(expectations.subject, floor)
        self._scout = Scout(expectations, aspects, self.bench, originals)
        self._contest = Contest(self.bench, judge, len(originals))
        self._fitted: set[tuple[Coding, Lattice | None]] = set()

    def outcome(self, proposed: Sequence[Decoder]) -> Conclusion:
        findings = self._scout.findings(proposed)
        decoders = self._revised(proposed, [finding.best.decoder for finding in findings])
        best = self._roughly(self._contest, decoders)
        if self._expected:
            best = self._exactly(best, decoders)
        if not self._contest.measure(best).is_convincing:
            best = self._without_answers(best, decoders)
        self._contest.best("Trying the runners-up", self._neighbours(best, decoders), heats=FINAL)
        boxes = best.decoder.reading, best.decoder.coding, best.decoder.lattice
        return Conclusion(
            best,
            self._contest.measure(best),
            self._contest.standings(best),
            next((finding for finding in findings if finding.best.gives(*boxes)), None),
            boxes[1:] in self._fitted,
        )

    def _revised(self, proposed: Sequence[Decoder], studied: list[Decoder]) -> list[Decoder]:
        """With the codings that pairs of rows have shown, in place of those that were guessed."""
        readings, found = {decoder.reading for decoder in studied}, list(studied)
        for decoder in proposed:
            if not (decoder.coding.needs_a_grid and studied):
                found.append(decoder)
            # The user's own boxes can prove a coding that the study was too noisy to show.
            elif decoder.reading not in readings or self._expected:
                found.append(replace(decoder, doubt=decoder.doubt + _FOR_NO_STUDY))
        return sorted(dict.fromkeys(found), key=lambda decoder: decoder.doubt)

    def _start(self, decoder: Decoder) -> Candidate:
        candidate = self._expectations.of(decoder)
        if self._thresholds in ([], _OPEN_THRESHOLDS):
            return candidate
        return replace(candidate, choice=replace(candidate.choice, threshold=self._thresholds[0]))

    def _roughly(self, contest: Contest, decoders: Sequence[Decoder]) -> Candidate:
        expectations, fitting = self._expectations, self._aspects.fitting
        start = self._start(decoders[0])
        lights = self._aspects.in_every_light(start)
        rivals = [self._with(each, decoder) for each in lights for decoder in decoders]
        # A family's head may need its own fitting too.
        rivals += [self._start(decoder) for decoder in decoders if expectations.belongs(decoder)]
        best = contest.best("Trying heads and colours", rivals, favouring(start, expectations))
        expected = self._start(best.decoder)
        if not self._may_overrule(contest, best, expected):
            return start if expectations.is_recorded(start.decoder) else expected
        favour, as_usual = (
            favouring(expected, expectations),
            fitting.set(best, fitting.of(expected)),
        )
        best = contest.best("Trying fittings", [as_usual, best, *fitting.rivals(as_usual)], favour)
        rivals = [*self._neighbours(best, decoders), expected]
        return contest.best("Trying each aspect again", rivals, favour)

    def _may_overrule(self, contest: Contest, best: Candidate, expected: Candidate) -> bool:
        """A few objects do not outweigh what the file says of itself."""
        stated, measure = self._expectations.stated, contest.measure(best)
        is_stated = any(stated(expected.decoder, aspect.field) for aspect in self._aspects.rough)
        has_the_pictures = len(self._originals) >= _PICTURES_TO_OVERRULE_A_FILE
        is_ample = measure.is_convincing and not measure.is_thin and has_the_pictures
        return contest.judge.is_exact or is_ample or not is_stated

    def _by_consistency(
        self, views: Sequence[View], decoders: Sequence[Decoder]
    ) -> Candidate | None:
        contest = Contest(self.bench, Consistency(views), len(views))
        best = self._roughly(contest, decoders)
        return best if contest.measure(best).is_convincing else None

    def _without_answers(self, best: Candidate, decoders: Sequence[Decoder]) -> Candidate:
        """Closer looks may still show something. If not, the likeliest stands as it is."""
        likeliest = self._start(decoders[0])
        if self._expectations.is_recorded(decoders[0]):
            return likeliest
        views = [*self._originals, *self._scout.closer_looks(best)]
        return self._by_consistency(views, decoders) or likeliest

    def _with(self, candidate: Candidate, decoder: Decoder) -> Candidate:
        """Another head, fed alike, with the choice that goes with it."""
        other = self._start(decoder)
        is_misfitted = decoder.has("angle") and candidate.feeding.fitting.way == "stretch"
        fitting = other.feeding.fitting if is_misfitted else candidate.feeding.fitting
        return replace(other, feeding=replace(candidate.feeding, fitting=fitting))

    def _neighbours(self, best: Candidate, decoders: Sequence[Decoder]) -> list[Candidate]:
        rivals = [rival for aspect in self._aspects.rough for rival in aspect.rivals(best)]
        return [best, *rivals, *(self._with(best, d) for d in decoders if d != best.decoder)]

    def _exactly(self, rough: Candidate, decoders: Sequence[Decoder]) -> Candidate:
        """Under a wrong score or size, the user's answers cannot tell the right feeding."""
        found = [self._refined(rough, decoders)]
        if self._contest.measure(found[0]).value < _NEAR:
            other = self._by_consistency(self._originals, decoders)
            found += [self._refined(other, decoders)] if other else []
        return max(found, key=lambda candidate: self._contest.measure(candidate).value)

    def _refined(self, best: Candidate, decoders: Sequence[Decoder]) -> Candidate:
        for _ in range(_PASSES):
            before = best
            for aspect in self._aspects.fine(self._thresholds):
                best = self._refitted(best) if aspect.name in ("score", "threshold") else best
                best = self._better(best, aspect.name, aspect.rivals(best))
            # Each of these pairs shows no gain until both of its halves are right.
            best = self._better(best, "colour and scaling", self._aspects.in_every_light(best))
            heads = [replace(best, decoder=each) for each in decoders]
            scored = [rival for head in heads for rival in self._aspects.score.rivals(head)]
            best = self._better(best, "head and its score", [*heads, *scored])
            if best == before:
                break
        return best

    def _better(self, best: Candidate, aspect: str, rivals: list[Candidate]) -> Candidate:
        if self._contest.measure(best).value >= PROOF:
            return best
        return self._contest.best(
            f"Trying the {aspect}", [best, *rivals], lambda each: _FOR_ANY_CHANGE * (each == best)
        )

    def _refitted(self, best: Candidate) -> Candidate:
        contest = self._contest
        if not best.decoder.coding.needs_a_grid or contest.measure(best).value >= PROOF:
            return best
        if not (matches := Matches.of(self.bench, best, self._originals, self._expected)):
            return best
        fitted = (replace(best, decoder=each) for each in Fit(matches, best.decoder).decoders())
        found = contest.best(
            "Fitting constants", [best, *fitted], lambda c: _FOR_FITTED_CONSTANTS * (c == best)
        )
        if found != best:
            self._fitted.add((found.decoder.coding, found.decoder.lattice))
        return found


def _thresholds(expected: Sequence[Rows]) -> list[float]:
    """Round numbers below the lowest score. Code that gives no real scores leaves them all open."""
    scores = np.concatenate([rows.scores for rows in expected])
    if np.ptp(scores) == 0 or not 0 < scores.min() < 1:
        return _OPEN_THRESHOLDS
    below = [math.floor(scores.min() * parts) / parts for parts in (20, 100, 1000)]
    return [cut for cut in dict.fromkeys(below) if cut > 0] or [0.0]
