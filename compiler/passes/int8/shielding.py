"""Keeps a Loop from reading a tensor that is only a rearranged DequantizeLinear.

ONNX Runtime puts a Q/DQ pair of its own after such a tensor, and aborts the process if the reader
is a Loop's body. A Sum of one term ends its search, and unlike an Identity is not removed first.
"""

from collections.abc import Iterator

import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.nodes import attributes_of
from detc.compiler.passes.conditions import INLINED
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter, operands_of

_FOLLOWED = ("Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def _sources(node: ir.Node | None) -> Iterator[ir.Node]:
    while node is not None and node.op_type in _FOLLOWED and node.inputs[0] is not None:
        if (node := node.inputs[0].producer()) is not None:
            yield node


def _is_exposed(node: ir.Node) -> bool:
    is_read_inside = any(user.graph is not node.graph for user in node.successors())
    return is_read_inside and any(source.op_type == "DequantizeLinear" for source in _sources(node))


def _shielded(op: Ops, node: ir.Node) -> list[Value] | None:
    if not _is_exposed(node):
        return None
    return [op.Sum(op.emit(node.op_type, operands_of(op, node), attributes_of(node))[0])]


def _shield(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(_shielded)


SHIELD = Definition(
    _shield,
    requires=(INLINED,),
    ensures=(no_node("no Loop reads a rearranged DequantizeLinear", _is_exposed),),
)
