"""Reads feature maps between their pixels, as gathers, where TensorRT has no sound op for it."""

from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops.select import pixel_rows


def sample(op: Ops, planes: Value, ys: Value, xs: Value) -> Value:
    """[N,C,H,W], bilinearly at [N,P] pixel positions -> [N,P,C]. All is zero outside."""
    count, _, height, width = planes.shape
    with op.marked(None):  # fp16 cannot tell far positions apart
        (rows, down), (columns, across) = _neighbours(op, ys, height), _neighbours(op, xs, width)
        rows = rows + np.arange(count)[:, None, None] * height
        pixels = (rows[..., None] * width + columns[..., None, :]).reshape(count, -1, 4)
        weights = (down[..., None] * across[..., None, :]).reshape(count, -1, 4, 1)
    return (op.Gather(pixel_rows(planes), pixels) * weights).sum(2)[:, :, 0]


def _neighbours(op: Ops, positions: Value, size: int) -> tuple[Value, Value]:
    """[N,P] -> the [N,P,2] pixels on either side, and their weights."""
    pixels = op.Floor(positions)[..., None] + np.arange(2)
    inside = (pixels >= 0) & (pixels < size)  # not for NaN, which must not reach a gather
    weights = (1 - op.Abs(pixels - positions[..., None])) * inside.to(FLOAT)
    return op.Where(inside, pixels, 0).to(op.index_type), weights


def grid_sample(
    op: Ops,
    planes: Value,
    grid: Value,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Value | None:
    """ONNX's GridSample, or None for a mode that no detector's attention has."""
    if (mode, padding_mode) != ("bilinear", "zeros"):
        return None
    count, channels, height, width = planes.shape
    sides = np.array([width, height])
    at = (grid.reshape(count, -1, 2) + 1) * ((sides - align_corners) / 2)
    at = at if align_corners else at - 0.5
    found = sample(op, planes, at[..., 1], at[..., 0])
    return found.transpose(0, 2, 1).reshape(count, channels, *grid.shape[1:3])


def deform_conv(
    op: Ops,
    planes: Value,
    weight: Value,
    offsets: Value,
    bias: Value | None = None,
    gains: Value | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0),
    group: int = 1,
    offset_group: int = 1,
) -> Value:
    """ONNX's DeformConv: each tap is sampled into a channel of its own, for a 1x1 convolution."""
    batch, _, height, width = planes.shape
    kernel, size, count = weight.shape[2:], offsets.shape[2:], batch * offset_group
    grid = np.indices((*kernel, *size)).reshape(4, 1, -1)
    with op.marked(None):
        moves = offsets.reshape(count, kernel[0] * kernel[1], 2, -1)
        ys, xs = (
            moves[:, :, axis].reshape(count, -1)
            + (grid[axis] * dilations[axis] + grid[2 + axis] * strides[axis] - pads[axis])
            for axis in (0, 1)
        )
    taps = sample(op, planes.reshape(count, -1, height, width), ys, xs)
    taps = taps if gains is None else taps * gains.reshape(count, -1, 1)
    flat = (weight.shape[0], -1, 1, 1)
    weight = (
        weight.reshape(*flat)
        if weight.constant is None
        else op.constant(weight.constant.reshape(flat))
    )
    return op.Conv(taps.transpose(0, 2, 1).reshape(batch, -1, *size), weight, bias, group=group)
