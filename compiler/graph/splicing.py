"""Copies a graph that another tool made into ours."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from detc.compiler.graph.builder import Ops
from detc.compiler.graph.errors import BadNode, BuildError
from detc.compiler.graph.marks import Role, is_spared, layer_of, origin_of, set_layer, spare
from detc.compiler.graph.nodes import (
    PRODUCTS,
    array_of,
    attributes_of,
    bodies_of,
    reads_only_constants,
)
from detc.compiler.graph.value import INT64, Value

WrittenOut = Mapping[str, Callable[..., Value]]
"""For each op that the builder's opset lacks, the same in terms of others."""

# The others' last outputs are optional, and some runtimes refuse them.
_EVERY_OUTPUT_COUNTS = ("Split", "TopK", "DynamicQuantizeLinear")
# A table of positions is folded up to this size, whatever it grows from.
_LARGEST_TABLE = 1 << 24


def splice(
    op: Ops,
    graph: ir.Graph,
    inputs: Sequence[Value],
    written_out: WrittenOut | None = None,
    unlearned: Collection[ir.Node] = (),
    wanted: Sequence[ir.Value] | None = None,
) -> list[Value]:
    """Adds the graph's nodes, and gives its outputs, or else the values that are `wanted`.

    What the picture cannot change is folded.
    """
    known = dict(zip(graph.inputs, inputs, strict=True))

    def ours(value: ir.Value) -> Value:
        if value not in known:
            known[value] = op.constant(array_of(value))
        return known[value]

    for node in graph:
        if node.op_type != "Constant":
            operands = [ours(value) if value and value.name else None for value in node.inputs]
            role = None if node in unlearned else Role.LEARNED
            with op.moved(role=role, origin=origin_of(node) or _layer_name(node)):
                results = _copy(op, node, operands, written_out or {})
            if node.op_type in PRODUCTS and (copy := results[0].inner.producer()):
                set_layer(copy, layer_of(node) or _layer_name(node))
                if is_spared(node):
                    spare(copy)
            known.update(zip(node.outputs, results, strict=False))
    return list(map(ours, wanted or graph.outputs))


def _layer_name(node: ir.Node) -> str:
    """torch's exporter numbers its nodes, and lists the modules that each is inside."""
    scopes = re.findall(r"'([^']*)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", ""))
    module = scopes[-2] if len(scopes) > 1 else None
    return module or node.name or node.outputs[0].name or ""


def _copy(
    op: Ops, node: ir.Node, operands: list[Value | None], written_out: WrittenOut
) -> list[Value]:
    if node.domain or bodies_of(node):
        raise BuildError(op.cursor.step, f"{node.op_type} has no static, standard form")
    attributes = attributes_of(node)
    if node.op_type in written_out:
        return [written_out[node.op_type](op, *operands, **attributes)]
    match node.op_type, operands:
        case "Identity" | "Dropout", [Value() as data, *_]:
            return [data]
        case "CastLike", [Value() as data, Value() as like]:  # every type is known by now
            return _folded(op, [data.to(like.dtype)])
        case "Shape", [Value() as data]:
            axes = slice(attributes.get("start"), attributes.get("end"))
            return [op.constant(np.array(data.shape[axes], int), INT64)]
        case "Add", [Value() as data, Value() as mask] if _adds_nothing(data, mask):
            return [data]
    try:
        return _folded(op, op.emit(node.op_type, operands, attributes, _outputs_needed(node)))
    except BadNode as error:
        raise BuildError(error.step, error.reason) from None


def _adds_nothing(data: Value, mask: Value) -> bool:
    """Such is an attention mask, where nothing is padded."""
    if mask.constant is None or mask.constant.any():
        return False
    return np.broadcast_shapes(data.shape, mask.shape) == data.shape


def _folded(op: Ops, results: list[Value]) -> list[Value]:
    node = results[0].inner.producer()
    if node is None or not reads_only_constants(node) or results[0].size > _LARGEST_TABLE:
        return results
    # A runtime finds the int8 weights through these.
    return results if node.op_type in ("QuantizeLinear", "DequantizeLinear") else op.folded(node)


def _outputs_needed(node: ir.Node) -> int:
    if node.op_type in _EVERY_OUTPUT_COUNTS:
        return len(node.outputs)
    used = [i for i, value in enumerate(node.outputs) if value.uses() or value.is_graph_output()]
    return max(used, default=0) + 1
