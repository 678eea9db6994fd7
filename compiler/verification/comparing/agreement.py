"""Compares two lists of detections by themselves, where there is nothing to replay.

That is so for saved predictions, and for fp16 and int8, whose proposals are simply other ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detc.compiler.reference import Array, Rows, Rules, Slack
from detc.compiler.verification.comparing.selection import iou_slack
from detc.compiler.verification.measures.findings import Fate, Findings, Grade
from detc.compiler.verification.measures.matching import (
    SAME_OBJECT,
    distances,
    match,
    match_loosely,
)
from detc.compiler.verification.measures.tolerances import Distances

Detail = Callable[[int, int], dict[str, float]]
"""How far the masks and keypoints of one of our rows are from those of one of theirs."""

_SAME_CANDIDATE = 0.9
# A tolerance in pixels would otherwise excuse any overlap of small boxes.
_NEAR_THE_CUT = 0.1
# A sliver of a box overlaps nothing, so within this many pixels its overlap does not count.
_NEGLIGIBLE = 1.0


@dataclass(frozen=True)
class Agreement:
    ours: Rows
    theirs: Rows
    rules: Rules
    class_names: Sequence[str]
    tolerances: Distances
    overlap: float = 0.0
    """The least IoU of a match, since a few pixels may be all of a small box."""
    candidates: Rows | None = None
    """All that their NMS chose among, where that is known."""

    @cached_property
    def pairs(self) -> dict[int, int]:
        """For each of our rows, the one of theirs that shows the same object."""
        near, least = match(self.ours, self.theirs, self.tolerances), min(self.overlap, SAME_OBJECT)
        close = {row: other for row, other in near.items() if self._overlap(row, other) >= least}
        return match_loosely(self.ours, self.theirs, close)

    def judge(self, detail: Detail, sides: tuple[str, str]) -> Findings:
        """There is one problem for each detection that differs. `sides` name us and them."""
        findings, pairs = Findings(), self.pairs
        for row, other in pairs.items():
            findings += self._pair(row, other, detail(row, other))
        ours, theirs = list(pairs), list(pairs.values())
        findings += self._unpaired(self.ours, ours, self.theirs, theirs, sides[0])
        return findings + self._unpaired(self.theirs, theirs, self.ours, ours, sides[1])

    def judge_those_in_both(self, detail: Detail) -> Findings:
        """For two lists whose other rows are proven to differ only by ties."""
        in_both = match(self.ours, self.theirs, self.tolerances).items()
        return sum((self._pair(*pair, detail(*pair)) for pair in in_both), Findings())

    def _pair(self, row: int, other: int, details: dict[str, float]) -> Findings:
        off = distances(self.ours, self.theirs, {row: other}) | Distances(**details)
        excess = off.past(self.tolerances)
        if not excess and (overlap := self._overlap(row, other)) < self.overlap:
            excess = f"its box has an IoU of only {overlap:.2f}"
        if not excess:
            findings, fate = Findings(matched=1), Fate.MATCHED
        elif self._won_a_close_contest(row, off):
            tie = "a detection is within tolerance of the order of two overlapping boxes"
            findings, fate = Findings(ties=[tie]), Fate.TIED
        else:
            what = self.ours.describe(row, self.class_names)
            findings, fate = Findings([f"{what}: {excess}"]), Fate.MOVED
        score = max(self.ours.scores[row], self.theirs.scores[other])
        findings.grades.append(Grade(score, self.ours.label(row), fate))
        return findings if findings.ties else findings.measure(off, "box", "score", *details)

    def _overlap(self, row: int, other: int) -> float:
        ours, theirs = self.ours.boxes[row], self.theirs.boxes[other]
        return 1.0 if ours.distance(theirs)[0] <= _NEGLIGIBLE else float(ours.overlap(theirs)[0, 0])

    def _won_a_close_contest(self, row: int, off: Distances) -> bool:
        """Whether our row is another of their candidates, which scored as well as their choice."""
        if (candidates := self.candidates) is None or off.score > self.tolerances.score:
            return False
        box, score = self.ours.boxes[row], self.ours.scores[row]
        alike = abs(candidates.scores - score) <= self.tolerances.score
        boxes = candidates.boxes[alike & (candidates.labels == self.ours.label(row))]
        near = boxes.distance(box) <= min(self.tolerances.box, off.box / 2)
        return off.box > 0 and bool((box.overlap(boxes[near]) >= _SAME_CANDIDATE).any())

    def _unpaired(
        self, judged: Rows, paired: list[int], rival: Rows, rivals_paired: list[int], side: str
    ) -> Findings:
        findings = Findings()
        shared = np.isin(np.arange(len(rival)), rivals_paired)
        for row in sorted(set(range(len(judged))) - set(paired)):
            if cause := self._excuse(judged, row, rival, shared):
                findings.ties.append(f"a detection is within tolerance of {cause}")
            else:
                what = judged.describe(row, self.class_names)
                findings.problems.append(f"only {side} has {what}")
                findings.lone += 1
            fate = Fate.TIED if cause else Fate.LOST
            findings.grades.append(Grade(judged.scores[row], judged.label(row), fate))
        return findings

    def _excuse(self, judged: Rows, row: int, rival: Rows, shared: Array) -> str | None:
        """The cut at which the other side could have dropped this row."""
        rules, lowered = self.rules, judged.scores[row] - self.tolerances.score
        cut = float(rules.threshold_of(judged.label(row)))
        if cut and abs(judged.scores[row] - cut) <= self.tolerances.score:
            return "the score threshold"
        if len(rival) >= rules.limit and lowered <= rival.scores.min():
            return "the limit"
        if rules.top and len(rival) >= rules.top and lowered <= rival.scores.min():
            return "the `top` cut"
        if not rules.has_nms:
            return None
        box = judged.boxes[row]
        competes = rules.is_agnostic | (rival.labels == judged.label(row))
        # Only a box that both sides have: any other may be this very row, displaced.
        better = rival.boxes[shared & competes & (rival.scores >= lowered)]
        reach = iou_slack(box, better, Slack(0, self.tolerances.box / 5)).clip(max=_NEAR_THE_CUT)
        if (abs(box.overlap(better) - rules.iou) <= reach).any():
            return "the IoU threshold"
        return None
