"""Compares masks. Pasting truncates the box, a cliff, so it is checked at our own boxes."""

import itertools

import numpy as np
import torch
from torchvision.models.detection.roi_heads import maskrcnn_inference, paste_masks_in_image

from detc.compiler.planning.plan import Plan
from detc.compiler.verification.matching import largest
from detc.compiler.verification.reference import Array, Reference, Trace
from detc.runtime.detections import Detections
from detc.runtime.metadata import MaskFormat, Region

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
        best = min(best, _distance(ours, _paste(theirs, box + nudge, trace), form.threshold))
        if best <= tolerance:
            break
    return best


def mean_distance(ours: Array, theirs: Array, box: Array, trace: Trace, form: MaskFormat) -> float:
    """Over the box. Below fp32 boxes move, and a mask's sharp edge is then always off somewhere."""
    cells = theirs.size
    if form.form == "image":
        theirs = _paste(theirs, box - np.tile(trace.origin, 2), trace)
        cells = max(1, int(np.count_nonzero(theirs)))
    theirs = theirs if form.threshold is None else theirs > form.threshold
    return largest(abs(ours.astype(np.float32) - theirs).sum() / cells)


def as_detections(trace: Trace, plan: Plan, form: MaskFormat | None) -> Detections:
    """torchvision's result as the runtime would give it, with masks in this `form`."""
    result, masks = trace.result, trace.box_masks
    left, top = trace.origin.astype(int).tolist()
    region = Region(top=top, left=left, height=trace.source[0], width=trace.source[1])
    pasted = form is not None and form.form == "image"
    if masks is not None and pasted:
        boxes = result["boxes"] - np.tile(trace.origin, 2)
        each = [_paste(mask, box, trace) for mask, box in zip(masks, boxes, strict=True)]
        masks = np.array(each, np.float32).reshape(-1, *trace.frame)
    if masks is not None and form and form.threshold is not None:
        masks = (masks > form.threshold).astype(np.uint8)
    return Detections(
        boxes=result["boxes"],
        scores=result["scores"],
        labels=result["labels"],
        names=[plan.class_names[label] for label in result["labels"]],
        masks=masks,
        keypoints=result.get("keypoints"),
        keypoint_scores=result.get("keypoints_scores"),
        limits_hit=0,
        _size=trace.frame,
        _paste_in=None if pasted else region,
    )


def _paste(mask: Array, box: Array, trace: Trace) -> Array:
    """`box` is in the pixels of the crop."""
    frame = np.zeros(trace.frame, np.float32)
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
