"""Masks as blends of prototype planes that cover the canvas. Boxes are in the crop's pixels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.program import Geometry
from detc.runtime.model.contract import BOX_MASK_CELLS

Array = NDArray[Any]


def blend(coefficients: Value, planes: Value) -> Value:
    """[B,K,P] and [B,P,H,W] -> [B,K,H,W] logits."""
    batch, count, height, width = planes.shape
    return (coefficients @ planes.reshape(batch, count, -1)).reshape(batch, -1, height, width)


def over_frame(
    op: Ops, logits: Value, boxes: Value, geometry: Geometry, frame: Sequence[int]
) -> Value:
    """-> [B,K,*frame] probabilities, and zeros outside each box."""
    region, weights, inside = geometry.region, [], []
    for axis, origin in enumerate((region.top, region.left)):
        enlarging = _enlargement(geometry, logits.shape[2:], axis)
        weights.append(np.pad(enlarging, [(origin, frame[axis] - origin - len(enlarging)), (0, 0)]))
        pixels = np.arange(frame[axis]) - origin
        low, high = boxes[..., 1 - axis, None], boxes[..., 3 - axis, None]
        is_in_region = (pixels >= 0) & (pixels < len(enlarging))
        inside.append((low <= pixels) & (high > pixels) & is_in_region)
    masks = op.Sigmoid(weights[0] @ (logits @ weights[1].T))
    return op.Where(inside[0][..., None] & inside[1][..., None, :], masks, 0)


def over_boxes(op: Ops, logits: Value, boxes: Value, geometry: Geometry) -> Value:
    """-> [B,K,M,M] probabilities: from the enlarged logits at the centres of a box's cells."""

    def weights(axis: int) -> Value:
        table = op.constant(_enlargement(geometry, logits.shape[2:], axis), FLOAT)
        low, high = boxes[..., 1 - axis, None], boxes[..., 3 - axis, None]
        at = low + (high - low) * ((np.arange(BOX_MASK_CELLS) + 0.5) / BOX_MASK_CELLS) - 0.5
        last = table.shape[0] - 1
        at = op.Where(at > 0, op.Min(at, last), 0)  # NaN too, which must not reach a gather
        first = op.Floor(at)
        before, after = (
            op.Gather(table, pixel.to(op.index_type)) for pixel in (first, op.Min(first + 1, last))
        )
        return before + (after - before) * (at - first)[..., None]

    return op.Sigmoid(weights(0) @ logits @ weights(1).transpose(0, 1, 3, 2))


def _enlargement(geometry: Geometry, cells: Sequence[int], axis: int) -> Array:
    """[pixels,cells]: enlarges until the padding is whole cells, cuts that off, and resizes."""
    stride = geometry.canvas[0] // cells[0]
    unit = math.gcd(stride, *geometry.offset, *geometry.extent)
    start, length = geometry.offset[axis] // unit, geometry.extent[axis] // unit
    finer = _bilinear(cells[axis], cells[axis] * stride // unit)[start : start + length]
    pixels = (geometry.region.height, geometry.region.width)[axis]
    return np.asarray(_bilinear(length, pixels) @ finer)


def _bilinear(old: int, new: int) -> Array:
    at = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    return np.asarray((1 - abs(at[:, None] - np.arange(old))).clip(min=0))
