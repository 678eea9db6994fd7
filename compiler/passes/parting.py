"""Finds where a finished graph comes apart: before its network, and after each branch's last layer.

What follows that layer is box arithmetic, which fewer bits would spoil, and a join of pixels with
scores, which one range of 8 bits cannot hold.
"""

from collections.abc import Iterable, Iterator

import onnx_ir as ir

from detc.compiler.common.node_names import step_of
from detc.compiler.graph.marks import Role, role_of
from detc.compiler.graph.nodes import PRODUCTS, bodies_of
from detc.runtime.model.metadata import Cuts

_OF_INTEGERS = {"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"}
_CHANGES_OF_TYPE = {"Cast", "QuantizeLinear", "DequantizeLinear"}
# A network may scale its own pixels. A host does that exactly.
_PREPARING = {"Add", "Cast", "Div", "Mul", "Sub", "Transpose"}
_SUMMARIES = {"Conv", "GlobalAveragePool"}

Sources = dict[ir.Node, set[ir.Node]]


def find_cuts(graph: ir.Graph) -> Cuts | None:
    """None if it has no learned product."""
    sources = _sources(graph)
    before, inside = _before_and_inside(graph, sources)
    if not (network := _up_to_the_last_layers(inside, sources)):
        return None
    after = [node for node in sources if node not in before and node not in network]
    prepared = [*graph.inputs, *_results(node for node in graph if node in before)]
    computed = _results(node for node in graph if node in network)
    read_after = _operands(after) | set(graph.outputs)
    return Cuts(
        canvas=_names(prepared, _operands(network)),
        results=_names(computed, read_after),
        passed_on=_names(prepared, read_after),
    )


def _sources(graph: ir.Graph) -> Sources:
    """Each node that depends on an input, in order, with those of them that it reads."""
    sources: Sources = {}
    for node in graph:
        read = _operands([node])
        makers = {maker for value in read if (maker := value.producer()) in sources and maker}
        if makers or not read.isdisjoint(graph.inputs):
            sources[node] = makers
    return sources


def _before_and_inside(graph: ir.Graph, sources: Sources) -> tuple[set[ir.Node], list[ir.Node]]:
    """A layer that a pass has moved behind the choice of boxes is in neither."""
    steps = {step_of(node.name) for node in graph.all_nodes() if _is_learned(node)}
    before, inside = set[ir.Node](), dict[ir.Node, None]()
    for node, makers in sources.items():
        is_a_layer = any(map(_is_learned, _with_its_bodies(node)))
        if makers <= before and (not is_a_layer or node.op_type in _PREPARING):
            before.add(node)
        elif step_of(node.name) in steps and all(m in before or m in inside for m in makers):
            inside[node] = None
    return before, list(inside)


def _up_to_the_last_layers(inside: list[ir.Node], sources: Sources) -> set[ir.Node]:
    network, wanted = set[ir.Node](), set[ir.Node]()
    for node in reversed(inside):
        if node in wanted or any(map(_is_learned_product, _with_its_bodies(node))):
            network.add(node)
            wanted |= sources[node]
    for node in inside:
        # A check for NaN boils a whole level of features down, and only the rest need come out.
        is_a_check = node.op_type in _SUMMARIES and sources[node] <= wanted
        if sources[node] <= network and (is_a_check or node.op_type in _CHANGES_OF_TYPE):
            network.add(node)
    return network


def _is_learned(node: ir.Node) -> bool:
    if node.op_type in _OF_INTEGERS:  # those of a quantised file have no role, nor has a resize
        return step_of(node.name) != "preprocess.resize"
    return role_of(node) is Role.LEARNED


def _is_learned_product(node: ir.Node) -> bool:
    return _is_learned(node) and node.op_type in PRODUCTS | _OF_INTEGERS


def _with_its_bodies(node: ir.Node) -> Iterator[ir.Node]:
    yield node
    for body in bodies_of(node):
        yield from body.all_nodes()


def _operands(nodes: Iterable[ir.Node]) -> set[ir.Value]:
    every = (inner for node in nodes for inner in _with_its_bodies(node))
    return {value for node in every for value in node.inputs if value is not None}


def _results(nodes: Iterable[ir.Node]) -> list[ir.Value]:
    return [value for node in nodes for value in node.outputs]


def _names(values: list[ir.Value], among: set[ir.Value]) -> tuple[str, ...]:
    return tuple(value.name or "" for value in values if value in among)
