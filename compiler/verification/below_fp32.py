"""The two checks below fp32, where some detections always differ.

`judge_shares` looks for a fault in any group of detections. `judge_changes` asks whether all the
small changes together could cost accuracy. Its limits come from tests/benchmarks/fewer_bits.py.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from detc.compiler.common.words import count
from detc.compiler.verification.measures.changes import ChangeCounter
from detc.compiler.verification.measures.confidence import FEWEST, Excess, Gradebook
from detc.compiler.verification.measures.findings import Fate
from detc.compiler.verification.measures.tolerances import Tolerances, round_up
from detc.compiler.verification.verdict import Check, Result

_MORE = "verify on more pictures"
# In standard errors: a pass needs 95% confidence, and a failure 99%.
_TO_PASS, _TO_FAIL = 1.645, 2.33
_FEWEST_DETECTIONS = 20
"""With fewer, a single one is more than the share that may be lost."""
_NEAREST_TO_A_LIMIT = 0.2
"""A figure that lies on its limit would ask for endless pictures."""


def judge_shares(
    grades: Gradebook, mismatches: int, detections: int, allowed: Tolerances, names: Sequence[str]
) -> Result:
    counts, share = grades.confident(), allowed.mismatch
    matched, lost_share = counts[Fate.MATCHED], share if allowed.is_mismatch_given else share / 2
    among_confident = list(grades.excesses(names, share, lost_share))
    total = max(detections, mismatches)
    overall = Excess("detections", "differ", mismatches, total, share, is_whole=True)
    if fault := next((found for found in among_confident if found.is_fault), None):
        return Result.of(Check.DETECTIONS, reasons=[str(fault)])
    if overall.is_fault or (overall.is_doubt and allowed.is_mismatch_given):
        needed = max(e.differing / e.total for e in (overall, *among_confident) if e.is_doubt)
        return _failed(Check.DETECTIONS, [str(overall)], needed)
    doubt = None
    if excess := next((found for found in (*among_confident, overall) if found.is_doubt), None):
        doubt = f"{excess}, which so few may do by chance: {_MORE}"
    elif matched < FEWEST:
        doubt = f"{count(matched, 'confident detection')} cannot tell enough: {_MORE}"
    elif matched < counts[Fate.TIED]:
        doubt = f"most confident detections lie within tolerance of a cut: {_MORE}"
    return Result.of(Check.DETECTIONS, doubts=[doubt])


@dataclass(frozen=True)
class _Figure:
    words: str
    value: float
    limit: float
    margin_to_pass: float
    margin_to_fail: float

    @property
    def fails(self) -> bool:
        return self.value - self.margin_to_fail > self.limit

    @property
    def passes(self) -> bool:
        return self.value + self.margin_to_pass <= self.limit

    @property
    def more_evidence(self) -> float:
        """How many times as many pictures would settle it, if they were like these."""
        margin = self.margin_to_pass if self.value <= self.limit else self.margin_to_fail
        return (margin / max(abs(self.limit - self.value), _NEAREST_TO_A_LIMIT * self.limit)) ** 2


def judge_changes(changes: ChangeCounter, allowed: Tolerances) -> Result:
    figures = _figures(changes, allowed)
    if failed := [figure for figure in figures if figure.fails]:
        needed = max(figure.value + figure.margin_to_pass for figure in figures)
        return _failed(Check.CHANGES, [figure.words for figure in failed], needed)
    unsettled = [figure for figure in figures if not figure.passes]
    too_few = _FEWEST_DETECTIONS / max(changes.detections, 1)
    if not unsettled and too_few <= 1:
        return Result.of(Check.CHANGES)
    worst = max(unsettled, key=lambda figure: figure.more_evidence, default=None)
    times = max(too_few, worst.more_evidence if worst else 0, 1.5)
    would_do = f"about {math.ceil(round_up(changes.pictures * times)):,} like these would do"
    what = worst.words if worst else f"there are only {count(changes.detections, 'detection')}"
    doubt = f"{count(changes.pictures, 'picture')} cannot tell enough, and {would_do}: {what}"
    return Result.of(Check.CHANGES, doubts=[doubt])


def _figures(changes: ChangeCounter, allowed: Tolerances) -> list[_Figure]:
    net, drift = changes.net_loss(), changes.drift()
    counts = f"{changes.lost:,} of {count(changes.detections, 'detection')} are lost"
    counts += f" and {changes.gained:,} gained, a net {abs(net.value):.1%}"
    net_words = f"{counts} (tolerance {allowed.net:.0%})"
    drift_words = f"the detections drift by {drift.value:.1%} (tolerance {allowed.drift:.0%})"
    clear_error, to_fail = changes.clear_net_loss().error, _TO_FAIL * net.error
    return [
        _Figure(net_words, net.value, allowed.net, _TO_PASS * clear_error, to_fail),
        # A gain costs no recall, so it need only be within the limit on these pictures.
        _Figure(net_words, -net.value, allowed.net, 0, to_fail),
        _Figure(
            drift_words, drift.value, allowed.drift, _TO_PASS * drift.error, _TO_FAIL * drift.error
        ),
    ]


def _failed(check: Check, reasons: list[str], needed: float) -> Result:
    offer = {"mismatch_tolerance": min(1, round_up(needed))} if needed < 1 else {}
    return replace(Result.of(check, reasons=reasons), would_pass=offer)
