"""Compares masks. Pasting truncates the box, a cliff, so it is checked at our own boxes."""

import itertools

import numpy as np
import torch
from torchvision.models.detection.roi_heads import maskrcnn_inference, paste_masks_in_image

from detc.compiler.verification.matching import largest
from detc.compiler.verification.reference import Array, Reference, Trace
from detc.runtime.metadata import MaskFormat

# A box that has been moved into the frame and back may land on the other side of the cliff.
_NUDGES = [np.array(n, np.float32) for n in itertools.product((-1e-3, 1e-3), repeat=4)]


def replay_mask(reference: Reference, trace: Trace, box: Array, label: int) -> Array:
    """torchvision's [M,M] mask for a box on the canvas."""
    heads = reference.model.roi_heads
    pooled = heads.mask_roi_pool(trace.features, [torch.from_numpy(box[None])], [trace.resized])
    logits = heads.mask_predictor(heads.mask_head(pooled))
    mask: Array = maskrcnn_inference(logits, [torch.tensor([label])])[0][0, 0].numpy()
    return mask


def mask_distance(
    ours: Array, theirs: Array, box: Array, trace: Trace, form: MaskFormat, tolerance: float
) -> float:
    """`theirs` is [M,M]; `ours` is in the model's own form, with `box` in the frame's pixels."""
    if form.form == "box":
        return _distance(ours, theirs, form.threshold)
    box = box - np.tile(trace.origin, 2)
    best = np.inf
    for nudge in [np.float32(0), *_NUDGES]:
        best = min(best, _distance(ours, _paste(theirs, box + nudge, trace, ours), form.threshold))
        if best <= tolerance:
            break
    return best


def _paste(mask: Array, box: Array, trace: Trace, like: Array) -> Array:
    frame = np.zeros(like.shape, np.float32)
    if np.isfinite(box).all() and (box > -1).all() and (box < max(trace.source) + 1).all():
        left, top = trace.origin.astype(int)
        pasted = paste_masks_in_image(
            torch.tensor(mask)[None, None], torch.tensor(box)[None], trace.source
        )
        frame[top:, left:][: trace.source[0], : trace.source[1]] = pasted[0, 0].numpy()
    return frame


def _distance(ours: Array, theirs: Array, threshold: float | None) -> float:
    """For a binary mask: how far from the threshold the worst pixel on the wrong side is."""
    if ours.shape != theirs.shape:
        return np.inf
    if threshold is None:
        return largest(ours - theirs)
    return largest((theirs - threshold)[ours != (theirs > threshold)])
