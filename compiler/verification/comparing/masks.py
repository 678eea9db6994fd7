"""Compares masks. Pasting truncates the box, a cliff, so it is checked at our own boxes."""

import itertools

import numpy as np

from detc.compiler.reference import Array, Trace
from detc.compiler.verification.measures.matching import largest
from detc.runtime.model.metadata import MaskFormat

# A box that has been moved into the frame and back may land on the other side of the cliff.
_NUDGES = [np.array(n, np.float32) for n in itertools.product((-1e-3, 1e-3), repeat=4)]


def mask_distance(
    ours: Array, theirs: Array, box: Array, trace: Trace, wanted: MaskFormat, tolerance: float
) -> float:
    """`theirs` is the stage's own; `ours` is as `wanted`, with `box` in the frame's pixels."""
    if wanted.form == "box":
        return _distance(ours, over_box(theirs, box, trace), wanted.threshold)
    best = np.inf
    for nudge in [np.float32(0), *_NUDGES]:
        pasted = paste(theirs, trace.placement.to_source(box) + nudge, trace)
        best = min(best, _distance(ours, pasted, wanted.threshold))
        if best <= tolerance:
            break
    return best


def mean_distance(
    ours: Array, theirs: Array, box: Array, trace: Trace, wanted: MaskFormat
) -> float:
    """Over the box. Below fp32 boxes move, and a mask's sharp edge is then always off somewhere."""
    if wanted.form == "image":
        theirs = paste(theirs, trace.placement.to_source(box), trace)
        # A mask that is not cut to its box is nowhere zero, and the frame would dilute its errors.
        extent = max(float(np.prod(box[2:4] - box[:2] + 1)), float(theirs.sum()))
        cells = max(1, min(int(np.count_nonzero(theirs)), int(extent)))
    else:
        theirs = over_box(theirs, box, trace)
        cells = theirs.size
    theirs = theirs if wanted.threshold is None else theirs > wanted.threshold
    return largest(abs(ours.astype(np.float32) - theirs).sum() / cells)


def over_box(mask: Array, box: Array, trace: Trace) -> Array:
    """`box` is in the frame's pixels."""
    assert trace.masks is not None
    return trace.masks.over_box(mask, trace.placement.to_source(box))


def paste(mask: Array, box: Array, trace: Trace) -> Array:
    """Over the frame. `box` is in the pixels of the crop."""
    assert trace.masks is not None
    height, width = trace.placement.source
    frame = np.zeros(trace.placement.frame, np.float32)
    left, top = trace.placement.origin.astype(int)
    frame[top : top + height, left : left + width] = trace.masks.paste(mask, box)
    return frame


def _distance(ours: Array, theirs: Array, threshold: float | None) -> float:
    """For a binary mask: how far from the threshold the worst pixel on the wrong side is."""
    if ours.shape != theirs.shape:
        return np.inf
    if threshold is None:
        return largest(ours - theirs)
    return largest((theirs - threshold)[ours != (theirs > threshold)])
