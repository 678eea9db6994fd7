"""The learned layers: the only part of a model that another tool has written as ONNX."""

from collections.abc import Callable, Sequence

import onnx
import onnx_ir as ir

from detc.compiler.graph import Ops, Value, functions
from detc.compiler.graph.marks import NetworkKind, mark_network
from detc.compiler.graph.nodes import is_learned_product
from detc.compiler.graph.splicing import WrittenOut, splice
from detc.compiler.lowering.exporter import export
from detc.compiler.ops.activations import gelu
from detc.compiler.ops.sampling import deform_conv
from detc.compiler.program.networks import Network
from detc.runtime.progress import announce

_WRITTEN_OUT: WrittenOut = {"DeformConv": deform_conv, "Gelu": gelu}


def run_network(
    op: Ops, network: Network, *inputs: Value, kind: NetworkKind = NetworkKind.HEAD
) -> list[Value]:
    graph = graph_of(op, network, inputs)
    return _as_function(op, kind, lambda: splice(op, graph, inputs, _WRITTEN_OUT))


def run_whole_network(op: Ops, network: Network, canvas: Value, *, singly: bool) -> list[Value]:
    """Its outputs, and then the indices that each top-k inside it chose."""
    graph = graph_of(op, network, [canvas])
    arithmetic, wanted = _coordinate_arithmetic(graph), [*graph.outputs, *_inner_picks(graph)]

    def body() -> list[Value]:
        parts = [canvas[row : row + 1] for row in range(canvas.shape[0])] if singly else [canvas]
        each = [splice(op, graph, [part], _WRITTEN_OUT, arithmetic, wanted) for part in parts]
        return (
            each[0]
            if len(each) == 1
            else [op.Concat(*own, axis=0) for own in zip(*each, strict=True)]
        )

    return _as_function(op, NetworkKind.WHOLE, body)


def graph_of(op: Ops, network: Network, inputs: Sequence[Value]) -> ir.Graph:
    if isinstance(network.module, bytes):
        model: ir.Model = ir.from_proto(onnx.load_model_from_string(network.module))
        return model.graph
    announce(f"Exporting `{op.cursor.step}`")
    return export(op.cursor.step, network.module, inputs)


def _as_function(op: Ops, kind: NetworkKind, body: Callable[[], list[Value]]) -> list[Value]:
    """So that a pass can work on the network as a whole."""
    step = op.cursor.step
    results = functions.call(op, f"{step}.network", body)
    mark_network(functions.named(op.model, f"{step}.network"), step, kind)
    return results


def _inner_picks(graph: ir.Graph) -> list[ir.Value]:
    return [node.outputs[1] for node in graph if node.op_type == "TopK" and node.outputs[1].uses()]


def _coordinate_arithmetic(graph: ir.Graph) -> set[ir.Node]:
    """All between the learned products and the outputs, a sampling grid or a ranking."""
    pending = [*graph.outputs]
    pending += [n.inputs[1] for n in graph if n.op_type == "GridSample" and n.inputs[1]]
    pending += [n.inputs[0] for n in graph if n.op_type == "TopK" and n.inputs[0]]
    found: set[ir.Node] = set()
    for value in pending:
        node = value.producer()
        if node is not None and node not in found and not is_learned_product(node):
            found.add(node)
            pending += filter(None, node.inputs)
    return found
