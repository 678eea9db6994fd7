"""Box arithmetic, in torchvision's order of operations so that it rounds alike."""

from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import Ops, Value


def decode_boxes(
    op: Ops, deltas: Value, anchors: Value, *, weights: Sequence[float], max_log_scale: float
) -> Value:
    """[..., 4] offsets on [..., 4] anchors -> [..., 4] corners."""
    size = anchors[..., 2:] - anchors[..., :2]
    deltas = deltas / np.array(weights)
    centre = deltas[..., :2] * size + (anchors[..., :2] + 0.5 * size)
    half = 0.5 * (op.Exp(op.Min(deltas[..., 2:], max_log_scale)) * size)
    return op.Concat(centre - half, centre + half, axis=-1)


def decode_distances(op: Ops, distances: Value, anchors: Value, *, relative: bool) -> Value:
    """[..., 4] distances from the centres of [..., 4] anchors to each side -> [..., 4] corners."""
    centre = 0.5 * (anchors[..., :2] + anchors[..., 2:])
    before, after = distances[..., :2], distances[..., 2:]
    if relative:
        size = anchors[..., 2:] - anchors[..., :2]
        before, after = before * size, after * size
    return op.Concat(centre - before, centre + after, axis=-1)


def from_centres(op: Ops, centres: Value, sizes: Value) -> Value:
    """[..., 2] each -> [..., 4] corners."""
    half = 0.5 * sizes
    return op.Concat(centres - half, centres + half, axis=-1)


def per_corner(op: Ops, size: Value) -> Value:
    """[B,2] as (height, width) -> [B,1,4] as (width, height, width, height)."""
    return op.Gather(size, op.constant([[1, 0, 1, 0]], op.index_type), axis=1)


def clip_boxes(op: Ops, boxes: Value, size: Value) -> Value:
    """[B,N,4], held inside pictures of size [B,2]."""
    return op.Min(op.Max(boxes, 0), per_corner(op, size))


def large_enough(op: Ops, boxes: Value, side: float) -> Value:
    """[..., 4] -> [...]: whether both sides are at least `side`."""
    size = boxes[..., 2:] - boxes[..., :2]
    return (size[..., 0] >= side) & (size[..., 1] >= side)


def area(op: Ops, boxes: Value) -> Value:
    """[..., 4] -> [..., 1]."""
    size = boxes[..., 2:] - boxes[..., :2]
    return size[..., :1] * size[..., 1:]


def overlaps(op: Ops, first: Value, second: Value, iou: float) -> Value:
    """[B,N,4] and [B,M,4] -> [B,N,M]: whether the pair's IoU is above `iou`."""
    across = second.transpose(0, 2, 1)
    width, height = (
        op.Relu(
            op.Min(first[..., axis + 2, None], across[:, axis + 2, None])
            - op.Max(first[..., axis, None], across[:, axis, None])
        )
        for axis in (0, 1)
    )
    shared = width * height
    # An empty box shares nothing. Giving it an area keeps 0 / 0 out of the graph.
    one, other = (op.Max(area(op, boxes), 1e-30) for boxes in (first, second))
    union = one + other.reshape(second.shape[0], 1, -1) - shared
    return shared / union > _round_down(iou)


def _round_down(threshold: float) -> float:
    """torchvision compares a float32 IoU with a float64 threshold."""
    nearest = np.float32(threshold)
    return float(np.nextafter(nearest, np.float32(-1)) if float(nearest) > threshold else nearest)
