"""Copies a graph that another tool made into ours."""

from collections.abc import Callable, Mapping, Sequence

import onnx_ir as ir

from detc.compiler.graph.builder import Ops
from detc.compiler.graph.errors import BadNode, BuildError
from detc.compiler.graph.marks import Role
from detc.compiler.graph.nodes import array_of, attributes_of, bodies_of
from detc.compiler.graph.value import Value

WrittenOut = Mapping[str, Callable[..., Value]]
"""For each op that the builder's opset lacks, the same in terms of others."""

# The others' last outputs are optional, and some runtimes refuse them.
_EVERY_OUTPUT_COUNTS = ("Split", "TopK")


def splice(
    op: Ops, graph: ir.Graph, inputs: Sequence[Value], written_out: WrittenOut | None = None
) -> list[Value]:
    """Adds the graph's nodes as learned layers, and gives its outputs."""
    known = dict(zip(graph.inputs, inputs, strict=True))

    def ours(value: ir.Value) -> Value:
        if value not in known:
            known[value] = op.constant(array_of(value))
        return known[value]

    with op.marked(Role.LEARNED):
        for node in graph:
            if node.op_type != "Constant":
                operands = [None if value is None else ours(value) for value in node.inputs]
                known.update(
                    zip(node.outputs, _copy(op, node, operands, written_out or {}), strict=False)
                )
    return list(map(ours, graph.outputs))


def _copy(
    op: Ops, node: ir.Node, operands: list[Value | None], written_out: WrittenOut
) -> list[Value]:
    if node.domain or bodies_of(node):
        raise BuildError(op.cursor.step, f"{node.op_type} has no static, standard form")
    if node.op_type in written_out:
        return [written_out[node.op_type](op, *operands, **attributes_of(node))]
    match node.op_type, operands:
        case "Identity", [Value() as data]:
            return [data]
        case "CastLike", [Value() as data, Value() as like]:  # every type is known by now
            return [data.to(like.dtype)]
    try:
        return op.emit(node.op_type, operands, attributes_of(node), _outputs_needed(node))
    except BadNode as error:
        raise BuildError(error.step, error.reason) from None


def _outputs_needed(node: ir.Node) -> int:
    if node.op_type in _EVERY_OUTPUT_COUNTS:
        return len(node.outputs)
    used = [i for i, value in enumerate(node.outputs) if value.uses() or value.is_graph_output()]
    return max(used, default=0) + 1
