"""YOLOX and early YOLOv5s sort each 2x2 block of pixels into channels, and then convolve those.

One convolution with twice the kernel and a stride of 2 gives the same, and moves no pixel.
"""

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import copy_marks
from detc.compiler.graph.nodes import (
    array_of,
    axis_of,
    is_plain_convolution,
    made_by,
    shape_of,
    weight_and_bias,
)
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Definition, Goal
from detc.compiler.passes.rewriter import Rewriter

_BLOCK = [(0, 0), (0, 1), (1, 0), (1, 1)]


def _without_focus(op: Ops, conv: ir.Node) -> Value | None:
    join = made_by(conv.inputs[0], "Concat") if conv.op_type == "Conv" else None
    if join is None or axis_of(join) != 1 or (parameters := weight_and_bias(conv)) is None:
        return None
    parts = [found for part in join.inputs if (found := _every_other_pixel(part))]
    (weight, bias), side = parameters, parameters[0].shape[-1]
    is_whole = len(join.inputs) == 4 and sorted(place for _, place in parts) == _BLOCK
    if not is_whole or len({source for source, _ in parts}) > 1:
        return None
    if side % 2 == 0 or not is_plain_convolution(conv, side=side):
        return None
    wide = np.zeros((len(weight), weight.shape[1] // 4, 2 * side, 2 * side), weight.dtype)
    for (_, (row, column)), quarter in zip(parts, np.split(weight, 4, axis=1), strict=True):
        wide[..., row::2, column::2] = quarter
    result = op.Conv(Value(op, parts[0][0]), wide, bias, strides=[2, 2], pads=[side - 1] * 4)
    copy_marks(conv, result.inner.producer())
    return result


def _every_other_pixel(part: ir.Value | None) -> tuple[ir.Value, tuple[int, int]] | None:
    """The planes that it is cut from, and its first row and column."""
    source, firsts = part, dict[int, int]()
    while len(firsts) < 2 and (cut := made_by(source, "Slice")) and len(cut.inputs) == 5:
        starts, _, axes, steps = map(array_of, cut.inputs[1:])
        if starts is None or axes is None or steps is None or (steps != 2).any():
            return None
        source, firsts = cut.inputs[0], firsts | dict(zip(axes % 4, starts.tolist(), strict=True))
    if source is None or firsts.keys() != {2, 3}:
        return None
    *planes, height, width = shape_of(part)
    is_exact = shape_of(source) == (*planes, 2 * height, 2 * width)
    return (source, (firsts[2], firsts[3])) if is_exact else None


def _merge(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(_without_focus)


MERGE_FOCUS = Definition(_merge, requires=(INLINED, AS_WRITTEN), ensures=())
