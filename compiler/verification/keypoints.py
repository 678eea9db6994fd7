"""Compares keypoints, where the highest pixel of a heatmap may be one of several near-equals."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from detc.compiler.verification.matching import largest
from detc.compiler.verification.reference import Array, Reference, Trace


def score_distance(ours: Array, theirs: Array) -> float:
    """Keypoint scores are logits of any size, so large ones are compared relatively."""
    return largest((ours - theirs) / np.maximum(abs(theirs), 1))


def replay_keypoints(
    reference: Reference, trace: Trace, box: Array, points: Array, scores: Array
) -> tuple[float, float]:
    """Holds [P,2] points in the frame to torchvision's resized heatmaps for a box on the canvas.

    Gives how far the points are from pixels of that lattice, and how far their scores and those
    pixels' values are from the highest.
    """
    heads = reference.model.roi_heads
    pooled = heads.keypoint_roi_pool(trace.features, [torch.from_numpy(box[None])], [trace.resized])
    heatmaps = heads.keypoint_predictor(heads.keypoint_head(pooled))
    size = np.maximum(box[2:] - box[:2], 1)
    lattice = np.ceil(size).astype(int)
    resized = interpolate(heatmaps, tuple(lattice[::-1].tolist()), mode="bicubic")[0].numpy()
    pitch = size / lattice
    at = np.nan_to_num(((points - trace.origin) / trace.ratio - box[:2]) / pitch - 0.5)
    pixel = np.rint(at).clip(0, lattice - 1).astype(int)
    there = resized[np.arange(len(pixel)), pixel[:, 1], pixel[:, 0]]
    peaks = resized.max(axis=(1, 2))
    shortfall = max(score_distance(there, peaks), score_distance(scores, peaks))
    return largest((at - pixel) * pitch * trace.ratio), shortfall


def median_distance(ours: Array, theirs: Array) -> float:
    """[P,3] each. The median, since a single keypoint may sit on either of two near-equal peaks."""
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.median([largest(off) for off in (ours - theirs)[:, :2]]))
