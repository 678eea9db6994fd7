"""Puts learned layers into int8 with ONNX Runtime's quantiser, as Q/DQ pairs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common

from detc.compiler.planning.plan import Observed
from detc.runtime.libraries import require

_PRODUCTS = {"Conv", "Gemm"}
_WEIGHTED = {*_PRODUCTS, "ConvTranspose", "MatMul"}
# ONNX Runtime has int8 kernels for these too, which spares a trip to float between two products.
_GLUE = {"Add", "Clip", "MaxPool", "Relu", "Resize"}
# TensorRT wants a float bias, and chooses for itself where a product's result is quantised.
_SYMMETRIC = {
    "ActivationSymmetric": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": sorted(_PRODUCTS),
}
# Measured: rounding in a ResNet's first two stages costs far more AP than in all the rest.
_EARLY_STRIDE = 8
_NARROWEST = 16


def quantize(
    graph: ir.Graph, observed: dict[str, Observed], *, symmetric: bool, is_head: bool
) -> ir.Graph:
    model: ir.Model = ir.from_proto(ir.to_proto(ir.Model(graph, ir_version=10)))
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    spared = _last_layers(model.graph) if is_head else _early_layers(model.graph)
    products = [node for node in model.graph if _is_wide_product(node) and node not in spared]
    if not products:
        return graph
    # 8-bit weights overflow the 16-bit sums of a CPU that has AVX2 but no VNNI, so they get 7.
    for node in products:
        _correct_bias(node, observed, levels=127 if symmetric else 64)
    tools = require("onnxruntime.quantization")
    calibration = require("onnxruntime.quantization.calibrate")
    ranges = {name: tuple(np.array([o.low, o.high], np.float32)) for name, o in observed.items()}
    chosen = products if symmetric else [*products, *_glue(model.graph, set(products))]
    quantizer = tools.QDQQuantizer(
        onnx.shape_inference.infer_shapes(ir.to_proto(model)),
        per_channel=True,
        reduce_range=not symmetric,
        weight_qType=tools.QuantType.QInt8,
        activation_qType=tools.QuantType.QInt8 if symmetric else tools.QuantType.QUInt8,
        tensors_range=calibration.TensorsData(calibration.CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[node.name for node in chosen],
        nodes_to_exclude=[],
        op_types_to_quantize=sorted(_PRODUCTS | _GLUE),
        extra_options={"WeightSymmetric": True} | (_SYMMETRIC if symmetric else {}),
    )
    result: ir.Graph = ir.from_proto(quantizer.quantize_model()).graph
    result.sort()
    return result


def _is_wide_product(node: ir.Node) -> bool:
    """Not a depthwise convolution, which int8 hurts and hardly speeds up."""
    weight = _constant(node, 1) if node.op_type in _PRODUCTS else None
    return weight is not None and weight.shape[1] >= _NARROWEST


def _last_layers(graph: ir.Graph) -> set[ir.Node]:
    """They give the scores and offsets themselves."""
    last: set[ir.Node] = set()
    for node in reversed(graph):
        if all(user in last and user.op_type not in _WEIGHTED for user in node.successors()):
            last.add(node)
    return last


def _early_layers(graph: ir.Graph) -> set[ir.Node]:
    """Those that come before the picture has shrunk past the early stride."""
    assert graph.inputs[0].shape is not None
    smallest = graph.inputs[0].shape.numpy()[2] // _EARLY_STRIDE
    early: set[ir.Node] = set()
    for node in graph:
        shape = node.outputs[0].shape
        shrunk = node.op_type == "Conv" and shape is not None and shape.numpy()[2] < smallest
        if not shrunk and early.issuperset(node.predecessors()):
            early.add(node)
    return early


def _glue(graph: ir.Graph, chosen: set[ir.Node]) -> Iterator[ir.Node]:
    for node in graph:
        data = node.inputs[: 2 if node.op_type == "Add" else 1]
        if node.op_type in _GLUE and all(v is not None and v.producer() in chosen for v in data):
            chosen.add(node)
            yield node


def _correct_bias(node: ir.Node, observed: dict[str, Observed], *, levels: int) -> None:
    """Rounding the weights shifts each output by an amount that the input's mean foretells."""
    data, weight, graph = node.inputs[0], _constant(node, 1), node.graph
    assert data is not None and weight is not None and graph is not None
    means = observed[data.name].means if data.name in observed else ()
    by_output = node.op_type == "Conv" or node.attributes.get_int("transB") == 1
    bias = _constant(node, 2) if len(node.inputs) > 2 and node.inputs[2] else np.zeros(len(weight))
    if not by_output or len(means) != weight.shape[1] or bias is None:
        return
    rows = weight.reshape(*weight.shape[:2], -1)
    step = np.maximum(abs(rows).max(axis=(1, 2), keepdims=True), 1e-30) / levels
    shift = (np.rint(rows / step) * step - rows).sum(axis=2) @ means
    name = f"{node.name}/corrected_bias"
    corrected = ir.val(name, const_value=ir.tensor((bias - shift).astype(np.float32), name=name))
    graph.register_initializer(corrected)
    node.resize_inputs(3)
    node.replace_input_with(2, corrected)


def _constant(node: ir.Node, index: int) -> NDArray[Any] | None:
    value = node.inputs[index]
    return None if value is None or value.const_value is None else value.const_value.numpy()
