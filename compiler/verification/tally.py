"""Adds up the comparisons of the pictures, in constant memory, and judges them."""

from collections import Counter
from dataclasses import dataclass, replace

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import Translation
from detc.compiler.verification.below_fp32 import judge_changes, judge_shares
from detc.compiler.verification.comparing.comparison import Comparison
from detc.compiler.verification.comparing.detections import as_detections
from detc.compiler.verification.comparing.stages import diagnose
from detc.compiler.verification.comparing.ties import inner_picks
from detc.compiler.verification.measures.bounds import bounds_used
from detc.compiler.verification.measures.changes import ChangeCounter
from detc.compiler.verification.measures.confidence import Gradebook
from detc.compiler.verification.measures.failures import Failures
from detc.compiler.verification.measures.findings import Fate, Findings
from detc.compiler.verification.measures.tolerances import Distances, Tolerances
from detc.compiler.verification.reporting.exhibits import Exhibit, Exhibits
from detc.compiler.verification.reporting.parts import Bound, Changes, Confident, Divergence, Totals
from detc.compiler.verification.sides import Compared, Sides
from detc.compiler.verification.verdict import Check, Part, Result, Status
from detc.runtime.model import contract
from detc.runtime.model.carried import Tolerance
from detc.runtime.model.metadata import Metadata
from detc.runtime.system.progress import announce

_ONLY_TIES = (
    "only ties explain the detections, since their scores are equal or lie at a cut: "
    "are the weights trained?"
)
_PARTS: dict[Tolerance, Part] = {"mask": "masks", "keypoint": "keypoints", "box": "angles"}


def parts_of(model: Metadata) -> frozenset[Part]:
    """Those of a detection that lie in the picture."""
    of_the_head = (record.tolerance for record in model.carried if not record.stage)
    return frozenset(["boxes", *(_PARTS[kind] for kind in of_the_head if kind in _PARTS)])


@dataclass
class _PictureCounts:
    total: int = 0
    differ: int = 0
    """With no static bound hit."""
    break_a_rule: int = 0
    """They break the outputs' contract, or they hit a bound and differ."""
    own_code_changed: int = 0


class Tally:
    def __init__(self, sides: Sides) -> None:
        self._wanted: Translation = sides.wanted
        self._allowed: Tolerances = sides.allowed
        self._model, self._backend = sides.metadata, sides.backend
        self._exact = self._model.precision == "fp32"
        self.exhibits, self._failures, self._pictures = Exhibits(), Failures(), _PictureCounts()
        self._grades, self._changes = Gradebook(), ChangeCounter()
        self._detections = self._matched = self._mismatches = self._limits_hit = 0
        self._worst = self._worst_match = Distances()
        self._ties: Counter[str] = Counter()
        self._used: Counter[str] = Counter()
        self._suspect: tuple[int, Comparison] | None = None

    def add(self, picture: Compared) -> None:
        comparison, breaches = picture.comparison, picture.breaches
        found, trace = comparison.found, comparison.trace
        findings = comparison.exactly() if self._exact else self._approximately(comparison)
        if findings.problems and found.limits_hit:
            breaches = [f"a static bound was hit: {contract.advice(found.limits_hit)}", *breaches]
        if trace.departure:
            findings = replace(findings, ties=[], lone=findings.lone + 1)
        own_code = [f"the model's own code does more: {trace.departure}"] if trace.departure else []
        problems = [*own_code, *breaches, *findings.problems]

        self._pictures.total += 1
        self._pictures.own_code_changed += bool(own_code)
        self._pictures.differ += bool(findings.problems and not found.limits_hit)
        self._pictures.break_a_rule += bool(breaches)
        self._limits_hit |= found.limits_hit
        self._used |= Counter(bounds_used(trace))
        self._count(findings, len(trace.rows))
        if not found.limits_hit and len(problems) > (self._suspect[0] if self._suspect else 0):
            self._suspect = (len(problems), comparison)
        self._show(picture, findings, self._failures.add(picture.name, problems, findings.lone))

    def _approximately(self, comparison: Comparison) -> Findings:
        findings, changes = comparison.approximately(self._allowed)
        self._grades.add(findings.grades)
        self._changes.add(changes)
        return findings

    def _count(self, findings: Findings, detections: int) -> None:
        self._detections += detections
        self._matched += findings.matched
        self._worst |= findings.worst
        self._worst_match |= findings.worst_within(self._allowed.distances)
        self._ties.update(dict.fromkeys(findings.ties, 1))
        problems = len(findings.problems)
        if self._exact and problems:
            # A replay may object to any number of proposals, but spoils at most the picture.
            problems = max(detections - findings.matched, min(problems, detections), 1)
        self._mismatches += problems

    def _show(self, picture: Compared, findings: Findings, shown: list[str]) -> None:
        found, tolerances = picture.comparison.found, self._allowed.distances
        theirs = as_detections(picture.comparison.trace, self._model.class_names)
        share = max(off / getattr(tolerances, k) for k, off in vars(findings.worst).items())
        badness = (len(findings.problems) + len(shown), share)
        self.exhibits.tally(findings.samples)
        self.exhibits.offer(Exhibit(picture.name, badness, picture.pixels, theirs, found, shown))

    def results(self) -> list[Result]:
        changed = self._pictures.own_code_changed
        own_code = f"the model's own code changes its answer, in {count(changed, 'picture')}"
        return [
            Result.of(Check.MODELS_OWN_CODE, reasons=[own_code if changed else None]),
            self._judge_detections(),
            *([] if self._exact else [judge_changes(self._changes, self._allowed)]),
            self._judge_outputs(),
        ]

    def _judge_detections(self) -> Result:
        result = self._judge_exactly() if self._exact else self._judge_shares()
        if result.status is not Status.FAILED and not self._matched:
            doubt = _ONLY_TIES if self._detections else "there were no detections to compare"
            result = Result.of(Check.DETECTIONS, doubts=[doubt])
        # A library is evidence from outside the spec. A description's reference is the spec.
        confirms = frozenset() if self._wanted.is_described else parts_of(self._model)
        return replace(result, confirms=confirms, failures=self._failures.listed)

    def _judge_exactly(self) -> Result:
        differ = self._pictures.differ
        if not differ or self._mismatches <= self._allowed.mismatch * self._detections:
            return Result.of(Check.DETECTIONS)
        reason = f"differences that nothing explains, in {count(differ, 'picture')}"
        needed = self._failures.call_for(self._worst, self._allowed.distances)
        return replace(Result.of(Check.DETECTIONS, reasons=[reason]), would_pass=needed)

    def _judge_shares(self) -> Result:
        counts, names = (self._mismatches, self._detections), self._model.class_names
        return judge_shares(self._grades, *counts, self._allowed, names)

    def _judge_outputs(self) -> Result:
        if broken := self._pictures.break_a_rule:
            cause = "hit a bound and differ" if self._limits_hit else "break the outputs' contract"
            return Result.of(Check.OUTPUTS, reasons=[f"{count(broken, 'picture')} {cause}"])
        harmless = "a static bound was hit, with no harm to these pictures"
        notes = [f"{harmless}: {contract.advice(self._limits_hit)}"] if self._limits_hit else []
        return replace(Result.of(Check.OUTPUTS), notes=notes)

    def look_for_the_cause(self) -> tuple[Divergence | None, list[str]]:
        """On the picture that differs most. The notes say what could not be proven."""
        if self._suspect is None:
            return None, []
        announce("Looking for the first stage that differs")
        suspect, notes = self._suspect[1], []
        if not (tapped := suspect.read_taps()):
            notes.append(
                "an engine keeps no inner tensors, so a tie inside the model cannot be proven: "
                f"for that, verify its ONNX file with `--backend {self._backend}`"
            )
        elif not self._exact and inner_picks(tapped):
            notes.append(
                f"{self._model.precision} can reorder a top-k inside this network, and so change "
                "many detections. Such a tie cannot be proven below fp32: `--annotations` shows "
                "its cost"
            )
        return diagnose(suspect), notes

    def totals(self) -> Totals:
        bounds = {
            key: _bound(self._used[key], allowed)
            for key, allowed in self._model.bounds.items()
            if key in self._used
        }
        return Totals(
            pictures=self._pictures.total,
            detections=self._detections,
            matched=self._matched,
            mismatches=self._mismatches,
            worst=self._worst,
            worst_match=self._worst_match,
            limits_hit=self._limits_hit,
            ties=dict(self._ties),
            bounds=bounds,
            confident=self._confident(),
            changes=None if self._exact else self._changes_in_all(),
        )

    def _confident(self) -> Confident | None:
        if not (counts := self._grades.confident()):
            return None
        lowest = self._grades.lowest_confident
        return Confident(lowest, counts.total(), counts[Fate.MATCHED], counts[Fate.LOST])

    def _changes_in_all(self) -> Changes:
        changes, allowed = self._changes, self._allowed
        drift = changes.drift().value
        return Changes(changes.lost, changes.gained, allowed.net, drift, allowed.drift)


def _bound(used: int, allowed: int) -> Bound:
    """Other pictures will need more, so the suggestion is a power of two past twice the need."""
    return Bound(used, allowed, max(8, 1 << (2 * used - 1).bit_length()))
