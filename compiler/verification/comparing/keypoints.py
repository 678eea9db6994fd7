"""Compares keypoints, where the highest pixel of a heatmap may be one of several near-equals."""

import numpy as np

from detc.compiler.reference import Array, Placement
from detc.compiler.reference.interface import KeypointStage
from detc.compiler.verification.measures.matching import largest


def score_distance(ours: Array, theirs: Array) -> float:
    """Keypoint scores are logits of any size, so large ones are compared relatively."""
    return largest((ours - theirs) / np.maximum(abs(theirs), 1))


def replay_keypoints(
    stage: KeypointStage, placement: Placement, box: Array, points: Array, scores: Array
) -> tuple[float, float]:
    """Holds [P,2] points in the frame to the reference's heatmaps for a box on the canvas.

    Gives how far the points are from pixels of that lattice, and how far their scores and those
    pixels' values are from the highest.
    """
    size = np.maximum(box[2:] - box[:2], 1)
    lattice = np.ceil(size).astype(int)
    heatmaps = stage.heatmaps(box, (int(lattice[1]), int(lattice[0])))
    pitch = size / lattice
    at = np.nan_to_num(((points - placement.origin) / placement.ratio - box[:2]) / pitch - 0.5)
    pixel = np.rint(at).clip(0, lattice - 1).astype(int)
    there = heatmaps[np.arange(len(pixel)), pixel[:, 1], pixel[:, 0]]
    peaks = heatmaps.max(axis=(1, 2))
    shortfall = max(score_distance(there, peaks), score_distance(scores, peaks))
    return largest((at - pixel) * pitch * placement.ratio), shortfall


def median_distance(ours: Array, theirs: Array) -> float:
    """[P,3] each. The median, since a single keypoint may sit on either of two near-equal peaks."""
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.median([largest(off) for off in (ours - theirs)[:, :2]]))
