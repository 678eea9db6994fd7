"""Compares two lists of detections by themselves, where there is nothing to replay.

That is so for saved predictions, and for fp16 and int8, whose proposals are simply other ones.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detc.compiler.program import Program
from detc.compiler.program.postprocess import Limit, Nms, Threshold
from detc.compiler.reference import Rows, Slack
from detc.compiler.verification.measures.findings import Findings
from detc.compiler.verification.measures.matching import distances, iou, match, match_loosely
from detc.compiler.verification.measures.tolerances import Distances
from detc.compiler.verification.ties.selection import iou_slack

Detail = Callable[[int, int], dict[str, float]]
"""How far the masks and keypoints of one of our rows are from those of one of theirs."""


@dataclass(frozen=True)
class Agreement:
    ours: Rows
    theirs: Rows
    program: Program
    tolerances: Distances

    def judge(self, detail: Detail, sides: tuple[str, str]) -> Findings:
        """There is one problem for each detection that differs. `sides` name us and them."""
        close = match(self.ours, self.theirs, self.tolerances)
        pairs = match_loosely(self.ours, self.theirs, close)
        findings, names = Findings(), self.program.class_names
        for row, other in pairs.items():
            details = detail(row, other)
            off = distances(self.ours, self.theirs, {row: other}) | Distances(**details)
            findings.measure(off, "box", "score", *details)
            if excess := off.past(self.tolerances):
                findings.problems.append(f"{self.ours.describe(row, names)}: {excess}")
            else:
                findings.matched += 1
        for own, rival, paired, side in (
            (self.ours, self.theirs, set(pairs), sides[0]),
            (self.theirs, self.ours, set(pairs.values()), sides[1]),
        ):
            for row in sorted(set(range(len(own))) - paired):
                if cause := self._excuse(own, row, rival):
                    findings.ties.append(f"a detection is within tolerance of {cause}")
                else:
                    findings.problems.append(f"only {side} has {own.describe(row, names)}")
                    findings.lone += 1
        return findings

    def _excuse(self, own: Rows, row: int, rival: Rows) -> str | None:
        """The cut at which the other side could have dropped this row."""
        program, lowered = self.program, own.scores[row] - self.tolerances.score
        if lowered <= (program.the(Threshold).score or -np.inf):
            return "the score threshold"
        if len(rival) >= program.the(Limit).n and lowered <= rival.scores.min():
            return "the limit"
        assert own.labels is not None
        box = own.boxes[row : row + 1]
        better = rival.boxes[(rival.labels == own.labels[row]) & (rival.scores >= lowered)]
        reach = iou_slack(box, better, Slack(0, self.tolerances.box / 5))
        if (abs(iou(box, better) - program.the(Nms).iou) <= reach).any():
            return "the IoU threshold"
        return None
