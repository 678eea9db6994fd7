"""What leads to what in another tool's graph. The graph must be sorted."""

from collections.abc import Collection, Iterable

import onnx_ir as ir

_CONVOLUTIONS = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv")
_NOT_STATIC = ("If", "Loop", "Scan", "NonZero", "Compress", "Unique")
_READ_NO_PIXELS = ("Shape", "Size")


def is_convolution(node: ir.Node) -> bool:
    return node.op_type in _CONVOLUTIONS


def is_learned(node: ir.Node) -> bool:
    """A MatMul is left out, since some files decode their boxes with one."""
    return is_convolution(node) or node.op_type == "Gemm"


def is_nms(node: ir.Node) -> bool:
    return node.op_type == "NonMaxSuppression" or "NMS" in node.op_type


def is_static(node: ir.Node) -> bool:
    return node.op_type not in _NOT_STATIC


def with_its_bodies(node: ir.Node) -> list[ir.Node]:
    """It, and the nodes inside it if it is a branch or a loop."""
    bodies = (
        attribute.as_graph()
        for attribute in node.attributes.values()
        if isinstance(attribute.value, ir.Graph)
    )
    return [node, *(inner for body in bodies for inner in body.all_nodes())]


def read_by(node: ir.Node) -> list[ir.Value]:
    """A body reads tensors that are not among its node's inputs."""
    return [value for part in with_its_bodies(node) for value in part.inputs if value is not None]


def following(graph: ir.Graph, values: Iterable[ir.Value]) -> list[ir.Node]:
    """The nodes that need any of these values, however indirectly."""
    reached, nodes = set(values), []
    for node in graph:
        if not reached.isdisjoint(read_by(node)):
            reached.update(node.outputs)
            nodes.append(node)
    return nodes


def made_from(graph: ir.Graph, picture: str, but_by: Collection[str] = ()) -> set[ir.Value]:
    """The tensors that depend on its pixels, in another way than `but_by` those named."""
    live = {value for value in graph.inputs if value.name == picture}
    for node in graph:
        if node.op_type not in _READ_NO_PIXELS and not live.isdisjoint(read_by(node)):
            live.update(value for value in node.outputs if value.name not in but_by)
    return live


def has_layers_after(graph: ir.Graph, node: ir.Node) -> bool:
    return any(map(is_learned, following(graph, node.outputs)))


def has_layers_before(graph: ir.Graph, node: ir.Node) -> bool:
    layers = [value for layer in graph if is_learned(layer) for value in layer.outputs]
    return node in following(graph, layers)
