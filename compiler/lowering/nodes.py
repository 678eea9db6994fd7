"""Small questions about exported nodes, and changes to their constants."""

import itertools
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

Array = NDArray[Any]


def array_of(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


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
    """Gives the nodes one new weight to share, and a bias each."""
    shared = _initializer(nodes[0], weight)
    for node, bias in zip(nodes, biases, strict=True):
        node.resize_inputs(3)
        node.replace_input_with(1, shared)
        node.replace_input_with(2, _initializer(node, bias))


def _initializer(node: ir.Node, array: Array) -> ir.Value:
    assert node.graph is not None
    names = (f"{node.name}/constant_{number}" for number in itertools.count())
    name = next(name for name in names if name not in node.graph.initializers)
    value = ir.val(name, const_value=ir.tensor(array.astype(np.float32), name=name))
    node.graph.register_initializer(value)
    return value


def sole_user(value: ir.Value, op_type: str | None = None) -> ir.Node | None:
    """The node that alone reads the value, once, if it is of that type."""
    if len(value.uses()) != 1 or value.is_graph_output():
        return None
    (user,) = value.consumers()
    return user if op_type in (None, user.op_type) else None


def attributes_of(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}
