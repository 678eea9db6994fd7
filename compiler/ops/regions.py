"""From N detections to what each one's crop shows of the frame. Pairs are [N,2], x first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops.boxes import swapped
from detc.compiler.program.stages import AroundTheBox

_TINY, _FARTHEST = 1e-20, 1e7
_RIGHT = np.array([1.0, 0.0])


@dataclass(frozen=True)
class Rectangles:
    centres: Value
    sides: Value
    directions: Value
    """Of their widths, with a length of 1."""


def finite(op: Ops, numbers: Value) -> Value:
    """With 0 for NaN, which as an index would stop the model. `limits_hit` has it already."""
    return op.Where(op.Abs(numbers) < _FARTHEST, numbers, 0)


def quarter_turned(op: Ops, pairs: Value) -> Value:
    """Clockwise on screen."""
    return swapped(op, pairs) * np.array([-1, 1])


def of_corners(op: Ops, corners: Value) -> Rectangles:
    first, second = corners[:, :2], corners[:, 2:]
    right = op.Expand(op.constant(_RIGHT, FLOAT), list(first.shape))
    return Rectangles((first + second) * 0.5, second - first, right)


def of_rotated(op: Ops, numbers: Value) -> Rectangles:
    angle = numbers[:, 4:]
    directions = op.Concat(op.Cos(angle), op.Sin(angle), axis=1)
    return Rectangles(numbers[:, :2], numbers[:, 2:4], directions)


def directions_by(op: Ops, line: Value, degrees: float) -> Value:
    """For rectangles in whose crops this line is to point `degrees` up from the right."""
    length = op.Sqrt((line * line).sum(1))
    unit = op.Where(length > 0, line / op.Max(length, _TINY), op.constant(_RIGHT, FLOAT))
    radians = math.radians(degrees)
    return unit * math.cos(radians) + quarter_turned(op, unit) * math.sin(radians)


def reshaped(op: Ops, boxes: Rectangles, rule: AroundTheBox, crop: Sequence[int]) -> Rectangles:
    centres, sides, right = boxes.centres, boxes.sides, boxes.directions
    if any(rule.shift):
        moves = sides * np.array(rule.shift)
        centres = centres + right * moves[:, :1] + quarter_turned(op, right) * moves[:, 1:]
    if rule.grows:
        aspect = crop[1] / crop[0]
        sides = op.Max(sides, swapped(op, sides) * np.array([aspect, 1 / aspect]))
    return Rectangles(centres, sides * np.array(rule.scale), right)


def as_warps(op: Ops, boxes: Rectangles, crop: Sequence[int]) -> tuple[Value, Value, Value]:
    """The origin, and the steps across and down."""
    width = boxes.directions * boxes.sides[:, :1]
    height = quarter_turned(op, boxes.directions) * boxes.sides[:, 1:]
    return boxes.centres - (width + height) * 0.5, width / crop[1], height / crop[0]


def as_slices(
    op: Ops, corners: Value, frame: Value, crop: Sequence[int], *, rounds: bool
) -> tuple[Value, Value, Value]:
    """The same, for [N,4] corners that become whole and stay inside the frame."""
    whole = op.Round(corners) if rounds else op.Floor(corners)
    first, second = (op.Min(op.Max(corner, 0), frame) for corner in (whole[:, :2], whole[:, 2:]))
    sides = op.Max(second - first, 0)
    return first, sides * np.array([1 / crop[1], 0]), sides * np.array([0, 1 / crop[0]])


def aligning(op: Ops, points: Value, template: np.ndarray) -> tuple[Value, Value, Value]:
    """The same, for the least-squares similarity from [N,P,2] points onto [P,2].

    With points as complex numbers about their means, it multiplies by sum(conj(p) q) / sum(|p|^2).
    """
    middle, centre = template.mean(0), points.sum(1) / len(template)
    centred, goal = points - centre, template - middle
    dot, cross, squares = (
        (centred * other).reshape(centred.shape[0], -1).sum(1)
        for other in (goal, goal[:, ::-1] * [1, -1], centred)
    )
    across = op.Concat(dot, 0 - cross, axis=1) * (
        squares / op.Max(dot * dot + cross * cross, _TINY)
    )
    down = quarter_turned(op, across)
    return centre[:, 0] - across * float(middle[0]) - down * float(middle[1]), across, down
