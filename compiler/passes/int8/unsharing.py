"""Gives each 8-bit weight of a file that came quantised a zero point of its own.

On a CPU without VNNI, ONNX Runtime makes unsigned copies of both and names them after the
originals. It then refuses the model if two weights share either.
"""

from collections.abc import Iterator

import onnx_ir as ir

from detc.compiler.graph.nodes import copy_initializer
from detc.compiler.passes.conditions import INLINED
from detc.compiler.passes.definition import Condition, Definition, Goal, Offenders
from detc.compiler.passes.rewriter import Rewriter


def _shared(node: ir.Node) -> Iterator[tuple[int, ir.Value]]:
    weight = node.inputs[0] if node.op_type == "DequantizeLinear" else None
    if weight is None or not weight.is_initializer():
        return
    for place, value in enumerate(node.inputs):
        if value is None or not value.is_initializer():
            continue
        if value.dtype == ir.DataType.INT8 and len(value.uses()) > 1:
            yield place, value


def _unshare(rewriter: Rewriter, goal: Goal) -> None:
    graph = rewriter.model.graph
    for number, node in enumerate(graph):
        for place, value in _shared(node):
            name = f"{value.name}_{number}_{place}"
            node.replace_input_with(place, copy_initializer(value, name, graph))


def _offenders(model: ir.Model, goal: Goal) -> Offenders:
    return (node for node in model.graph if any(_shared(node)))


UNSHARE = Definition(
    _unshare,
    requires=(INLINED,),
    ensures=(Condition("no 8-bit weight shares its zero point", _offenders),),
    precision="fp32",
)
