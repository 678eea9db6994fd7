"""When two lists of detections differ: proves the difference a tie, or says what is wrong."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detc.compiler.common import taps
from detc.compiler.common.words import possessive
from detc.compiler.reference import NO_SLACK, Array, Candidates, Rows, Slack, Trace
from detc.compiler.reference.interface import InnerTops, ProposalStage, Scorer
from detc.compiler.verification.comparing.selection import is_a_top, objections
from detc.compiler.verification.measures.findings import Findings
from detc.compiler.verification.measures.matching import distances, match
from detc.compiler.verification.measures.tolerances import Distances
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.results.boxes import Upright

# Ultralytics' NMS, and the many copies of it, move each class's boxes this far from the last one's.
# In float32, that rounds those of COCO's last classes to 1/16 of a pixel.
_CLASSES_APART = 7680


def holds_a_row(scores: Array) -> Array:
    """Which of a tap's slots hold a row. The graph scores an empty one far below any logit."""
    mask: Array = scores > taps.DEAD / 10
    return mask


def inner_picks(tapped: Tensors) -> list[Array]:
    names = map(taps.inner_top, itertools.count())
    return [tapped[name] for name in itertools.takewhile(tapped.__contains__, names)]


class Replay:
    """Runs the reference's later stages again, on the choices that the compiled model made."""

    def __init__(
        self, trace: Trace, reference_name: str, names: Sequence[str], tolerances: Distances
    ) -> None:
        self._trace, self._whose = trace, possessive(reference_name)
        self._names, self._tolerances = names, tolerances
        pixels = tolerances.box / 5 / float(trace.placement.ratio.min())
        self._slack = Slack(tolerances.score, pixels)

    def explain(self, ours: Rows, tapped: Tensors) -> Findings:
        head, stage = self._trace.head, self._trace.proposals
        findings, theirs = Findings(), self._their_choice(head, self._trace.rows)
        if theirs.problems:
            return theirs
        if stage is not None and taps.PROPOSAL_BOXES in tapped:
            findings, proposals = self.proposals(stage, tapped)
            if findings.problems:
                return findings
            head = stage.head_on(proposals)
        findings += self.detections(ours, head)
        if findings.problems and (picks := inner_picks(tapped)) and self._trace.inner_tops:
            return self._after_other_picks(ours, self._trace.inner_tops, picks)
        if not findings.problems and not findings.ties:
            findings.ties += theirs.ties  # ours is the exact choice
        return findings

    def _after_other_picks(self, ours: Rows, tops: InnerTops, picks: list[Array]) -> Findings:
        """Another pick inside the network may change every output, so it is run again on ours."""
        head, scores = tops.replay(picks)
        if len(scores) != len(picks):
            return Findings(["a top-k inside the network may have tied, but that cannot be proven"])
        for chosen, among in zip(picks, scores, strict=True):
            if not is_a_top(chosen, among, self._tolerances.score):
                return Findings(["a top-k inside the network chose other rows, and not by a tie"])
        findings = self.detections(ours, head)
        findings.ties.append("a top-k inside the network is within rounding of another choice")
        return findings

    def _their_choice(self, stage: Scorer | ProposalStage, rows: Rows) -> Findings:
        """A tie needs two sound choices, and the reference's code may be other than it seems."""
        candidates = stage.candidates(self._slack)
        # An NMS that moves each group's boxes apart from the others' rounds them.
        farthest = (candidates.groups.max(initial=0) + 1) * abs(candidates.rows.boxes.bounds).max(
            initial=0
        )
        pixels = self._slack.pixels + 2 * _float32_step_at(farthest)
        findings, _ = self._judge(candidates, rows, replace(self._slack, pixels=pixels))
        breach = f"{self._whose} own result breaks its rules, so its code was changed"
        return replace(findings, problems=[f"{breach}: {text}" for text in findings.problems])

    def of_other_code(self, theirs: Rows, label: int) -> Findings:
        """Whether the user's code could have chosen these rows, of classes up to `label`."""
        candidates = self._trace.head.candidates(self._slack)
        group = min(label, candidates.groups.max(initial=0))
        apart = max(_CLASSES_APART, abs(candidates.rows.boxes.bounds).max(initial=0))
        pixels = self._slack.pixels + _float32_step_at(group * apart)
        return self._judge(candidates, theirs, replace(self._slack, pixels=pixels))[0]

    def detections(self, ours: Rows, head: Scorer) -> Findings:
        """Whether the reference could have chosen these rows, given those predictions."""
        return self._judge(head.candidates(self._slack), ours, self._slack)[0]

    def proposals(self, stage: ProposalStage, tapped: Tensors) -> tuple[Findings, Array]:
        """Whether the reference could have made our proposals, and its own boxes for them."""
        logits = tapped[taps.PROPOSAL_LOGITS].astype(np.float64)
        real = holds_a_row(logits)
        boxes = tapped[taps.PROPOSAL_BOXES][real]
        scores = np.exp(-np.logaddexp(0, -logits[real]))  # a sigmoid that cannot overflow
        candidates = stage.candidates(self._slack)
        ours = Rows(self._trace.placement.to_frame(Upright(boxes)), scores)
        findings, chosen = self._judge(candidates, ours, self._slack)
        if findings.problems:
            return findings, stage.chosen.boxes.bounds
        proposals = candidates.rows.boxes.bounds[chosen]
        ties = []
        if _as_set(proposals) != _as_set(stage.chosen.boxes.bounds):
            in_frame = self._trace.placement.to_frame(stage.chosen.boxes)
            theirs = self._their_choice(stage, replace(stage.chosen, boxes=in_frame))
            if theirs.problems:
                return theirs, proposals
            ties = findings.ties or theirs.ties
        edge = stage.levels(proposals) != stage.levels(boxes)
        if edge.any():
            proposals[edge] = boxes[edge]
            ties.append("a proposal lies on the edge of two pooler levels")
        return Findings(ties=ties), proposals

    def _judge(
        self, candidates: Candidates, rows: Rows, slack: Slack
    ) -> tuple[Findings, list[int]]:
        """`rows` are in the frame's pixels. Also gives the candidates that they are."""
        if candidates.merges:
            return self._against_the_result(rows), []
        boxes = self._trace.placement.to_frame(candidates.rows.boxes)
        in_frame = replace(candidates.rows, boxes=boxes)
        pairs = match(rows, in_frame, self._tolerances)
        chosen = list(pairs.values())
        unknown = sorted(set(range(len(rows))) - set(pairs))
        findings = Findings([self._unlike_any(rows, row, in_frame) for row in unknown])
        if findings.problems:
            return findings, chosen
        for objection in objections(candidates, chosen, slack):
            what = in_frame.describe(objection.row, self._names)
            verb = f"is kept against {objection.cause}" if objection.kept else "is missing"
            findings.problems.append(f"{what} {verb}")
        noun = "proposal" if rows.labels is None else "detection"
        causes = dict.fromkeys(found.cause for found in objections(candidates, chosen, NO_SLACK))
        findings.ties = [f"a {noun} is within rounding of {cause}" for cause in causes]
        return findings, chosen

    def _against_the_result(self, rows: Rows) -> Findings:
        """A mean of boxes is no candidate, so no other choice of groups is proven a tie."""
        theirs = self._trace.rows
        pairs = match(rows, theirs, self._tolerances)
        unknown = [
            self._unlike_any(rows, row, theirs) for row in range(len(rows)) if row not in pairs
        ]
        missing = sorted(set(range(len(theirs))) - set(pairs.values()))
        return Findings(
            unknown or [f"{theirs.describe(row, self._names)} is missing" for row in missing]
        )

    def _unlike_any(self, rows: Rows, row: int, candidates: Rows) -> str:
        """A row that matches no candidate, measured against the one that it most resembles."""
        what = rows.describe(row, self._names)
        overlap = np.nan_to_num(rows.boxes[row].overlap(candidates.boxes)[0])
        if rows.labels is not None:
            overlap = np.where(candidates.labels == rows.labels[row], overlap, 0)
        if overlap.max(initial=0) < 0.7:
            return f"{what} is not among {self._whose} candidates"
        off = distances(rows, candidates, {row: int(overlap.argmax())})
        return f"{what} is off by {off.box:.3g} px, and its score by {off.score:.3g}"


def _float32_step_at(coordinate: float) -> float:
    return float(np.spacing(np.float32(coordinate)))


def _as_set(boxes: Array) -> set[tuple[float, ...]]:
    return set(map(tuple, boxes.tolist()))
