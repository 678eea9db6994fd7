"""Adds up each stage's comparisons over the pictures, and judges them."""

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import StageTranslation
from detc.compiler.reference.stages.readings import Distances, Results
from detc.compiler.spec import resources
from detc.compiler.spec.schema import Verify
from detc.compiler.verification.measures.failures import Failures
from detc.compiler.verification.measures.tolerances import round_up, stage_tolerances, unit
from detc.compiler.verification.reporting.exhibits import CROPS, CropExhibit
from detc.compiler.verification.reporting.parts import StageTotals
from detc.compiler.verification.sides import Compared
from detc.compiler.verification.stages.measuring import Expected, Measured, largest, main_fields
from detc.compiler.verification.stages.own_code import OwnCode
from detc.compiler.verification.verdict import Check, Result, Status, part_for
from detc.runtime.model.metadata import Metadata
from detc.runtime.results.detections import Detections

# Below fp32: the shares of the crops that may be out of tolerance, or get another label or text.
_MISMATCHES, _OTHER_CHOICES = 0.05, 0.1
_SUSPECTS = (
    "check `color`, `range` and `normalize`, the size in `resize`, the `box` or `align` of "
    "`region`, and `read`, such as a vector's `unit`"
)


class StageTally:
    def __init__(self, stage: StageTranslation, model: Metadata, given: Verify) -> None:
        self._stage, self._model, self._given = stage, model, given
        self.name, self._is_exact = stage.about.name, model.precision == "fp32"
        function = resources.reference(stage.spec)
        self._own_code = OwnCode(stage, function) if function else None
        self._failures, self._objections = Failures(), Failures()
        self.totals = StageTotals(own_code_matched=0 if function else None)
        self.exhibits: list[CropExhibit] = []
        self._needed: Distances = {}
        self._wrong_rows = self._confirmed = self._contradicted = 0

    def add(self, picture: Compared) -> None:
        found, reference, pixels = picture.comparison.found, self._stage.reference, picture.pixels
        frame = pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).clip(0, 255)
        frame, chosen = frame.astype(np.uint8), reference.chosen(found)
        problems, objections = list(self._misplaced(found, chosen)), []
        self._wrong_rows += len(problems)
        self.totals.past_the_limit += int((reference.eligible(found) & ~chosen).sum())
        theirs = self._own_code.on(frame, found) if self._own_code and len(found) else {}
        if "ran" in theirs and not np.array_equal(np.array(theirs["ran"], bool), chosen):
            objections, theirs = ["your code runs on other detections"], {}
        for row in np.flatnonzero(chosen & found.stages[self.name].ran).tolist():
            answers = reference.answers(frame, found, row)
            expected = Expected(answers, is_a_slice=reference.is_a_slice)
            what = f"`{self.name}` on {_described(found, row)}"
            if problem := self._compare(expected, found, row, f"{picture.name}: {what}"):
                problems.append(f"{what}: {problem}")
            if theirs:
                objections += self._objections_of_own_code(expected, theirs, found, row, what)
        self._contradicted += len(objections)
        self._failures.add(picture.name, problems, 0)
        self._objections.add(picture.name, objections, 0)

    def _rows(self, found: Detections) -> Results:
        parts = found._parts().items()
        return {record.field: array for record, array in parts if record.stage == self.name}

    def _misplaced(self, found: Detections, chosen: np.ndarray) -> Iterator[str]:
        if not np.array_equal(found.stages[self.name].ran, chosen):
            yield f"`{self.name}` ran on other detections than its `region` says"
        elif any(array[~chosen].any() for array in self._rows(found).values()):
            yield f"`{self.name}` is not zero where it did not run"

    def _tolerances(self, precision: str, found: Detections, row: int) -> Distances:
        return stage_tolerances(self._given, precision, float(found._shapes.sides[row].max()))

    def _compare(self, expected: Expected, found: Detections, row: int, title: str) -> str:
        ours = {field: array[row] for field, array in self._rows(found).items()}
        measured = expected.measure(ours, self._tolerances(self._model.precision, found, row))
        totals, is_another = self.totals, expected.has_another_choice(ours)
        totals.crops += 1
        totals.worst = largest([totals.worst, measured.distances])
        self._needed = largest([self._needed, measured.excess])
        totals.matched += not measured.excess
        totals.by_rounding += measured.is_by_rounding
        totals.other_choices += is_another
        crop = CropExhibit(
            title, measured.badness, expected.answer.crop, _in_words(measured.distances)
        )
        bisect.insort(self.exhibits, crop, key=lambda each: -each.badness)
        del self.exhibits[CROPS:]
        return _in_words(measured.excess)

    def _objections_of_own_code(
        self, expected: Expected, theirs: Results, found: Detections, row: int, what: str
    ) -> list[str]:
        """It is held to the reference, which the compiled model's precision does not touch."""
        assert self._own_code
        given = self._own_code.row(theirs, row, expected.results, _described(found, row))
        measured: Measured = expected.measure(given, self._tolerances("fp32", found, row))
        self.totals.own_code_matched = (self.totals.own_code_matched or 0) + (not measured.excess)
        self._confirmed += given.keys() >= set(main_fields(expected.answer))
        return [f"{what}, by your code: {_in_words(measured.excess)}"] if measured.excess else []

    def reasons(self) -> Iterator[str]:
        totals, stage = self.totals, f"the stage `{self.name}`"
        share, given = 0 if self._is_exact else _MISMATCHES, self._given.mismatch_tolerance
        differ, crops = totals.crops - totals.matched, count(totals.crops, "crop")
        if self._wrong_rows:
            yield f"{stage} fills the wrong rows in {count(self._wrong_rows, 'picture')}"
        if differ > (share if given is None else given) * totals.crops:
            yield f"{stage} differs from its reference on {differ} of {crops}"
        elif (
            not self._is_exact
            and totals.other_choices > max(_OTHER_CHOICES, given or 0) * totals.crops
        ):
            yield f"{stage} gives another label or text for {totals.other_choices} of {crops}"
        if self._own_code and self._contradicted:
            yield f"{stage} does not describe `{self._own_code.name}`: {_SUSPECTS}"

    def result(self) -> Result:
        doubt = None if self.totals.crops else f"the stage `{self.name}` ran on no detection"
        result = Result.of(Check.STAGES, reasons=self.reasons(), doubts=[doubt])
        is_confirmed = 0 < self._confirmed == self.totals.crops
        can_be_tolerated = not (self._wrong_rows or self._contradicted)
        needed = {f"{kind}_tolerance": round_up(off) for kind, off in self._needed.items()}
        return replace(
            result,
            confirms=frozenset([part_for(self.name)] * is_confirmed),
            would_pass=needed if can_be_tolerated and result.status is Status.FAILED else {},
            failures=[*self._failures.listed, *self._objections.listed],
        )


def judge_stages(tallies: Iterable[StageTally]) -> Result:
    each = [tally.result() for tally in tallies]
    failed = [result for result in each if result.status is Status.FAILED]
    causes = {
        status: [cause for result in each if result.status is status for cause in result.causes]
        for status in Status
    }
    offers = [dict(result.would_pass) for result in failed]
    return replace(
        Result.of(Check.STAGES, reasons=causes[Status.FAILED], doubts=causes[Status.DOUBTFUL]),
        confirms=frozenset().union(*(result.confirms for result in each)),
        would_pass=largest(offers) if all(offers) else {},
        failures=[failure for result in each for failure in result.failures],
    )


def _described(found: Detections, row: int) -> str:
    return f"`{found.names[row]}` at [{', '.join(f'{side:.1f}' for side in found.boxes[row])}]"


def _in_words(distances: Distances) -> str:
    return ", ".join(f"its {kind} is off by {x:.3g}{unit(kind)}" for kind, x in distances.items())
