"""Writes a SiLU through tanh, so that Qualcomm's compiler does not recognise it.

Its own fp16 SiLU is off by up to 0.02, which over a network's layers costs as much as int8.
"""

import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import Role, role_of
from detc.compiler.graph.nodes import made_by
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter


def _input_of_a_silu(node: ir.Node) -> ir.Value | None:
    if node.op_type != "Mul" or role_of(node) is not Role.LEARNED:
        return None
    for value, gate in (node.inputs, node.inputs[::-1]):
        if (sigmoid := made_by(gate, "Sigmoid")) and sigmoid.inputs[0] is value:
            return value
    return None


def _through_tanh(op: Ops, node: ir.Node) -> Value | None:
    if (value := _input_of_a_silu(node)) is None:
        return None
    half = Value(op, value) * 0.5
    return half + half * op.Tanh(half)


def _rewrite(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(_through_tanh)


EXACT_SILU = Definition(
    _rewrite,
    requires=(INLINED, AS_WRITTEN),
    ensures=(no_node("no layer is a product with its own sigmoid", _input_of_a_silu),),
)
