"""Decides whether a list of boxes is one that torchvision's filters could have chosen.

Near-ties let two sound runs choose differently, so lists cannot simply be compared. A list is
sound if every row in it was eligible, no two of them clash, and every eligible row left out was
suppressed by a better one in the list or fell past its limit. Each test gets a little slack.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torchvision.ops import nms

from detc.compiler.verification.matching import Rows, iou
from detc.compiler.verification.reference import Array


@dataclass(frozen=True)
class Slack:
    """How near to a cut a value must be to count as within rounding of it."""

    score: float
    pixels: float
    floor: float = 1e-6

    def of_scores(self, scores: ArrayLike) -> NDArray[np.float64]:
        """Rounding happens in the logits, so scores near 0 and 1 move far less than others."""
        p = np.asarray(scores, np.float64).clip(0, 1)
        return np.asarray(4 * self.score * p * (1 - p) + self.floor)


# Under this, even an exact tie counts against a choice: it finds what real slack has excused.
NO_SLACK = Slack(score=0, pixels=-1e-6, floor=-1e-9)


@dataclass(frozen=True)
class Contest:
    """torchvision's candidates for one round of selection, and its rules."""

    rows: Rows
    groups: Array
    """Only rows of one group suppress each other."""
    last_in: Array
    """For each row, the lowest score that its `top` cut lets through."""
    first_out: Array
    """And the highest that it drops."""
    threshold: float
    smallest_side: float
    iou: float
    limit: int


@dataclass(frozen=True)
class Objection:
    row: int
    kept: bool
    cause: str


def objections(contest: Contest, chosen: list[int], slack: Slack) -> list[Objection]:
    picked = np.array(chosen, int)
    margins = _margins(contest, slack)
    found = [
        Objection(row, True, cause)
        for cause, (lenient, _) in margins.items()
        for row in picked[~lenient[picked]]
    ]
    if len(picked) > contest.limit:
        found.append(Objection(chosen[-1], True, "the limit"))
    eligible = np.logical_and.reduce([strict for _, strict in margins.values()])
    eligible[picked] = False
    for group in np.unique(contest.groups[np.union1d(picked, np.flatnonzero(eligible))]):
        kept = picked[contest.groups[picked] == group]
        found += _clashes(contest, kept, slack)
        rest = np.flatnonzero(eligible & (contest.groups == group))
        found += _unexcused(contest, kept, rest, picked, slack)
    return found


def _margins(contest: Contest, slack: Slack) -> dict[str, tuple[Array, Array]]:
    """For each filter, which rows may pass it and which must."""
    scores, boxes = contest.rows.scores.astype(np.float64), contest.rows.boxes
    give = slack.of_scores(scores)
    side = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) - contest.smallest_side
    reach = min(slack.pixels, abs(contest.smallest_side) / 2)
    top_must = scores - give > contest.first_out
    return {
        "the score threshold": (
            scores + give > contest.threshold,
            scores - give > contest.threshold,
        ),
        "the `top` cut": (
            (scores + give >= contest.last_in) | (scores > contest.first_out + abs(give)),
            top_must,
        ),
        "the smallest box size": (side + reach >= 0, side - reach >= 0),
    }


def iou_slack(first: Array, second: Array, slack: Slack) -> Array:
    """How far an IoU moves when the boxes' sides do."""
    one, other = ((1 / (b[:, 2:] - b[:, :2]).clip(1)).sum(axis=1) for b in (first, second))
    moved: Array = slack.pixels * (one[:, None] + other[None])
    return moved


def _clashes(contest: Contest, kept: Array, slack: Slack) -> Iterator[Objection]:
    boxes = contest.rows.boxes[kept]
    excess = iou(boxes, boxes) - iou_slack(boxes, boxes, slack) > contest.iou
    for row in kept[np.triu(excess, 1).any(axis=0)]:
        yield Objection(row, True, "the IoU threshold")


def _unexcused(
    contest: Contest, kept: Array, rest: Array, picked: Array, slack: Slack
) -> Iterator[Objection]:
    boxes, scores = contest.rows.boxes, contest.rows.scores.astype(np.float64)
    lowered = scores[rest] - slack.of_scores(scores[rest])
    full = len(picked) >= contest.limit
    if full:
        above_cut = lowered > scores[picked].min()
        rest, lowered = rest[above_cut], lowered[above_cut]
    reach = iou(boxes[rest], boxes[kept]) + iou_slack(boxes[rest], boxes[kept], slack)
    covers = reach > contest.iou
    suppressed = (covers & (scores[kept] >= lowered[:, None])).any(axis=1)
    missing = np.flatnonzero(~suppressed)
    # Where many overlap, torchvision would have kept only the best, so only that one is missing.
    best = nms(
        *(torch.tensor(part[rest[missing]], dtype=torch.float64) for part in (boxes, scores)),
        contest.iou,
    )
    for index in missing[best.numpy()]:
        cause = _nearest_cut(contest, rest[index], covers[index], reach[index], picked)
        yield Objection(rest[index], False, cause)


def _nearest_cut(contest: Contest, row: int, covers: Array, reach: Array, picked: Array) -> str:
    """The decision that came closest to excusing a row's absence."""
    if covers.any():
        return "the order of two overlapping boxes"
    score = contest.rows.scores[row]
    gaps = {
        "the score threshold": score - contest.threshold,
        "the `top` cut": score - contest.first_out[row],
        "the IoU threshold": contest.iou - reach.max(initial=-np.inf),
    }
    if len(picked) >= contest.limit:
        gaps["the limit"] = score - contest.rows.scores[picked].min()
    return min(gaps, key=gaps.__getitem__)
