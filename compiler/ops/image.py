"""From the input tensor to the backbone's. Pictures are [B,H,W,C], and sizes [B or 1, 2]."""

from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.runtime.metadata import InputFormat, Region


def convert(op: Ops, images: Value, form: InputFormat) -> Value:
    """The input in any type and layout -> float [B,H,W,C], still in its own range and order."""
    pictures = images.to(FLOAT)
    return pictures.transpose(0, 2, 3, 1) if form.layout == "nchw" else pictures


def crop(op: Ops, pictures: Value, region: Region) -> Value:
    rows = slice(region.top, region.top + region.height)
    return pictures[:, rows, region.left : region.left + region.width]


def normalize(
    op: Ops, pictures: Value, form: InputFormat, *, mean: Sequence[float], std: Sequence[float]
) -> Value:
    """The input's range and channel order -> the model's."""
    if form.color == "bgr":
        pictures = op.Gather(pictures, op.constant(form.channel_order, op.index_type), axis=3)
    # Whole rows broadcast much faster than runs of three values.
    batch, height, width, channels = pictures.shape
    rows = pictures.reshape(batch, height, -1)
    rows = rows / float(form.white) if form.white != 1 else rows
    if any(mean) or any(value != 1 for value in std):
        rows = (rows - np.tile(mean, width)) / np.tile(std, width)
    return rows.reshape(batch, height, width, channels)


def resize(op: Ops, pictures: Value, source: Value, resized: Value, extent: Sequence[int]) -> Value:
    """The top left `source` pixels, bilinearly at size `resized` -> [B,*extent,C].

    ONNX's Resize cannot take a size per picture, and rounds its coordinates unlike torch.
    """
    for axis in (2, 1):
        old, new = source[:, axis - 1 : axis], resized[:, axis - 1 : axis]
        centres = np.arange(extent[axis - 1]) + 0.5
        position = op.Min(op.Max(old / new * centres - 0.5, 0), old - 1)
        low = op.Floor(position)
        weight = (position - low)[..., None, None]
        if axis == 2:
            # Spelled out for each channel, so that whole rows broadcast and not runs of three.
            weight = op.Expand(weight.transpose(0, 2, 1, 3), [1, 1, 1, pictures.shape[3]])
        before = _lines(op, pictures, low, axis)
        after = _lines(op, pictures, op.Min(low + 1, old - 1), axis)
        pictures = before * (1 - weight) + after * weight
    return pictures


def _lines(op: Ops, pictures: Value, lines: Value, axis: int) -> Value:
    """Picks [B or 1, N] rows or columns."""
    lines = lines.to(op.index_type)
    if lines.shape[0] == 1:
        return op.Gather(pictures, lines[0], axis=axis)
    each = [op.Gather(pictures[b : b + 1], lines[b], axis=axis) for b in range(lines.shape[0])]
    return op.Concat(*each, axis=0)


def blank_outside(op: Ops, pictures: Value, size: Value) -> Value:
    """Zeros past each picture's own size, whatever was there."""
    rows = size[:, :1] > np.arange(pictures.shape[1])
    columns = size[:, 1:] > np.arange(pictures.shape[2])
    return op.Where(rows[:, :, None, None] & columns[:, None, :, None], pictures, 0)


def pad(op: Ops, pictures: Value, canvas: Sequence[int]) -> Value:
    """[B,H,W,C] -> [B,C,*canvas], with zeros below and to the right."""
    planes = pictures.transpose(0, 3, 1, 2)
    below, right = canvas[0] - planes.shape[2], canvas[1] - planes.shape[3]
    return op.Pad(planes, [0, 0, 0, 0, 0, 0, below, right]) if below or right else planes
