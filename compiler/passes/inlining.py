"""Puts each function's body in place of its call."""

import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.graph import Ops, Value, functions
from detc.compiler.graph.nodes import array_of
from detc.compiler.passes.conditions import INLINED, STATIC
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter


def _inline(rewriter: Rewriter, goal: Goal) -> None:
    common.RemoveUnusedFunctionsPass()(rewriter.model)  # such as that of a step nothing reads
    common.InlinePass()(rewriter.model)
    rewriter.model.opset_imports.pop(functions.DOMAIN, None)
    rewriter.rewrite(_as_initializer)


def _as_initializer(op: Ops, node: ir.Node) -> Value | None:
    """Each function has had to hold its own constants. Now equal ones are stored once."""
    return op.constant(array_of(node.outputs[0])) if node.op_type == "Constant" else None


_NO_CONSTANT_NODES = no_node("constants are initializers", lambda node: node.op_type == "Constant")

INLINE = Definition(_inline, requires=(STATIC,), ensures=(INLINED, _NO_CONSTANT_NODES))
