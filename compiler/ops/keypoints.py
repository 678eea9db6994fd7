"""From heatmaps to keypoints.

torchvision resizes each heatmap bicubically to its box's size in pixels, and takes the highest
pixel. That lattice has no fixed size, so it is searched in two passes: on a coarse subset of its
own pixels, then on all of them around the highest few coarse peaks.
"""

import math

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops.select import above, keep_where, take, top_k, unravel

PEAKS = 6
_DENSITY = 2
"""Coarse pixels for each cell of the heatmap."""
_SHARPNESS = -0.75
"""The constant of torch's cubic kernel."""
_MARGIN = 2


def find_keypoints(op: Ops, heatmaps: Value, boxes: Value, *, longest: int) -> tuple[Value, Value]:
    """[N,P,H,W] in [N,4] boxes of at most `longest` pixels -> [N,P,2] positions, [N,P] scores."""
    count, points, height, width = heatmaps.shape
    coarse = min(_DENSITY * max(height, width), longest)
    reach = math.ceil(longest / coarse) + 1
    heatmaps = _repeat_edges(op, heatmaps)
    size = op.Max(boxes[:, 2:] - boxes[:, :2], 1)
    pixels = op.Ceil(size)
    across, down = pixels[:, :1], pixels[:, 1:]

    ys, xs = (_spread(op, side, coarse) for side in (down, across))
    grid = _resample(op, heatmaps, ys[:, None], xs[:, None], down, across)
    is_peak = grid >= op.MaxPool(grid, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    _, peaks = top_k(op, keep_where(op, is_peak, grid).reshape(count, points, -1), PEAKS)
    rows, columns = unravel(op, peaks.reshape(count, -1), coarse)

    ys = _around(op, take(op, ys, rows), down, reach).reshape(count, points, -1, 2 * reach + 1)
    xs = _around(op, take(op, xs, columns), across, reach).reshape(*ys.shape)
    windows = _resample(op, heatmaps[:, :, None], ys, xs, down, across)
    windows = windows.reshape(count * points, -1)
    scores, best = top_k(op, above(op, windows, None), 1)
    side = ys.shape[-1]
    row, column = unravel(op, best, side)
    y = take(op, ys.reshape(count * points, -1), row)
    x = take(op, xs.reshape(count * points, -1), row / side * side + column)
    pixel = op.Concat(x, y, axis=1).reshape(count, points, 2)
    positions = (pixel + 0.5) * (size / pixels)[:, None] + boxes[:, None, :2]
    return positions, scores.reshape(count, points)


def _repeat_edges(op: Ops, heatmaps: Value) -> Value:
    for axis in (2, 3):
        cells = np.pad(np.arange(heatmaps.shape[axis]), _MARGIN, mode="edge")
        heatmaps = op.Gather(heatmaps, op.constant(cells, op.index_type), axis=axis)
    return heatmaps


def _spread(op: Ops, pixels: Value, count: int) -> Value:
    """[N,1] -> [N,count] evenly spread pixels, ends included. A short side gets each just once."""
    spacing = op.Max((pixels - 1) / max(count - 1, 1), 1)
    return op.Floor(spacing * np.arange(count) + 0.5)


def _around(op: Ops, centres: Value, pixels: Value, reach: int) -> Value:
    near = centres[..., None] + np.arange(-reach, reach + 1)
    return op.Min(op.Max(near, 0), pixels[..., None] - 1)


def _resample(op: Ops, heatmaps: Value, ys: Value, xs: Value, down: Value, across: Value) -> Value:
    """The resized heatmaps at rows `ys` and columns `xs`; very low where those pass the box."""
    left = _cubic_weights(op, ys, down, heatmaps.shape[-2])
    right = _cubic_weights(op, xs, across, heatmaps.shape[-1])
    *lead, last = range(len(right.shape))
    values = left @ heatmaps @ right.transpose(*lead[:-1], last, lead[-1])
    ones = [1] * (len(ys.shape) - 1)
    rows, columns = ys < down.reshape(-1, *ones), xs < across.reshape(-1, *ones)
    return keep_where(op, rows[..., None] & columns[..., None, :], values)


def _cubic_weights(op: Ops, at: Value, pixels: Value, padded: int) -> Value:
    """[N,...] pixels of a side [N,1] long -> [N,...,padded] weights on the heatmap's cells."""
    scale = ((padded - 2 * _MARGIN) / pixels).reshape(-1, *[1] * (len(at.shape) - 1))
    position = scale * (at + 0.5) - 0.5
    t = op.Min(op.Abs(position[..., None] - op.constant(np.arange(padded) - _MARGIN, FLOAT)), 2)
    near = ((_SHARPNESS + 2) * t - (_SHARPNESS + 3)) * t * t + 1
    far = ((t - 5) * t + 8) * t * _SHARPNESS - 4 * _SHARPNESS
    return op.Where(t < 1, near, far)
