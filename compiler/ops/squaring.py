"""OWLv2's resize: pads to a square with black, blurs if that must shrink, and interpolates.

All three are linear along each axis, so each new line is one blend of old ones.
"""

import math
from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import Ops, Value
from detc.compiler.ops.filters import Array, blend, pick_lines, turned, turned_back


def resize(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    """[B,H,W,C] -> [B,*size,C]."""
    side = max(pictures.shape[1:3])
    blur = _gaussian(side / size[0]) if side > max(size) else np.ones(1)
    rows = _along_lines(op, pictures, side, size[0], blur)
    return turned_back(_along_lines(op, turned(rows), side, size[1], blur))


def _gaussian(shrinking: float) -> Array:
    sigma = (np.float32(shrinking) - 1) / 2
    reach = math.ceil(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.asarray(weights / weights.sum())


def _along_lines(op: Ops, lines: Value, side: int, count: int, blur: Array) -> Value:
    # In fp32, as torch places them.
    places = np.float32(side / count) * (np.arange(count, dtype="f") + 0.5) - 0.5
    first, share = np.divmod(places.clip(0, side - 1)[:, None], 1)
    weights = (1 - share) * np.append(blur, 0) + share * np.append(0, blur)
    at = abs(first + np.arange(len(blur) + 1) - len(blur) // 2).astype(int)
    at = np.where(at < side, at, 2 * (side - 1) - at).clip(min=0)  # the blur mirrors at the edges
    is_picture = at < lines.shape[1]
    return blend(op, pick_lines(op, lines, at * is_picture), weights * is_picture)
