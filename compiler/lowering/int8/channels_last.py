"""ONNX Runtime keeps int8 tensors channels-last. Two ops are faster when written that way too."""

from typing import Any

import numpy as np

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.expansions import nearest_sizes
from detc.compiler.lowering.convolutions import is_plain
from detc.compiler.ops.select import pixel_rows


def after_int8(
    op: Ops, op_type: str, operands: list[Value | None], form: dict[str, Any]
) -> Value | None:
    """The node's result, if it has such a form."""
    if op.lowering.int8 != "unsigned" or op_type not in ("Conv", "Resize"):
        return None
    planes, *others = operands
    if planes is None or planes.made_from("DequantizeLinear") is None:
        return None
    return (_pointwise if op_type == "Conv" else _upsample)(op, planes, others, form)


def _upsample(op: Ops, x: Value, others: list[Value | None], form: dict[str, Any]) -> Value | None:
    sizes = nearest_sizes(others, form)
    if sizes is None or tuple(sizes[:-2]) != x.shape[:2]:
        return None
    batch, _, height, width = x.shape
    picture, row, column = np.indices((batch, *sizes[2:]))
    index = (picture * height + row * height // sizes[2]) * width + column * width // sizes[3]
    return op.Gather(pixel_rows(x), index).transpose(0, 3, 1, 2)


def _pointwise(op: Ops, x: Value, others: list[Value | None], form: dict[str, Any]) -> Value | None:
    weight, *bias = others
    if weight is None or weight.constant is None or not is_plain(form, weight.shape, side=1):
        return None
    pixels = op.Gemm(pixel_rows(x), weight.constant[:, :, 0, 0], *bias, transB=1)
    return pixels.reshape(x.shape[0], *x.shape[2:], -1).transpose(0, 3, 1, 2)
