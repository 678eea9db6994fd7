"""When two lists of detections differ: proves the difference a tie, or says what is wrong."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detc.compiler.common import taps
from detc.compiler.reference import NO_SLACK, Array, Candidates, Rows, Slack, Trace
from detc.compiler.reference.interface import Head, ProposalStage
from detc.compiler.verification.measures.findings import Findings
from detc.compiler.verification.measures.matching import distances, iou, match
from detc.compiler.verification.measures.tolerances import Distances
from detc.compiler.verification.ties.selection import objections
from detc.runtime.inputs import Tensors


def filled(scores: Array) -> Array:
    """Which of a tap's slots hold a row. The graph scores an empty one far below any logit."""
    mask: Array = scores > -1e29
    return mask


class Replay:
    """Runs the reference's later stages again, on the choices that the compiled model made."""

    def __init__(
        self, trace: Trace, reference_name: str, names: Sequence[str], tolerances: Distances
    ) -> None:
        self._trace, self._reference_name = trace, reference_name
        self._names, self._tolerances = names, tolerances
        pixels = tolerances.box / 5 / float(trace.placement.ratio.min())
        self._slack = Slack(tolerances.score, pixels)

    def explain(self, ours: Rows, tapped: Tensors) -> Findings:
        findings, head, stage = Findings(), self._trace.head, self._trace.proposals
        if stage is not None and taps.PROPOSAL_BOXES in tapped:
            findings, proposals = self.proposals(stage, tapped)
            if findings.problems:
                return findings
            head = stage.head_on(proposals)
        candidates = head.candidates(self._slack)
        findings += self._judge(candidates, ours)[0]
        if not findings.problems and not findings.ties:
            # Ours is the exact choice. An NMS that offsets boxes by class rounds them.
            findings.ties += self._judge(candidates, self._trace.rows)[0].ties
        return findings

    def detections(self, ours: Rows, head: Head) -> Findings:
        """Whether the reference could have chosen these rows, given those predictions."""
        return self._judge(head.candidates(self._slack), ours)[0]

    def proposals(self, stage: ProposalStage, tapped: Tensors) -> tuple[Findings, Array]:
        """Whether the reference could have made our proposals, and its own boxes for them."""
        logits = tapped[taps.PROPOSAL_LOGITS].astype(np.float64)
        boxes = tapped[taps.PROPOSAL_BOXES][filled(logits)]
        scores = np.exp(-np.logaddexp(0, -logits[filled(logits)]))  # a sigmoid that cannot overflow
        candidates = stage.candidates(self._slack)
        ours = Rows(self._trace.placement.to_frame(boxes), scores)
        findings, chosen = self._judge(candidates, ours)
        if findings.problems:
            return findings, stage.boxes
        proposals = candidates.rows.boxes[chosen]
        ties = []
        if _as_set(proposals) != _as_set(stage.boxes):
            ties = findings.ties or [f"a proposal lies at {self._reference_name}'s IoU threshold"]
        edge = stage.levels(proposals) != stage.levels(boxes)
        if edge.any():
            proposals[edge] = boxes[edge]
            ties.append("a proposal lies on the edge of two pooler levels")
        return Findings(ties=ties), proposals

    def _judge(self, candidates: Candidates, rows: Rows) -> tuple[Findings, list[int]]:
        """`rows` are in the frame's pixels. Also gives the candidates that they are."""
        boxes = self._trace.placement.to_frame(candidates.rows.boxes)
        in_frame = replace(candidates.rows, boxes=boxes)
        pairs = match(rows, in_frame, self._tolerances)
        chosen = list(pairs.values())
        unknown = sorted(set(range(len(rows))) - set(pairs))
        findings = Findings([self._unlike_any(rows, row, in_frame) for row in unknown])
        if findings.problems:
            return findings, chosen
        for objection in objections(candidates, chosen, self._slack):
            what = in_frame.describe(objection.row, self._names)
            verb = f"is kept against {objection.cause}" if objection.kept else "is missing"
            findings.problems.append(f"{what} {verb}")
        noun = "proposal" if rows.labels is None else "detection"
        causes = dict.fromkeys(found.cause for found in objections(candidates, chosen, NO_SLACK))
        findings.ties = [f"a {noun} is within rounding of {cause}" for cause in causes]
        return findings, chosen

    def _unlike_any(self, rows: Rows, row: int, candidates: Rows) -> str:
        """A row that matches no candidate, measured against the one that it most resembles."""
        what = rows.describe(row, self._names)
        overlap = np.nan_to_num(iou(rows.boxes[row : row + 1], candidates.boxes)[0])
        if rows.labels is not None:
            overlap = np.where(candidates.labels == rows.labels[row], overlap, 0)
        if overlap.max(initial=0) < 0.7:
            return f"{what} is not among {self._reference_name}'s candidates"
        off = distances(rows, candidates, {row: int(overlap.argmax())})
        return f"{what} is off by {off.box:.3g} px, and its score by {off.score:.3g}"


def _as_set(boxes: Array) -> set[tuple[float, ...]]:
    return set(map(tuple, boxes.tolist()))
