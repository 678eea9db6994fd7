"""Which of the learned layers go into int8."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from detc.compiler.graph.marks import MarkedNetwork, NetworkKind, is_spared
from detc.compiler.graph.nodes import array_of, is_learned_product, shape_of
from detc.compiler.passes.definition import Goal

PRODUCTS = {"Conv", "Gemm", "MatMul"}
ACTIVATIONS = {"Clip", "Mul", "Relu", "Sigmoid"}
# ONNX Runtime has int8 kernels for these too, which spares a trip to float between two products.
GLUE = ACTIVATIONS | {"Add", "Concat", "MaxPool", "Resize", "Split"}
_CLAMPS = ("Relu", "Clip")
"""They cost nothing, since they become the range of their input."""
_EARLY_STRIDE = 4
_NARROWEST = 16
_NARROWEST_TOKEN, _MANY_TOKENS = 96, 512


@dataclass(frozen=True)
class Choice:
    products: list[ir.Node]
    glue: list[ir.Node]

    @property
    def inputs(self) -> list[ir.Value]:
        return [value for node in self.products for value in data_of(node)]

    @property
    def tensors(self) -> list[ir.Value]:
        """All that the chosen nodes read and write, weights aside."""
        nodes = (*self.products, *self.glue)
        return list(dict.fromkeys(v for node in nodes for v in (*data_of(node), *_results(node))))


def chosen_in(network: MarkedNetwork, goal: Goal) -> Choice:
    return choose(network.function.graph, kind=network.kind, early_too=goal.quantizes_early_layers)


def choose(graph: ir.Graph, *, kind: NetworkKind, early_too: bool = False) -> Choice:
    last = set() if kind is NetworkKind.BACKBONE else _last_layers(graph)
    last |= _cheap_before_the_last(graph) if kind is NetworkKind.WHOLE else set()
    early = set() if kind is NetworkKind.HEAD else _early_layers(graph)

    def is_chosen(node: ir.Node) -> bool:
        if node in last or is_spared(node):
            return False
        if node in early:
            return early_too and (_is_wide_product(node) or _is_ungrouped_convolution(node))
        return _is_wide_product(node)

    products = list(filter(is_chosen, graph))
    glue = list(_glue(graph, set(Choice(products, []).tensors)))
    # What leaves a backbone goes on to the products of a head.
    return Choice(products, glue if kind is NetworkKind.BACKBONE else _between(products, glue))


def data_of(node: ir.Node) -> list[ir.Value]:
    count = len(node.inputs) if node.op_type in ("Add", "Concat", "Mul") else 1
    return [value for value in node.inputs[:count] if value is not None]


def _results(node: ir.Node) -> Sequence[ir.Value]:
    """A transformer's sums and norms stay in float, so its products give floats."""
    return [] if node.op_type == "MatMul" else node.outputs


def _is_wide_product(node: ir.Node) -> bool:
    """Not a depthwise convolution, which int8 hurts and hardly speeds up."""
    weight = array_of(node.inputs[1]) if node.op_type in PRODUCTS else None
    return (
        weight is not None
        and weight.shape[1:2] >= (_NARROWEST,)
        and (node.op_type != "MatMul" or _is_a_long_feed_forward(node, weight.shape))
    )


def _is_ungrouped_convolution(node: ir.Node) -> bool:
    is_learned = node.op_type == "Conv" and array_of(node.inputs[1]) is not None
    return is_learned and node.attributes.get_int("group", 1) == 1


def _is_a_long_feed_forward(node: ir.Node, sides: tuple[int, ...]) -> bool:
    """An encoder's does most of a transformer's work, and bears rounding well.

    Rounding attention's projections and the decoder too cost DETR 9.6 points of AP.
    """
    tokens = shape_of(node.inputs[0])[-2:-1]
    widens = len(sides) == 2 and max(sides) >= 4 * min(sides) >= 4 * _NARROWEST_TOKEN
    return widens and tokens >= (_MANY_TOKENS,)


def _last_layers(graph: ir.Graph) -> set[ir.Node]:
    """They give the scores and offsets themselves."""
    return {node for node, count in layers_after(graph).items() if not count}


def _cheap_before_the_last(graph: ir.Graph) -> set[ir.Node]:
    """A 1x1 convolution there does little work, and nothing later averages its rounding out."""
    nodes = (node for node, count in layers_after(graph).items() if count == 1)
    weights = {node: array_of(node.inputs[1]) for node in nodes if node.op_type == "Conv"}
    return {node for node, taps in weights.items() if taps is not None and taps.shape[2:] == (1, 1)}


def layers_after(graph: ir.Graph) -> dict[ir.Node, int]:
    """For each node, the most learned products on any way from it to an output."""
    counts: dict[ir.Node, int] = {}
    for node in reversed(graph):
        each = (counts[user] + is_learned_product(user) for user in node.successors())
        counts[node] = max(each, default=0)
    return counts


def _early_layers(graph: ir.Graph) -> set[ir.Node]:
    """All that leads to the first convolution past the early stride.

    Every later layer magnifies their rounding: in a ResNet it costs more AP than all the rest.
    """
    smallest = _height(graph.inputs[0]) // _EARLY_STRIDE
    shrunk = (n for n in graph if n.op_type == "Conv" and _height(n.outputs[0]) < smallest)
    if (first := next(shrunk, None)) is None:
        return set(graph)
    early = set(first.predecessors())
    for node in reversed(graph):
        if node in early:
            early.update(node.predecessors())
    return early


def _height(planes: ir.Value) -> int:
    return shape_of(planes)[2]


def _glue(graph: ir.Graph, rounded: set[ir.Value]) -> Iterator[ir.Node]:
    for node in graph:
        if node.op_type in GLUE and rounded.issuperset(data_of(node)) and not _would_be_lost(node):
            rounded.update(node.outputs)
            yield node


def _between(products: list[ir.Node], glue: list[ir.Node]) -> list[ir.Node]:
    """Glue that leads only to float layers would round once more, and spare no trip to float."""
    useful = set(products)
    for node in reversed(glue):
        if node.op_type in _CLAMPS or useful.intersection(node.successors()):
            useful.add(node)
    return [node for node in glue if node in useful]


def _would_be_lost(node: ir.Node) -> bool:
    """The quantiser turns a clamp into its input's range, which always holds 0."""
    if node.op_type not in _CLAMPS:
        return False
    low, high = map(array_of, (*node.inputs, None, None)[1:3])
    misses_zero = (low is not None and low > 0) or (high is not None and high < 0)
    # It also overlooks that the input may be an output, as RetinaNet's P6 is.
    return bool(misses_zero) or data_of(node)[0].is_graph_output()
