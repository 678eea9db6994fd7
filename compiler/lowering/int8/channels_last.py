"""ONNX Runtime keeps int8 tensors channels-last. Two ops are much faster written that way too."""

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.expansions import nearest_sizes
from detc.compiler.lowering.convolutions import is_plain


def lower_after_int8(op: Ops, node: ir.Node, operands: list[Value | None]) -> Value | None:
    data, *others = operands
    if op.lowering.int8 != "unsigned" or data is None or not data.is_dequantized:
        return None
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    if node.op_type == "Resize" and (sizes := nearest_sizes(others, attributes)):
        return _upsample(op, data, sizes) if tuple(sizes[:-2]) == data.shape[:2] else None
    weight = others[0] if node.op_type == "Conv" else None
    if weight is None or weight.constant is None or not is_plain(node, weight.shape, side=1):
        return None
    rows = op.Gemm(_rows(data), weight.constant[:, :, 0, 0], *others[1:], transB=1)
    return rows.reshape(data.shape[0], *data.shape[2:], -1).transpose(0, 3, 1, 2)


def _rows(planes: Value) -> Value:
    return planes.transpose(0, 2, 3, 1).reshape(-1, planes.shape[1])


def _upsample(op: Ops, planes: Value, sizes: list[int]) -> Value:
    batch, _, height, width = planes.shape
    picture, y, x = np.indices((batch, *sizes[2:]))
    index = (picture * height + y * height // sizes[2]) * width + x * width // sizes[3]
    return op.Gather(_rows(planes), index).transpose(0, 3, 1, 2)
