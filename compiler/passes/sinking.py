"""Moves what only a Loop of at most one trip reads into that Loop, which most pictures skip."""

from collections.abc import Iterator
from itertools import takewhile

import onnx_ir as ir

from detc.compiler.graph.nodes import array_of, bodies_of, order_of
from detc.compiler.passes.conditions import INLINED
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter


def runs_at_most_once(node: ir.Node) -> bool:
    trips = array_of(node.inputs[0]) if node.op_type == "Loop" else None
    return trips is not None and bool(trips == 1)


def _serves_only(node: ir.Node, inside: set[ir.Node]) -> bool:
    leaves = any(value.is_graph_output() for value in node.outputs)
    return not leaves and inside.issuperset(node.successors())


def _sink(rewriter: Rewriter, goal: Goal) -> None:
    graph = rewriter.model.graph
    for loop in list(filter(runs_at_most_once, graph)):
        (body,) = bodies_of(loop)
        inside = set(body.all_nodes())
        for node in reversed(graph):
            if _serves_only(node, inside):
                graph.remove(node)
                body.insert_before(body[0], node)
                inside.add(node)


def _has_work_outside(node: ir.Node) -> bool:
    if not runs_at_most_once(node):
        return False
    inside = set(bodies_of(node)[0].all_nodes())
    outside = {source for user in inside for source in user.predecessors()} - inside
    return any(_serves_only(source, inside) for source in outside)


SINK = Definition(
    _sink,
    requires=(INLINED,),
    ensures=(no_node("nothing is computed for a Loop that may not run", _has_work_outside),),
)


def _hand_over_by_pixel(rewriter: Rewriter, goal: Goal) -> None:
    """OpenVINO keeps maps by pixel, and would reorder each one that a Loop reads, run or not."""
    for loop in list(rewriter.model.graph):
        for transpose in _transposes_of_its_maps(loop):
            _read_through(transpose, bodies_of(loop)[0])


def _transposes_of_its_maps(loop: ir.Node) -> Iterator[ir.Node]:
    """The nodes before it that already give by pixel a map that it reads."""
    if loop.graph is None or not runs_at_most_once(loop):
        return
    (body,) = bodies_of(loop)
    for node in takewhile(lambda node: node is not loop, loop.graph):
        is_by_pixel = node.op_type == "Transpose" and order_of(node) == [0, 2, 3, 1]
        if is_by_pixel and any(node.inputs[0] in reader.inputs for reader in body):
            yield node


def _read_through(transpose: ir.Node, body: ir.Graph) -> None:
    (planes,), (by_pixel,) = transpose.inputs, transpose.outputs
    assert planes is not None
    uses = [use for use in planes.uses() if use.node.graph is body]
    back = ir.node("Transpose", [by_pixel], {"perm": [0, 3, 1, 2]}, name=f"{transpose.name}_back")
    (result,) = back.outputs
    result.name, result.type, result.shape = f"{by_pixel.name}_back", planes.type, planes.shape
    body.insert_before(body[0], back)
    for user, place in uses:
        user.replace_input_with(place, result)


def _reads_planes(node: ir.Node) -> bool:
    return next(_transposes_of_its_maps(node), None) is not None


BY_PIXEL = Definition(
    _hand_over_by_pixel,
    requires=(INLINED,),
    ensures=(no_node("a Loop reads a map by pixel where that form exists", _reads_planes),),
)
