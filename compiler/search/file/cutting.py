"""Where a network can be cut, so that an NMS inside it falls away."""

from collections.abc import Iterator

import onnx_ir as ir

from detc.compiler.frontends.described import flow

_CUTS_OF_A_SIZE = 2
# They may rank or drop rows for an NMS, which `postprocess` does again.
_PREPARE_AN_NMS = ("TopK", "ArgMax", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def cuts(graph: ir.Graph, picture: str) -> list[list[str]]:
    """Sets of tensors from which all its outputs follow. Without an NMS, those are the outputs."""
    live = flow.made_from(graph, picture)
    dropped = _behind_a_choice(graph, live)
    outputs = [value for value in graph.outputs if value.producer() not in dropped]
    if not dropped or any(map(flow.is_learned, dropped)):
        return [_names(list(graph.outputs))]
    frontier = {value for node in dropped for value in flow.read_by(node) if value in live}
    frontier = {value for value in frontier if value.producer() not in dropped}
    outputs = [value for value in outputs if value in live and value not in frontier]
    found = list(_walking_back(graph, frontier, live))
    # The fewer tensors, the less of the NMS's own preparation is left in them.
    sizes = sorted(set(map(len, found)))[:2]
    chosen = [
        cut for size in sizes for cut in [c for c in found if len(c) == size][:_CUTS_OF_A_SIZE]
    ]
    named = [_names(list(dict.fromkeys([*cut, *outputs]))) for cut in chosen]
    return named or [_names(list(graph.outputs))]


def _behind_a_choice(graph: ir.Graph, live: set[ir.Value]) -> set[ir.Node]:
    """The nodes whose shapes depend on the pixels, those that prepare them, and all that follow."""
    choices = [node for node in graph if flow.is_nms(node) or not flow.is_static(node)]
    if any(map(flow.is_nms, graph.all_nodes())):
        ranking = (n for n in graph if n.op_type in _PREPARE_AN_NMS and n.inputs[0] in live)
        choices += [node for node in ranking if not flow.has_layers_after(graph, node)]
    return {*choices, *flow.following(graph, (v for node in choices for v in node.outputs))}


def _walking_back(
    graph: ir.Graph, frontier: set[ir.Value], live: set[ir.Value]
) -> Iterator[list[ir.Value]]:
    """Exchanges the latest tensor for those that it is made of, up to the last learned layer."""
    order = {value: place for place, node in enumerate(graph) for value in node.outputs}
    while frontier and frontier <= order.keys():
        cut = sorted(frontier, key=lambda value: (order[value], value.index()))
        yield cut
        node = cut[-1].producer()
        if node is None or flow.is_learned(node):
            return
        frontier = (frontier - set(node.outputs)) | (live & set(flow.read_by(node)))


def _names(values: list[ir.Value]) -> list[str]:
    return [value.name or "" for value in values]
