"""When two lists of detections differ: proves the difference a tie, or says what is wrong."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from detc.compiler.verification import contests
from detc.compiler.verification.findings import Findings
from detc.compiler.verification.matching import Rows, distances, iou, match
from detc.compiler.verification.reference import Array, Reference, Trace
from detc.compiler.verification.selection import NO_SLACK, Contest, Slack, objections
from detc.compiler.verification.tolerances import Distances
from detc.runtime.inputs import Tensors


def filled(scores: Array) -> Array:
    """Which of a tap's slots hold a row. The graph scores an empty one far below any logit."""
    mask: Array = scores > -1e29
    return mask


class Replay:
    """Runs torchvision's later stages again, on the choices that the compiled model made."""

    def __init__(self, reference: Reference, trace: Trace, tolerances: Distances) -> None:
        self._reference, self._trace, self._tolerances = reference, trace, tolerances
        self._names = reference.plan.class_names
        self._slack = Slack(tolerances.score, tolerances.box / 5 / float(trace.ratio.min()))

    def explain(self, ours: Rows, theirs: Rows, taps: Tensors) -> Findings:
        findings, proposals = Findings(), self._trace.proposals
        if proposals is not None and "proposals.boxes" in taps:
            findings, proposals = self.proposals(taps)
            if findings.problems:
                return findings
        contest = contests.detection_contest(self._reference, self._trace, proposals, self._slack)
        findings += self._judge(contest, ours)[0]
        if not findings.problems and not findings.ties:
            # Ours is the exact choice. torchvision's NMS offsets boxes by class, which rounds them.
            findings.ties += self._judge(contest, theirs)[0].ties
        return findings

    def detections(self, ours: Rows, proposals: Tensor | None) -> Findings:
        """Whether torchvision could have chosen these rows, given those proposals."""
        contest = contests.detection_contest(self._reference, self._trace, proposals, self._slack)
        return self._judge(contest, ours)[0]

    def proposals(self, taps: Tensors) -> tuple[Findings, Tensor]:
        """Whether torchvision could have made our proposals, and its own boxes for them."""
        trace, logits = self._trace, taps["proposals.logits"].astype(np.float64)
        assert trace.proposals is not None
        real = filled(logits)
        boxes = taps["proposals.boxes"][real]
        contest = contests.proposal_contest(self._reference, trace, self._slack)
        scores = torch.from_numpy(logits[real]).sigmoid().numpy()
        findings, chosen = self._judge(contest, Rows(trace.to_frame(boxes), scores))
        if findings.problems:
            return findings, trace.proposals
        proposals = torch.from_numpy(contest.rows.boxes[chosen])
        own = {tuple(box) for box in trace.proposals.tolist()}
        same = own == {tuple(box) for box in proposals.tolist()}
        ties = [] if same else findings.ties or ["a proposal lies at torchvision's IoU threshold"]
        level_of = self._reference.model.roi_heads.box_roi_pool.map_levels
        edge = level_of([proposals]) != level_of([torch.from_numpy(boxes)])
        if edge.any():
            proposals[edge] = torch.from_numpy(boxes)[edge]
            ties.append("a proposal lies on the edge of two pooler levels")
        return Findings(ties=ties), proposals

    def _judge(self, contest: Contest, rows: Rows) -> tuple[Findings, list[int]]:
        """`rows` are in the frame's pixels. Also gives the candidates that they are."""
        candidates = replace(contest.rows, boxes=self._trace.to_frame(contest.rows.boxes))
        pairs = match(rows, candidates, self._tolerances)
        chosen = list(pairs.values())
        findings = Findings()
        for row in sorted(set(range(len(rows))) - set(pairs)):
            findings += self._stranger(rows, row, candidates)
        if findings.problems:
            return findings, chosen
        for objection in objections(contest, chosen, self._slack):
            what = candidates.describe(objection.row, self._names)
            verb = f"is kept against {objection.cause}" if objection.kept else "is missing"
            findings.problems.append(f"{what} {verb}")
        noun = "proposal" if rows.labels is None else "detection"
        causes = Counter(found.cause for found in objections(contest, chosen, NO_SLACK))
        findings.ties = [f"a {noun} is within rounding of {cause}" for cause in causes]
        return findings, chosen

    def _stranger(self, rows: Rows, row: int, candidates: Rows) -> Findings:
        """A row that matches no candidate, measured against the one that it most resembles."""
        what = rows.describe(row, self._names)
        overlap = np.nan_to_num(iou(rows.boxes[row : row + 1], candidates.boxes)[0])
        if rows.labels is not None:
            overlap = overlap * (candidates.labels == rows.labels[row])
        if overlap.max(initial=0) < 0.7:
            return Findings([f"{what} is not among torchvision's candidates"])
        off = distances(rows, candidates, {row: int(overlap.argmax())})
        text = f"{what} is off by {off.box:.3g} px, and its score by {off.score:.3g}"
        return Findings([text])
