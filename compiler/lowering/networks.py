"""Copies a network's graph into a function of its own, so that a pass can work on it whole."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from detc.compiler.graph import Ops, Value, functions
from detc.compiler.graph.errors import BuildError
from detc.compiler.graph.marks import NetworkKind, mark_network
from detc.compiler.graph.nodes import is_learned_product
from detc.compiler.graph.splicing import WrittenOut, splice
from detc.compiler.ops.activations import gelu
from detc.compiler.ops.sampling import deform_conv
from detc.compiler.program import Network
from detc.compiler.program.network import CannotExport

_WRITTEN_OUT: WrittenOut = {"DeformConv": deform_conv, "Gelu": gelu}


def run_network(
    op: Ops, network: Network, *inputs: Value, kind: NetworkKind = NetworkKind.HEAD
) -> list[Value]:
    graph = _graph_of(op, network, inputs)
    return _as_function(op, kind, lambda: splice(op, graph, inputs, _WRITTEN_OUT))


def run_whole_network(op: Ops, network: Network, canvas: Value, *, singly: bool) -> list[Value]:
    """Its outputs, and then the indices that each top-k inside it chose."""

    def run(canvas: Value) -> list[Value]:
        graph = _graph_of(op, network, [canvas])
        wanted = [*graph.outputs, *_inner_picks(graph)]
        return splice(op, graph, [canvas], _WRITTEN_OUT, _coordinate_arithmetic(graph), wanted)

    return _as_function(
        op, NetworkKind.WHOLE, lambda: _one_by_one(op, run, [canvas]) if singly else run(canvas)
    )


def run_arithmetic(op: Ops, function: Network, inputs: Sequence[Value]) -> list[Value]:
    """A user's graph, which stays in fp32. It sees one picture at a time, as it was tried."""

    def run(*inputs: Value) -> list[Value]:
        graph = _graph_of(op, function, inputs)
        return splice(op, graph, inputs, _WRITTEN_OUT, unlearned=set(graph))

    return _one_by_one(op, run, inputs)


def _one_by_one(op: Ops, run: Callable[..., list[Value]], inputs: Sequence[Value]) -> list[Value]:
    each = [run(*(x[row : row + 1] for x in inputs)) for row in range(inputs[0].shape[0])]
    if len(each) == 1:
        return each[0]
    return [op.Concat(*pieces, axis=0) for pieces in zip(*each, strict=True)]


def _graph_of(op: Ops, network: Network, inputs: Sequence[Value]) -> ir.Graph:
    try:
        return network.graph(*(value.shape for value in inputs))
    except CannotExport as error:
        raise BuildError(op.cursor.step, str(error)) from error


def _as_function(op: Ops, kind: NetworkKind, body: Callable[[], list[Value]]) -> list[Value]:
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
