"""Gives each product that reads an 8-bit tensor a DequantizeLinear of its own.

If a float layer and an int8 one share one, Rockchip's compiler runs both in float.
It then stops, or silently takes the 8-bit weights without their scales.
"""

import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import copy_marks
from detc.compiler.graph.nodes import PRODUCTS, attributes_of, made_by
from detc.compiler.passes.conditions import INLINED
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter, operands_of


def _shared_source(node: ir.Node) -> ir.Node | None:
    source = made_by(node.inputs[0], "DequantizeLinear") if node.op_type in PRODUCTS else None
    return source if source is not None and len(source.successors()) > 1 else None


def _with_its_own(op: Ops, node: ir.Node) -> list[Value] | None:
    if (source := _shared_source(node)) is None:
        return None
    (data,) = op.emit(source.op_type, operands_of(op, source), attributes_of(source))
    results = op.emit(node.op_type, [data, *operands_of(op, node)[1:]], attributes_of(node))
    copy_marks(node, results[0].inner.producer())
    return results


def _separate(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(_with_its_own)


SEPARATE = Definition(
    _separate,
    requires=(INLINED,),
    ensures=(no_node("no product shares its DequantizeLinear", _shared_source),),
    precision="int8",
)
