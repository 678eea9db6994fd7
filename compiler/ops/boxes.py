"""Boxes, upright or rotated. Upright ones keep torchvision's order of rounding."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.value import Traced
from detc.compiler.ops.select import extend, take

Shift = Sequence[float] | Value
"""x and y, or [B,2] of them."""
Iou = float | Value
"""One for all, or [B,1]."""

_EPSILON = 1e-7


@dataclass(frozen=True)
class Boxes(Traced, ABC):
    numbers: Value
    """[B,N,...], as each kind has them."""

    def map(self, change: Callable[[Value], Value]) -> Self:
        """For what treats a box's numbers alike, such as picking rows."""
        return type(self)(change(self.numbers))

    def take(self, op: Ops, rows: Value) -> Self:
        return self.map(lambda numbers: take(op, numbers, rows))

    @abstractmethod
    def bounds(self, op: Ops) -> Value:
        """[B,N,4]: the corners of the upright box around each."""

    @abstractmethod
    def sides(self) -> Value:
        """[B,N,2]."""

    @abstractmethod
    def overlaps(self, op: Ops, others: Self, iou: Iou) -> Value:
        """[B,N,M]: whether the pair overlaps by more than `iou`."""

    @abstractmethod
    def shifted(self, by: Shift) -> Self:
        """By x and y."""

    @abstractmethod
    def scaled(self, op: Ops, ratio: Value) -> Self:
        """By [B,2], down and across."""

    @abstractmethod
    def clipped(self, op: Ops, size: Value) -> Self:
        """Held inside pictures of size [B,2]."""

    def large_enough(self, side: float) -> Value:
        """[B,N]: whether both sides are at least `side`."""
        sides = self.sides()
        return (sides[..., 0] >= side) & (sides[..., 1] >= side)


@dataclass(frozen=True)
class Upright(Boxes):
    """x1, y1, x2 and y2."""

    def bounds(self, op: Ops) -> Value:
        return self.numbers

    def sides(self) -> Value:
        return self.numbers[..., 2:] - self.numbers[..., :2]

    def overlaps(self, op: Ops, others: Self, iou: Iou) -> Value:
        first, second = self.numbers, others.numbers
        across = [_as_a_row(second[..., side : side + 1]) for side in range(4)]
        width, height = (
            op.Relu(
                op.Min(first[..., axis + 2, None], across[axis + 2])
                - op.Max(first[..., axis, None], across[axis])
            )
            for axis in (0, 1)
        )
        shared = width * height
        # An empty box shares nothing. Giving it an area keeps 0 / 0 out of the graph.
        one, other = (op.Max(area(op, boxes), 1e-30) for boxes in (first, second))
        union = one + _as_a_row(other) - shared
        return shared / union > (iou[..., None] if isinstance(iou, Value) else _round_down(iou))

    def shifted(self, by: Shift) -> Self:
        if isinstance(by, Value):
            return type(self)(self.numbers + by.op.Concat(by, by, axis=1)[:, None])
        return type(self)(self.numbers + np.tile(by, 2)) if any(by) else self

    def scaled(self, op: Ops, ratio: Value) -> Self:
        return type(self)(self.numbers * per_corner(op, ratio))

    def clipped(self, op: Ops, size: Value) -> Self:
        return type(self)(op.Min(op.Max(self.numbers, 0), per_corner(op, size)))


@dataclass(frozen=True)
class Rotated(Boxes):
    """The centre, the width, the height, and the angle of the width, clockwise on screen."""

    def bounds(self, op: Ops) -> Value:
        angle, sides = self.numbers[..., 4:], op.Abs(self.sides())
        cos, sin = op.Abs(op.Cos(angle)), op.Abs(op.Sin(angle))
        return from_centres(op, self.numbers[..., :2], sides * cos + swapped(op, sides) * sin)

    def sides(self) -> Value:
        return self.numbers[..., 2:4]

    def overlaps(self, op: Ops, others: Self, iou: Iou) -> Value:
        """By ProbIoU, which falls as the Bhattacharyya distance of the boxes' Gaussians grows.

        So the distance is compared, and each pair is spared an exponential and a root.
        """
        x1, y1, a1, b1, c1, root1 = self._gaussians(op)
        x2, y2, a2, b2, c2, root2 = map(_as_a_row, others._gaussians(op))
        a, b, c, dx, dy = a1 + a2, b1 + b2, c1 + c2, x1 - x2, y1 - y2
        determinant = a * b - c * c
        apart = (a * (dy * dy) + b * (dx * dx) - 2 * c * dx * dy) / (determinant + _EPSILON)
        unlike = op.Log(determinant / (4 * root1 * root2 + _EPSILON) + _EPSILON)
        return 0.25 * apart + 0.5 * unlike < _farthest(op, iou)

    def _gaussians(self, op: Ops) -> tuple[Value, ...]:
        """[B,N,1] each: the mean, the variances, the covariance, and the determinant's root."""
        x, y, width, height, angle = (self.numbers[..., n : n + 1] for n in range(5))
        along, across = width * width / 12, height * height / 12
        cos, sin = op.Cos(angle), op.Sin(angle)
        a = along * (cos * cos) + across * (sin * sin)
        b = along * (sin * sin) + across * (cos * cos)
        c = (along - across) * cos * sin
        return x, y, a, b, c, op.Sqrt(op.Relu(a * b - c * c))

    def shifted(self, by: Shift) -> Self:
        if isinstance(by, Value):
            return type(self)(self.numbers + extend(by.op, by, 5)[:, None])
        return type(self)(self.numbers + np.array([*by, 0, 0, 0])) if any(by) else self

    def scaled(self, op: Ops, ratio: Value) -> Self:
        """The angle stays, so the two ratios may differ only by the rounding of a resize."""
        sized = self.numbers[..., :4] * per_corner(op, ratio)
        return type(self)(op.Concat(sized, self.numbers[..., 4:], axis=2))

    def clipped(self, op: Ops, size: Value) -> Self:
        """What is left of one would be no rectangle, so it stays whole."""
        return self


def _farthest(op: Ops, iou: Iou) -> Value | float:
    """No distance counts as less than epsilon, so no pair overlaps by more than 0.9996."""
    if isinstance(iou, Value):
        each = 0 - op.Log(iou * (2 - iou) + _EPSILON)[..., None]
        return op.Where(each > _EPSILON, each, -1e30)
    farthest = -math.log(1 + _EPSILON - (1 - iou) ** 2)
    return farthest if farthest > _EPSILON else -1e30


def decode_boxes(
    op: Ops, deltas: Value, anchors: Value, *, weights: Sequence[float], max_log_scale: float
) -> Value:
    """[..., 4] offsets on [..., 4] anchors -> [..., 4] corners."""
    size = anchors[..., 2:] - anchors[..., :2]
    deltas = deltas / np.array(weights)
    centre = deltas[..., :2] * size + (anchors[..., :2] + 0.5 * size)
    return from_centres(op, centre, op.Exp(op.Min(deltas[..., 2:], max_log_scale)) * size)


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


def mean_of_bins(op: Ops, logits: Value, bins: int) -> Value:
    """[B,N,4*bins] -> [B,N,4]: each the mean of 0, 1, 2 and so on, weighted by a softmax."""
    batch, count, _ = logits.shape
    chances = op.Softmax(logits.reshape(batch, count, 4, bins), axis=3)
    return (chances * np.arange(bins)).sum(3)[..., 0]


def swapped(op: Ops, pairs: Value) -> Value:
    """[..., 2] the other way round."""
    return op.Concat(pairs[..., 1:], pairs[..., :1], axis=-1)


def per_corner(op: Ops, size: Value) -> Value:
    """[B,2] as (height, width) -> [B,1,4] as (width, height, width, height)."""
    return op.Gather(size, op.constant([[1, 0, 1, 0]], op.index_type), axis=1)


def area(op: Ops, boxes: Value) -> Value:
    """[..., 4] corners -> [..., 1]."""
    size = boxes[..., 2:] - boxes[..., :2]
    return size[..., :1] * size[..., 1:]


def _as_a_row(column: Value) -> Value:
    """[B,M,1] -> [B,1,M]. A Transpose would be moved onto the flags, where WebGPU has none."""
    return column.reshape(column.shape[0], 1, -1)


def _round_down(threshold: float) -> float:
    """torchvision compares a float32 IoU with a float64 threshold."""
    nearest = np.float32(threshold)
    return float(np.nextafter(nearest, np.float32(-1)) if float(nearest) > threshold else nearest)
