"""Pastes a box's mask into its picture, as torchvision does."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def paste_mask(mask: Floats, box: Floats, height: int, width: int) -> Floats:
    """[M,M] in a box -> [height,width]."""
    cells = mask.shape[-1]
    centre = (box[2:] + box[:2]) * np.float32(0.5)
    half = (box[2:] - box[:2]) * np.float32(0.5) * np.float32((cells + 2) / cells)
    first, last = np.trunc(centre - half), np.trunc(centre + half)
    scale = (cells + 2) / np.maximum(last - first + 1, 1)
    down = _weights(height, first[1], scale[1], mask.shape[0])
    across = _weights(width, first[0], scale[0], cells)
    return down @ mask.astype(np.float32) @ across.T


def _weights(pixels: int, first: float, scale: float, cells: int) -> Floats:
    """Cell 0 and cell M + 1 are the border of zeros, and so need no column."""
    position = scale * (np.arange(pixels) - first + 0.5) - 0.5
    weights: Floats = (1 - abs(position[:, None] - np.arange(1, cells + 1))).clip(0)
    return weights.astype(np.float32)
