"""Small questions about nodes, and changes to their constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from detc.runtime.runners.ort import CpuRunner

Array = NDArray[Any]

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Min", "Max", "Exp", "Sqrt", "Pow", "Neg", "Clip", "Identity"),
    *("Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Mish"),
}
_MOST_BINS = 65


def array_of(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def shape_of(value: ir.Value | None) -> tuple[int, ...]:
    assert value is not None and value.shape is not None
    return value.shape.numpy()


def attributes_of(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def bodies_of(node: ir.Node) -> list[ir.Graph]:
    attributes = node.attributes.values()
    return [found.as_graph() for found in attributes if found.type == ir.AttributeType.GRAPH]


def made_by(value: ir.Value | None, op_type: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type == op_type else None


def sole_user(value: ir.Value, op_type: str | None = None) -> ir.Node | None:
    """The node that alone reads the value, once, if it is of that type."""
    if len(value.uses()) != 1 or value.is_graph_output():
        return None
    (user,) = value.consumers()
    return user if op_type in (None, user.op_type) else None


def order_of(transpose: ir.Node) -> list[int]:
    backwards = range(len(shape_of(transpose.outputs[0])))[::-1]
    return list(transpose.attributes.get_ints("perm", backwards))


def axis_of(node: ir.Node) -> int:
    """Of a Concat, Split, Gather or Softmax, counted from the front."""
    axis = node.attributes.get_int("axis", -1 if node.op_type == "Softmax" else 0)
    return axis % len(shape_of(node.inputs[0]))


def is_plain_convolution(conv: ir.Node, *, side: int) -> bool:
    """Whether it is dense, has a square kernel with that side, and keeps the size."""
    given = attributes_of(conv)
    steps = {*given.get("strides", [1]), *given.get("dilations", [1]), given.get("group", 1)}
    padding = (given.get("auto_pad", "NOTSET"), set(given.get("pads", [0])))
    square = shape_of(conv.inputs[1])[2:] == (side, side)
    return steps == {1} and square and padding == ("NOTSET", {side // 2})


def is_learned_product(node: ir.Node) -> bool:
    """Not one with a handful of weights, such as the mean over a distance's bins."""
    if node.op_type not in PRODUCTS:
        return False
    weight = array_of(node.inputs[1])
    return weight is None or weight.size > _MOST_BINS or weight.size not in weight.shape


def reads_only_constants(node: ir.Node) -> bool:
    given = [value for value in node.inputs if value is not None]
    return bool(given) and all(value.const_value is not None for value in given)


def evaluate(node: ir.Node, opset: int) -> list[Array]:
    """The results of a node that reads only constants."""
    if node.op_type == "Resize":  # ONNX's own takes minutes over a table of positions
        return run_nodes([node], {}, node.outputs, opset)
    feeds = {value.name or "": array_of(value) for value in node.inputs if value is not None}
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(ir.to_proto(node), opsets={"": opset}).run(None, feeds)
    return list(map(np.asarray, results))


def run_nodes(
    nodes: list[ir.Node], given: dict[ir.Value, Array], wanted: Sequence[ir.Value], opset: int
) -> list[Array]:
    """On ONNX Runtime. They read only constants, the given values and each other's results."""
    read = {value: array_of(value) for node in nodes for value in node.inputs if value is not None}
    constants = [
        onnx.numpy_helper.from_array(array, value.name)
        for value, array in (read | given).items()
        if array is not None
    ]
    results = [onnx.ValueInfoProto(name=value.name) for value in wanted]
    graph = onnx.helper.make_graph(list(map(ir.to_proto, nodes)), "part", [], results, constants)
    opsets = [onnx.helper.make_opsetid("", opset)]
    model = onnx.helper.make_model_gen_version(graph, opset_imports=opsets)
    return list(CpuRunner(model.SerializeToString()).run({}).values())


def weight_and_bias(node: ir.Node) -> tuple[Array, Array] | None:
    """Of a convolution or a linear layer, if both are constant. Axis 0 is the outputs."""
    by_output = node.op_type == "Conv" or (
        node.op_type == "Gemm" and node.attributes.get_int("transB") == 1
    )
    if not by_output or (weight := array_of(node.inputs[1])) is None:
        return None
    has_bias = len(node.inputs) > 2 and node.inputs[2] is not None
    bias = array_of(node.inputs[2]) if has_bias else np.zeros(len(weight), weight.dtype)
    return None if bias is None else (weight, bias)


def replace_weights(nodes: list[ir.Node], weight: Array, biases: list[Array]) -> None:
    """Gives the nodes, which are in the graph's order, one new weight to share and a bias each."""
    shared = _constant_before(nodes[0], "weight", weight)
    for node, bias in zip(nodes, biases, strict=True):
        node.resize_inputs(3)
        _swap_input(node, 1, shared)
        _swap_input(node, 2, _constant_before(node, "bias", bias))


def _constant_before(node: ir.Node, what: str, array: Array) -> ir.Value:
    """A Constant node, since a function's body can hold no initializer."""
    tensor = ir.tensor(array.astype(np.float32))
    value = ir.val(f"{node.name}/{what}", tensor.dtype, array.shape, const_value=tensor)
    node.prepend(ir.node("Constant", [], {"value": tensor}, outputs=[value], name=value.name))
    return value


def _swap_input(node: ir.Node, index: int, value: ir.Value) -> None:
    """The old constant goes with its last reader, which frees its memory and its name."""
    old = node.inputs[index]
    node.replace_input_with(index, value)
    if old is not None and not old.uses() and (constant := old.producer()) and constant.graph:
        constant.graph.remove(constant, safe=True)


def copy_initializer(value: ir.Value, name: str, into: ir.Graph) -> ir.Value:
    assert value.const_value is not None
    tensor = ir.tensor(value.const_value.numpy(), name=name)
    into.register_initializer(copy := ir.val(name, value.dtype, value.shape, const_value=tensor))
    return copy
