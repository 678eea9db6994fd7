"""Each check's result, and the one function that turns them into a verdict.

It fails closed. A check that is required and gave no result leaves a doubt, and "verified" needs
every part of a detection to be confirmed by something outside the spec.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from typing_extensions import Self

from detc.compiler.verification.measures.failures import Failure

Verdict = Literal["verified", "faithful", "inconclusive", "failed"]
Part = str
"""`boxes`, `masks`, `keypoints`, `angles`, `values`, or a stage."""


def part_for(stage: str) -> Part:
    return f"stage `{stage}`"


class Check(Enum):
    """In the order in which a report gives their causes. The values are those of its JSON."""

    FRESH = "fresh"
    CLASS_NAMES = "class_names"
    MODELS_OWN_CODE = "models_own_code"
    DETECTIONS = "detections"
    CHANGES = "changes"
    OUTPUTS = "outputs"
    ROW_VALUES = "row_values"
    STAGES = "stages"
    PICTURES = "pictures"
    AP_KEPT = "ap_kept"
    AP_REACHED = "ap_reached"
    SAVED_PREDICTIONS = "saved_predictions"
    YOUR_CODE = "your_code"
    BEHAVIOUR = "behaviour"
    CONTROLS = "controls"


class Status(Enum):
    PASSED = "passed"
    FAILED = "failed"
    DOUBTFUL = "doubtful"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    check: Check
    status: Status
    causes: tuple[str, ...] = ()
    """Why it failed, or is doubtful."""
    confirms: frozenset[Part] = frozenset()
    """The parts on which it heard evidence from outside the spec."""
    would_pass: Mapping[str, float] = field(default_factory=dict)
    """The tolerances with which it would not have failed, by their names in the spec."""
    failures: Sequence[Failure] = ()
    """The first pictures that differ."""
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls, check: Check, *, reasons: Iterable[str | None] = (), doubts: Iterable[str | None] = ()
    ) -> Self:
        """A reason fails it. With none, a doubt leaves it doubtful."""
        if failed := tuple(filter(None, reasons)):
            return cls(check, Status.FAILED, failed)
        doubted = tuple(filter(None, doubts))
        return cls(check, Status.DOUBTFUL if doubted else Status.PASSED, doubted)


@dataclass(frozen=True)
class Question:
    """What was asked, which settles the checks that must run."""

    parts: frozenset[Part]
    """Those that the model gives."""
    is_below_fp32: bool = False
    has_labels: bool = False
    has_an_ap_to_reach: bool = False
    has_saved_predictions: bool = False
    has_your_code: bool = False
    has_controls: bool = False
    has_row_values: bool = False
    has_stages: bool = False
    trusts_the_description: bool = False


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    results: tuple[Result, ...]
    """One for every check."""
    unconfirmed: frozenset[Part]

    def causes(self, status: Status) -> list[str]:
        return [c for result in self.results if result.status is status for c in result.causes]

    @property
    def would_pass(self) -> dict[str, float]:
        """Nothing, unless tolerances would mend every check that failed."""
        offers = [result.would_pass for result in self.results if result.status is Status.FAILED]
        keys = dict.fromkeys(key for offer in offers for key in offer) if all(offers) else {}
        return {key: max(offer.get(key, 0) for offer in offers) for key in keys}


def decide(question: Question, results: Iterable[Result]) -> Decision:
    ran: dict[Check, Result] = {}
    for result in results:
        assert result.check not in ran, "a second result could hide the first"
        ran[result.check] = result
    passed = (result for result in ran.values() if result.status is Status.PASSED)
    unconfirmed = question.parts.difference(*(result.confirms for result in passed))
    has_failed = any(result.status is Status.FAILED for result in ran.values())
    # After a failure nothing can pass, so the checks that cost more are spared.
    required = set() if has_failed else _required(question, ran.values())
    every = tuple(_or_missing(check, ran.get(check), check in required) for check in Check)
    verdict: Verdict = "faithful" if unconfirmed else "verified"
    if has_failed:
        verdict = "failed"
    elif any(result.status is Status.DOUBTFUL for result in every):
        verdict = "inconclusive"
    return Decision(verdict, every, unconfirmed)


def _required(question: Question, results: Iterable[Result]) -> set[Check]:
    has_outside_evidence = any("boxes" in result.confirms for result in results)
    optional = {
        Check.CHANGES: question.is_below_fp32,
        Check.AP_KEPT: question.has_labels,
        Check.AP_REACHED: question.has_an_ap_to_reach,
        Check.SAVED_PREDICTIONS: question.has_saved_predictions,
        Check.YOUR_CODE: question.has_your_code,
        Check.BEHAVIOUR: not (has_outside_evidence or question.trusts_the_description),
        Check.ROW_VALUES: question.has_row_values,
        Check.STAGES: question.has_stages,
        Check.CONTROLS: question.has_controls,
    }
    return {check for check in Check if optional.get(check, True)}


def _or_missing(check: Check, result: Result | None, is_required: bool) -> Result:
    if is_required and (result is None or result.status is Status.SKIPPED):
        return Result.of(check, doubts=[f"the check `{check.value}` did not run"])
    return result or Result(check, Status.SKIPPED)
