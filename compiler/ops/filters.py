"""torchvision's and Pillow's resizes, to the byte. Pictures are [B,H,W,C], with whole values.

Their libraries compute in fixed point. Here every product and sum is a whole number below 2^24,
scaled by a power of two, so fp32 holds it exactly in any order. Nothing is a matrix product unless
the target's are true fp32, so TF32 cannot round it either.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL
from numpy.typing import NDArray

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.errors import PastLimit

Array = NDArray[Any]

_EXACT = 1 << 24
_WEIGHT_BITS, _MOST_FRACTION_BITS = 15, 22


@dataclass(frozen=True)
class _Kernel:
    reach: int
    """In pixels to each side, before it is widened for shrinking."""
    weight_at: Callable[[Array], Array]
    bits_for: Callable[[Array], int]
    """The fraction bits that its library gives these weights."""


def antialias(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    """torchvision's, on uint8: across, then down, each rounded to whole values."""
    return _across_then_down(op, pictures, size, _Kernel(1, _triangle, _bits_that_fit))


def bicubic(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    """The same with its BICUBIC."""
    return _across_then_down(op, pictures, size, _Kernel(2, _cubic, _bits_that_fit))


def pillow(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    """Pillow's BILINEAR, from which torchvision's comes. Its weights always have all their bits."""
    kernel = _Kernel(1, _triangle, _all_bits)
    if _pillow_goes_down_first(pictures.shape[1:3], size):
        pictures = _filtered(op, pictures, size[0], kernel)
    return _across_then_down(op, pictures, size, kernel)


def pillow_may_go_down_first() -> bool:
    """The order moves some bytes by 1, and changed in Pillow 13. The installed one decides."""
    return int(PIL.__version__.split(".")[0]) >= 13


def _pillow_goes_down_first(old: Sequence[int], new: Sequence[int]) -> bool:
    rows, columns = old[0] - new[0], old[1] - new[1]
    return pillow_may_go_down_first() and rows > max(0, 2 * columns)


def _all_bits(weights: Array) -> int:
    return _MOST_FRACTION_BITS


def _bits_that_fit(weights: Array) -> int:
    """As many as leave the largest weight within an int16."""
    return max(
        bits
        for bits in range(_MOST_FRACTION_BITS + 1)
        if math.floor(weights.max() * 2**bits + 0.5) < 1 << _WEIGHT_BITS
    )


def _triangle(distance: Array) -> Array:
    return np.asarray((1 - distance).clip(min=0))


def _cubic(distance: Array) -> Array:
    """Keys' kernel, with a = -0.5."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _across_then_down(op: Ops, pictures: Value, size: Sequence[int], kernel: _Kernel) -> Value:
    if pictures.shape[2] != size[1]:
        pictures = turned_back(_filtered(op, turned(pictures), size[1], kernel))
    if pictures.shape[1] != size[0]:
        pictures = _filtered(op, pictures, size[0], kernel)
    return pictures


def _filtered(op: Ops, lines: Value, count: int, kernel: _Kernel) -> Value:
    index, shares = _taps(lines.shape[1], count, kernel)
    bits = kernel.bits_for(shares)
    weights = np.sign(shares) * np.floor(abs(shares) * 2**bits + 0.5)
    sums = _rounded_sums(op, lines, index, weights, bits)
    return op.Clip(sums, 0, 255) if (weights < 0).any() else sums


def _rounded_sums(op: Ops, lines: Value, index: Array, weights: Array, bits: int) -> Value:
    taps = pick_lines(op, lines, index)
    if 256 * abs(weights).sum(axis=1).max() <= _EXACT:
        return op.Floor(blend(op, taps, weights / 2**bits) + 0.5)
    # The sum would have too many bits, so its last ones are summed and dropped apart.
    unit = 2 ** max(1, bits - _WEIGHT_BITS)
    high, low = np.divmod(weights, unit)
    if 255 * low.sum(axis=1).max() > _EXACT:
        reason = f"this filter cannot shrink {lines.shape[1]} pixels to {len(index)} exactly"
        raise PastLimit(op.cursor.step, reason, "use `filter = linear`")
    total = blend(op, taps, high) + op.Floor(blend(op, taps, low / unit))
    return op.Floor(total * (unit / 2**bits) + 0.5)


def _taps(old: int, new: int, kernel: _Kernel) -> tuple[Array, Array]:
    """[new,taps] lines, and their shares."""
    scale = old / new
    widening = max(scale, 1.0)
    centres, reach = scale * (np.arange(new)[:, None] + 0.5), kernel.reach * widening
    first = np.trunc(centres - reach + 0.5).clip(min=0)
    stop = np.trunc(centres + reach + 0.5).clip(max=old)
    lines = first + np.arange(int((stop - first).max()))
    weights = kernel.weight_at(abs((lines - centres + 0.5) * (1 / widening))) * (lines < stop)
    weights /= weights.cumsum(axis=1)[:, -1:]  # summed in order, as torch does
    return lines.clip(max=old - 1).astype(int), weights


def turned(pictures: Value) -> Value:
    """Whole lines are gathered far faster than single pixels, so columns are made into lines."""
    return pictures.transpose(0, 2, 3, 1)


def turned_back(columns: Value) -> Value:
    return columns.transpose(0, 3, 1, 2)


def pick_lines(op: Ops, lines: Value, index: Array) -> Value:
    return op.Gather(lines, op.constant(index, op.index_type), axis=1)


def blend(op: Ops, taps: Value, weights: Array) -> Value:
    """[B,N,taps,...] by [N,taps] -> [B,N,...]."""
    batch, count, width, *rest = taps.shape
    flat = taps.to(FLOAT).reshape(batch, count, width, -1)
    if op.choices.exact_products:
        return op.MatMul(weights[:, None], flat).reshape(batch, count, *rest)
    return (flat * weights[..., None]).sum(2).reshape(batch, count, *rest)
