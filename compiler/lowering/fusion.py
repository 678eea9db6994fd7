"""Folds the per-channel arithmetic after a convolution into its weights.

That is BatchNorm, and also FrozenBatchNorm, which exports as a Mul and an Add that onnxscript's
own rules leave alone. Folding before any cast to fp16 keeps the statistics in full precision.
"""

import numpy as np
import onnx_ir as ir

from detc.compiler.lowering.nodes import (
    Array,
    array_of,
    replace_weights,
    sole_user,
    weight_and_bias,
)


def fold_into_convolutions(graph: ir.Graph) -> None:
    for conv in [node for node in graph if node.op_type == "Conv"]:
        while _fold_next(graph, conv):
            pass


def _fold_next(graph: ir.Graph, conv: ir.Node) -> bool:
    result = conv.outputs[0]
    parameters, follower = weight_and_bias(conv), sole_user(result)
    if parameters is None or follower is None:
        return False
    weight, bias = parameters
    if (affine := _affine(follower, result, weight)) is None:
        return False
    scale, shift = affine
    scaled = weight * scale.reshape(-1, *[1] * (weight.ndim - 1))
    replace_weights([conv], scaled, [bias * scale + shift])
    follower.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
    graph.remove(follower, safe=True)
    return True


def _affine(node: ir.Node, data: ir.Value, weight: Array) -> tuple[Array, Array] | None:
    """The scale and shift that a node applies to each channel, if that is all it does."""
    others = [array_of(value) for value in node.inputs if value is not data]
    constants = [array.astype(np.float64) for array in others if array is not None]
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
