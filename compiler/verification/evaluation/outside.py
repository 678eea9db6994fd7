"""Holds the spec's model to results that the user has from elsewhere."""

from dataclasses import dataclass, replace

import numpy as np

from detc.compiler.common.rounding import MASK
from detc.compiler.frontends.interface import Translation
from detc.compiler.reference import Array, Rows, Trace
from detc.compiler.verification.comparing.agreement import Agreement
from detc.compiler.verification.comparing.masks import paste
from detc.compiler.verification.comparing.ties import Replay
from detc.compiler.verification.measures.failures import Failures
from detc.compiler.verification.measures.findings import Findings
from detc.compiler.verification.measures.matching import largest, match
from detc.compiler.verification.measures.tolerances import Distances, tolerances_of
from detc.compiler.verification.reporting.parts import Saved
from detc.compiler.verification.verdict import Check, Part, Result
from detc.runtime.results.boxes import Upright

# Their masks are binary, and a box that moves by a rounding error can move one by a pixel.
_MASK_SHARE = 0.1
_PARTS: dict[str, Part] = {"mask": "masks", "keypoint": "keypoints"}


@dataclass(frozen=True)
class Given:
    """The user's detections in one picture."""

    rows: Rows
    masks: list[Array | None]
    """For each row, booleans over the picture."""
    keypoints: list[Array | None]
    """For each row, [P,2]."""
    values: Array | None = None
    drops_empty_masks: bool = False


class OutsideResults:
    def __init__(self, wanted: Translation, whose: str) -> None:
        self._wanted, self._whose = wanted, whose
        # Both sides here run the original network, whatever the compiled model's precision.
        self._allowed = tolerances_of(wanted.spec.settings.verify, wanted.original_precision)
        self._overlap = 0 if wanted.original_precision == "fp32" else self._allowed.overlap
        self.summary = Saved(replace(self._allowed.distances, mask=_MASK_SHARE))
        self.problems = self._ours = 0
        self._failures = Failures()
        self._compared: set[Part] = {"boxes"}

    def allow_for_rounding(self, *, pixels: float, score: float = 0) -> None:
        exact = self.summary.tolerances
        self.summary.tolerances = Distances(
            exact.box + pixels, exact.score + score, exact.mask, exact.keypoint + pixels
        )

    def compare(self, trace: Trace, given: Given) -> Findings:
        """It counts for nothing until it is added."""
        names, ours = self._wanted.program.class_names, trace.rows
        rows = _with_a_mask(trace) if given.drops_empty_masks else np.arange(len(ours))
        assert ours.labels is not None
        ours = Rows(ours.boxes[rows], ours.scores[rows], ours.labels[rows])

        def detail(place: int, other: int) -> dict[str, float]:
            row, off = rows[place], {}
            if trace.masks and (mask := given.masks[other]) is not None:
                box = trace.placement.to_source(trace.rows.boxes.bounds[row])
                pasted = paste(trace.masks.found[row], box, trace)
                off["mask"] = _differing_share(pasted, mask)
            if trace.keypoints and (points := given.keypoints[other]) is not None:
                off["keypoint"] = _farthest(trace.keypoints.points[row, :, :2], points)
            return off

        if isinstance(given.rows.boxes, Upright):
            ours = replace(ours, boxes=Upright(ours.boxes.bounds))
        rules, tolerances = self._wanted.reference.rules, self.summary.tolerances
        agreement = Agreement(ours, given.rows, rules, names, tolerances, self._overlap)
        findings = agreement.judge(detail, ("the spec's model", self._whose))
        if findings.problems and (ties := self._proven_ties(trace, ours, given.rows)):
            return agreement.judge_those_in_both(detail) + Findings(ties=ties)
        return findings

    def _proven_ties(self, trace: Trace, ours: Rows, theirs: Rows) -> list[str]:
        """One tie in NMS changes which boxes suppress the others, so their whole list is judged."""
        is_comparable = type(theirs.boxes) is type(trace.rows.boxes)
        if self._wanted.original_precision != "fp32" or not is_comparable:
            return []
        tolerances = self.summary.tolerances
        in_both = match(ours, theirs, tolerances)
        labels = [ours.label(row) for row in range(len(ours)) if row not in in_both]
        labels += [theirs.label(row) for row in set(range(len(theirs))) - set(in_both.values())]
        replay = Replay(trace, "the spec's model", self._wanted.program.class_names, tolerances)
        findings = replay.of_other_code(theirs, max(labels, default=0))
        return [] if findings.problems else findings.ties

    def add(self, picture: str, trace: Trace, given: Given) -> Findings:
        findings, summary = self.compare(trace, given), self.summary
        summary.detections += len(given.rows)
        summary.matched += findings.matched
        summary.ties += bool(findings.ties) and not findings.problems
        summary.worst |= findings.worst
        self.problems += len(findings.problems)
        self._ours += len(trace.rows)
        self._failures.add(f"{picture}, against {self._whose}", findings.problems, findings.lone)
        self._compared |= {_PARTS[name] for name, _ in findings.samples if name in _PARTS}
        if findings.matched and not isinstance(given.rows.boxes, Upright):
            self._compared.add("angles")
        return findings

    def result(self, check: Check, objection: str, doubt: str | None = None) -> Result:
        """`objection` is its reason, if too many differ."""
        summary = self.summary
        differs = self.problems > self._allowed.mismatch * max(summary.detections, self._ours)
        if not summary.matched and self._ours and not doubt:
            doubt = f"no detection was confirmed by {self._whose}: use more pictures"
        worst = Distances(summary.worst.box, summary.worst.score)
        return replace(
            Result.of(check, reasons=[objection if differs else None], doubts=[doubt]),
            confirms=frozenset(self._compared),
            would_pass=self._failures.call_for(worst, summary.tolerances),
            failures=self._failures.listed,
        )


def _with_a_mask(trace: Trace) -> Array:
    """The rows whose masks have a pixel, or all of them if there are no masks."""
    if trace.masks is None:
        return np.arange(len(trace.rows))
    boxes = trace.placement.to_source(trace.rows.boxes.bounds)
    pasted = (paste(*each, trace) for each in zip(trace.masks.found, boxes, strict=True))
    return np.flatnonzero([(chances > 0.5).any() for chances in pasted])


def _differing_share(chances: Array, theirs: Array) -> float:
    """A pixel whose chance is within rounding of a half may fall on either side."""
    if chances.shape != theirs.shape:
        return np.inf
    ours = chances > 0.5
    differs = (ours != theirs) & (abs(chances - 0.5) > MASK)
    return float(differs.sum() / max(1, (ours | theirs).sum()))


def _farthest(ours: Array, theirs: Array) -> float:
    return largest(ours - theirs) if ours.shape == theirs.shape else np.inf
