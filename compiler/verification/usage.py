"""How much of each static bound a picture needs, from what torchvision's own NMS was given."""

import numpy as np

from detc.compiler.planning.plan import Plan
from detc.compiler.verification.matching import iou
from detc.compiler.verification.reference import Array, Suppression, Trace


def bounds_used(plan: Plan, trace: Trace) -> dict[str, int]:
    """By the spec's key. Rounds are an upper bound: the model's blocks can only shorten a chain."""
    first, last, used = trace.suppressions[0], trace.suppressions[-1], {}
    if trace.proposals is not None:
        used["proposals.nms.rounds"] = _needs(first, plan.spec["proposals.limit.n"])[1]
    candidates, rounds = _needs(last, plan.spec["postprocess.limit.n"], plan.only)
    return used | {"postprocess.nms.candidates": candidates, "postprocess.nms.rounds": rounds}


def _needs(call: Suppression, limit: int, only: list[int] | None = None) -> tuple[int, int]:
    """Rows below the last survivor that fits the limit cannot matter."""
    wanted = np.isin(call.groups, only) if only else np.ones(len(call.groups), bool)
    kept = call.kept[wanted[call.kept]]
    if len(kept) >= limit:
        wanted &= call.scores >= call.scores[kept[limit - 1]]
    rows = np.flatnonzero(wanted)[np.argsort(-call.scores[wanted], kind="stable")]
    groups = (rows[call.groups[rows] == group] for group in np.unique(call.groups[rows]))
    return len(rows), max((_rounds(call.boxes[own], call.iou) for own in groups), default=1)


def _rounds(boxes: Array, threshold: float) -> int:
    """Until one changes nothing, which is the proof that the rest are done."""
    chunks = range(0, len(boxes), 256)
    pairs = [
        np.argwhere(np.triu(iou(boxes[i : i + 256], boxes[i:]) > threshold, 1)) + i for i in chunks
    ]
    better, worse = np.concatenate(pairs).T
    keep, rounds = np.ones(len(boxes), bool), 1
    while ((after := np.bincount(worse[keep[better]], minlength=len(keep)) == 0) != keep).any():
        keep, rounds = after, rounds + 1
    return rounds
