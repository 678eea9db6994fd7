"""OpenCV's INTER_AREA, to the byte. Pictures are [B,H,W,C], with whole values to 255.

It is three resizes: sums for whole ratios, weighted sums in float32 for other ways of shrinking,
and a bilinear one as soon as either side grows.
"""

import math
from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops.filters import Array, pick_lines, turned, turned_back
from detc.compiler.ops.two_taps import two_tap_resize

# A pixel that is covered by less than this does not count.
_SLIVER = 1e-3


def resize(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    ratios = [1 / (new / old) for old, new in zip(pictures.shape[1:3], size, strict=True)]
    if min(ratios) < 1:
        return two_tap_resize(op, pictures, size, _by_edges)
    if all(abs(ratio - round(ratio)) < np.finfo(float).eps for ratio in ratios):
        return _block_means(op, pictures, size)
    wide = turned_back(_weighted_sums(op, turned(pictures), size[1]))
    return op.Round(_weighted_sums(op, wide, size[0]))


def _by_edges(old: int, new: int) -> tuple[Array, Array]:
    lines = np.arange(new)
    first = np.floor(lines * (1 / (new / old)))
    past = ((lines + 1) - (first + 1) * (new / old)).astype(np.float32)
    return first, np.where(past <= 0, np.float32(0), past - np.floor(past))


def _block_means(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    batch, height, width, channels = pictures.shape
    down, across = height // size[0], width // size[1]
    bands = pictures.to(FLOAT).reshape(batch, size[0], down, -1).sum(2)
    sums = bands.reshape(batch, -1, across, channels).sum(2).reshape(batch, *size, channels)
    if (down, across) == (2, 2) and channels in (1, 3, 4):  # only these round a half upwards
        return op.Floor(sums * 0.25 + 0.5)
    return op.Round(sums * (np.float32(1) / np.float32(down * across)).item())


def _weighted_sums(op: Ops, lines: Value, count: int) -> Value:
    """[B,N,...] -> [B,count,...]. Each product and sum is rounded, so their order is OpenCV's."""
    index, weights = _coverage(lines.shape[1], count)
    total = None
    for tap, weight in zip(index.T, weights.T, strict=True):
        # Abs changes nothing, but keeps a runtime from fusing the product into the sum.
        term = op.Abs(pick_lines(op, lines, tap).to(FLOAT) * weight[:, None, None])
        total = term if total is None else total + term
    assert total is not None
    return total


def _coverage(old: int, new: int) -> tuple[Array, Array]:
    """[new,taps]: the lines that each new one covers, and how much of it each fills."""
    ratio = 1 / (new / old)
    each = [_covered(line * ratio, ratio, old) for line in range(new)]
    index = np.zeros((new, max(map(len, each))), int)
    weights = np.zeros(index.shape, np.float32)
    for line, shares in enumerate(each):
        index[line, : len(shares)], weights[line, : len(shares)] = list(shares), [*shares.values()]
    return index, weights


def _covered(start: float, length: float, old: int) -> dict[int, float]:
    stop, width = start + length, min(length, old - start)
    last = min(math.floor(stop), old - 1)
    first = min(math.ceil(start), last)
    parts = {first - 1: first - start} | dict.fromkeys(range(first, last), 1.0)
    parts[last] = min(stop - last, 1, width)
    return {line: part / width for line, part in parts.items() if part > _SLIVER}
