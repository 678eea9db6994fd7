"""Folds the per-channel arithmetic after a convolution into its weights.

That is BatchNorm, and also FrozenBatchNorm, which exports as a Mul and an Add that onnxscript's
own rules leave alone. Folding before any cast to fp16 keeps the statistics in full precision.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

Array = NDArray[Any]


def fold_into_convolutions(graph: ir.Graph) -> None:
    for conv in [node for node in graph if node.op_type == "Conv"]:
        while _fold_next(graph, conv):
            pass


def _fold_next(graph: ir.Graph, conv: ir.Node) -> bool:
    result = conv.outputs[0]
    weight = _array(conv.inputs[1])
    if weight is None or len(result.uses()) != 1 or result.is_graph_output():
        return False
    has_bias = len(conv.inputs) > 2 and conv.inputs[2] is not None
    bias = _array(conv.inputs[2]) if has_bias else np.zeros(len(weight))
    (follower,) = result.consumers()
    affine = _affine(follower, result, weight)
    if affine is None or bias is None:
        return False
    scale, shift = affine
    conv.resize_inputs(3)
    scaled = weight * scale.reshape(-1, *[1] * (weight.ndim - 1))
    for index, array in enumerate([scaled, bias * scale + shift], 1):
        name = f"{follower.outputs[0].name}/folded_{index}"
        value = ir.val(name, const_value=ir.tensor(array.astype(np.float32), name=name))
        graph.register_initializer(value)
        conv.replace_input_with(index, value)
    follower.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
    graph.remove(follower, safe=True)
    return True


def _affine(node: ir.Node, data: ir.Value, weight: Array) -> tuple[Array, Array] | None:
    """The scale and shift that a node applies to each channel, if that is all it does."""
    others = [_array(value) for value in node.inputs if value is not data]
    constants = [array for array in others if array is not None]
    if len(constants) != len(others):
        return None
    if node.op_type == "BatchNormalization" and not node.attributes.get_int("training_mode"):
        gain, shift, mean, variance = constants
        scale = gain / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return scale, shift - mean * scale
    per_channel = (len(weight), *[1] * (weight.ndim - 2))
    if node.op_type in ("Mul", "Add") and constants[0].shape in (per_channel, (1, *per_channel)):
        flat = constants[0].reshape(-1)
        return (flat, np.zeros_like(flat)) if node.op_type == "Mul" else (np.ones_like(flat), flat)
    return None


def _array(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy().astype(np.float64)
