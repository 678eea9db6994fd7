"""How far a compiled model may be from its reference."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from detc.compiler.common.rounding import MASK, PIXELS, SCORE

if TYPE_CHECKING:
    from detc.compiler.spec.schema import Verify


@dataclass(frozen=True)
class Distances:
    """Largest differences: boxes and keypoints in source pixels, scores and masks as they are."""

    box: float = 0.0
    score: float = 0.0
    mask: float = 0.0
    keypoint: float = 0.0

    def __or__(self, other: Distances) -> Distances:
        return Distances(*map(max, vars(self).values(), vars(other).values()))

    def past(self, tolerances: Distances) -> str:
        """In words, what is out of tolerance."""
        over = {k: v for k, v in vars(self).items() if v > getattr(tolerances, k)}
        return ", and ".join(f"its {k} is off by {v:.3g}{unit(k)}" for k, v in over.items())


def unit(name: str) -> str:
    return " px" if name in ("box", "keypoint") else ""


@dataclass(frozen=True)
class Tolerances:
    distances: Distances
    mismatch: float
    """The share of detections that may be neither matched nor explained."""
    ap: float
    """The points of AP that may be lost."""
    overlap: float = 0.7
    """Below fp32, the least IoU of two boxes that match."""
    is_mismatch_given: bool = False
    """The user's own share is a hard limit. A default leaves room for chance."""
    net: float = 0.05
    """Below fp32, the share by which the number of detections may change."""
    drift: float = 0.1
    """Below fp32, the limit on all changes together: see changes.py."""
    forgiven: Distances = field(default_factory=Distances)
    """The distances that the user has set. A change within them is no drift."""


_OVERLAP_BESIDE_OWN_PIXELS = 0.5
_LARGEST_SHARE = 0.04
_DEFAULTS = {
    "fp32": Tolerances(Distances(box=PIXELS, score=SCORE, mask=MASK, keypoint=PIXELS), 0, 0.01),
    "fp16": Tolerances(Distances(box=2.0, score=0.02, mask=0.02, keypoint=2.0), 0.1, 0.3),
    "bf16": Tolerances(Distances(box=8.0, score=0.08, mask=0.05, keypoint=8.0), 0.15, 0.5),
    "int8": Tolerances(Distances(box=16.0, score=0.15, mask=0.1, keypoint=16.0), 0.25, 1.0),
}
# A vector's, as a share of its length, and a keypoint's, as a share of its box.
_FOR_A_STAGE = {"fp32": (1e-4, 0), "fp16": (0.02, 0.01), "bf16": (0.1, 0.03), "int8": (0.25, 0.05)}


def tolerances_of(
    given: Verify, precision: str, coarseness: float = 1, side: int = 0
) -> Tolerances:
    """`coarseness`: source pixels for each of the canvas, where fp16's and int8's errors arise.

    The pixels grow with it, but only up to a share of the frame's shorter `side`.
    """
    usual = _DEFAULTS[precision]
    pixels = usual.distances.box
    if precision != "fp32" and coarseness > 1:
        pixels = round(max(pixels, min(pixels * coarseness, _LARGEST_SHARE * side)), 1)
    return Tolerances(
        Distances(
            box=given.box_tolerance or pixels,
            score=given.score_tolerance or usual.distances.score,
            mask=given.mask_tolerance or usual.distances.mask,
            keypoint=given.keypoint_tolerance or pixels,
        ),
        mismatch=usual.mismatch if given.mismatch_tolerance is None else given.mismatch_tolerance,
        ap=given.ap_tolerance or usual.ap,
        overlap=_OVERLAP_BESIDE_OWN_PIXELS if given.box_tolerance else usual.overlap,
        is_mismatch_given=given.mismatch_tolerance is not None,
        net=max(usual.net, given.mismatch_tolerance or 0),
        drift=max(usual.drift, given.mismatch_tolerance or 0),
        forgiven=Distances(box=given.box_tolerance or 0, score=given.score_tolerance or 0),
    )


def stage_tolerances(given: Verify, precision: str, side: float) -> dict[str, float]:
    """`side` is the longer one of the detection's box, with which a keypoint's error grows."""
    vector, share = _FOR_A_STAGE[precision]
    return {
        "vector": given.vector_tolerance or vector,
        "score": given.score_tolerance or _DEFAULTS[precision].distances.score,
        "keypoint": given.keypoint_tolerance or max(PIXELS, share * side),
    }


def round_up(value: float) -> float:
    """To two digits, so that the printed number still passes."""
    if not 0 < value < math.inf:
        return value
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / step) + 1) * step:.2g}")
