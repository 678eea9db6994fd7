"""How much of each static bound a picture needs, from what the reference had to choose among."""

import numpy as np

from detc.compiler.reference import NO_SLACK, Array, Candidates, Trace
from detc.compiler.reference.candidates import beaten
from detc.compiler.verification.measures.matching import survivors
from detc.runtime.results.boxes import Boxes

_ROWS_AT_ONCE = 256
# Comparing rows takes their square, and where all scores tie there can be millions.
_MOST_RIVALS = 2048


def bounds_used(trace: Trace) -> dict[str, int]:
    """By the spec's key. Rounds are an upper bound: the model's blocks can only shorten a chain."""
    used = {}
    if trace.proposals is not None:
        _, used["proposals.nms.rounds"] = _needs(trace.proposals.candidates(NO_SLACK))
    candidates, rounds = _needs(trace.head.candidates(NO_SLACK))
    return used | {"postprocess.nms.candidates": candidates, "postprocess.nms.rounds": rounds}


def _needs(candidates: Candidates) -> tuple[int, int]:
    """Rows below the last survivor that fits the limit cannot matter."""
    boxes, scores, groups = candidates.rows.boxes, candidates.rows.scores, candidates.groups
    passing = (scores > candidates.threshold) & (scores >= candidates.last_in)
    large = boxes.sides.min(axis=1) >= candidates.smallest_side
    rows = np.flatnonzero(passing & large)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    kept = _kept(candidates, rows)
    if len(kept) == candidates.limit and not candidates.merges:  # any row may move a mean
        passing &= scores >= scores[kept[-1]]
        rows = rows[passing[rows]]
    by_group = (rows[groups[rows] == group] for group in np.unique(groups[rows]))
    rounds = max(
        (_rounds(boxes[members[:_MOST_RIVALS]], candidates.iou) for members in by_group), default=1
    )
    return int(passing.sum()), rounds


def _kept(candidates: Candidates, rows: Array) -> Array:
    boxes, groups = candidates.rows.boxes[rows], candidates.groups[rows]
    if candidates.is_greedy:
        return np.asarray(rows[survivors(boxes, groups, candidates.iou, candidates.limit)])
    goes = np.zeros(len(rows), bool)
    for group in np.unique(groups):
        goes[groups == group] = beaten(boxes[groups == group], candidates.iou)
    return np.asarray(rows[~goes][: candidates.limit])


def _rounds(boxes: Boxes, threshold: float) -> int:
    """Until one changes nothing, which is the proof that the rest are done."""
    clashes = []
    for start in range(0, len(boxes), _ROWS_AT_ONCE):
        overlap = boxes[start : start + _ROWS_AT_ONCE].overlap(boxes[start:])
        clashes.append(np.argwhere(np.triu(overlap > threshold, 1)) + start)
    better, worse = np.concatenate(clashes).T
    keep, rounds = np.ones(len(boxes), bool), 1
    while True:
        after = np.ones(len(boxes), bool)
        after[worse[keep[better]]] = False
        if (after == keep).all():
            return rounds
        keep, rounds = after, rounds + 1
