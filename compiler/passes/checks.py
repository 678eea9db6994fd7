"""A check for NaN must not be all that needs a transpose, a change of layout or an fp32 copy."""

from functools import partial

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, FLOAT16, Ops, Value
from detc.compiler.graph.marks import Role, role_of
from detc.compiler.graph.nodes import made_by, order_of, shape_of
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter, first_operand
from detc.compiler.passes.simplifying import SINGLE_TRANSPOSES


def is_check(node: ir.Node) -> bool:
    return role_of(node) is Role.FINITE_CHECK and node.op_type == "Reshape"


def _cheaper(goal: Goal, op: Ops, node: ir.Node) -> Value | None:
    if not is_check(node):
        return None
    tensor, batch = first_operand(op, node), shape_of(node.outputs[0])[0]
    with op.marked(None):
        if made_by(tensor.inner, "DequantizeLinear"):  # 8 bits hold neither NaN nor infinity
            return op.constant([[0]] * batch, FLOAT)
        if (half := _widened_only_for_this(op, tensor)) is not None:
            return _channel_means(op, half).to(FLOAT).reshape(batch, -1)
        if transpose := made_by(tensor.inner, "Transpose"):
            keeps_pictures_apart = order_of(transpose)[0] == 0
            tensor = first_operand(op, transpose) if keeps_pictures_apart else tensor
        elif len(tensor.shape) == 4 and goal.target.device == "npu":  # it pools only small planes
            tensor = _channel_means(op, tensor)
        elif len(tensor.shape) == 4:
            tensor = op.GlobalAveragePool(tensor)
        return tensor.reshape(batch, -1)


def _widened_only_for_this(op: Ops, tensor: Value) -> Value | None:
    cast = made_by(tensor.inner, "Cast")
    if cast is None or len(tensor.shape) != 4 or len(tensor.inner.uses()) > 1:
        return None
    planes = first_operand(op, cast)
    return planes if planes.dtype == FLOAT16 else None


def _channel_means(op: Ops, planes: Value) -> Value:
    """Halved, and weighted before they are summed, so that no order of adding can overflow."""
    channels = planes.shape[1]
    weights = op.constant(np.full((1, channels, 1, 1), 0.5 / channels), planes.dtype)
    return op.Conv(planes, weights, kernel_shape=[1, 1])


def _cheapen(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(partial(_cheaper, goal))


CHEAPEN_CHECKS = Definition(
    _cheapen,
    requires=(INLINED, AS_WRITTEN, SINGLE_TRANSPOSES),
    ensures=(no_node("every check reads its tensor as it lies", is_check),),
)
