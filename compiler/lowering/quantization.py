"""Puts learned layers into int8 with ONNX Runtime's quantiser, as Q/DQ pairs."""

from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.planning.plan import Ranges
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
_UNSIGNED = {"ForceQuantizeNoInputCheck": True}


def quantize(graph: ir.Graph, ranges: Ranges, *, symmetric: bool, is_head: bool) -> ir.Graph:
    chosen = set(_products(graph, is_head))
    if not chosen:
        return graph
    if not symmetric:
        chosen |= set(_glue(graph, chosen))
    tools = require("onnxruntime.quantization")
    calibration = require("onnxruntime.quantization.calibrate")
    extremes = {name: tuple(np.array(pair, np.float32)) for name, pair in ranges.items()}
    quantizer = tools.QDQQuantizer(
        _as_proto(graph),
        per_channel=True,
        # 8-bit weights overflow the 16-bit sums of a CPU that has AVX2 but no VNNI.
        reduce_range=not symmetric,
        weight_qType=tools.QuantType.QInt8,
        activation_qType=tools.QuantType.QInt8 if symmetric else tools.QuantType.QUInt8,
        tensors_range=calibration.TensorsData(calibration.CalibrationMethod.MinMax, extremes),
        nodes_to_quantize=[node.name for node in chosen],
        nodes_to_exclude=[],
        op_types_to_quantize=sorted(_PRODUCTS | _GLUE),
        extra_options={"WeightSymmetric": True} | (_SYMMETRIC if symmetric else _UNSIGNED),
    )
    model: ir.Model = ir.from_proto(quantizer.quantize_model())
    model.graph.sort()
    return model.graph


def _products(graph: ir.Graph, is_head: bool) -> Iterator[ir.Node]:
    """Not those that int8 hurts most: the first, a head's last, and depthwise ones."""
    feeds_a_product: set[ir.Node] = set()
    for node in reversed(graph):
        users = node.successors()
        if feeds_a_product.intersection(users) or any(user.op_type in _WEIGHTED for user in users):
            feeds_a_product.add(node)
        weight = node.inputs[1] if node.op_type in _PRODUCTS else None
        tensor = None if weight is None else ir.convenience.get_const_tensor(weight)
        narrow = tensor is None or tensor.shape.numpy()[1] < 16
        if not narrow and (node in feeds_a_product or not is_head):
            yield node


def _glue(graph: ir.Graph, products: set[ir.Node]) -> Iterator[ir.Node]:
    chosen = set(products)
    for node in graph:
        sources = [
            v.producer() for v in node.inputs[: 1 + (node.op_type == "Add")] if v is not None
        ]
        after = all(source in chosen for source in sources)
        before = node.op_type == "MaxPool" and any(user in products for user in node.successors())
        if node.op_type in _GLUE and (after or before):
            chosen.add(node)
            yield node


def _as_proto(graph: ir.Graph) -> onnx.ModelProto:
    """The quantiser wants every weight as an initializer, and every tensor's type."""
    model = ir.from_proto(ir.to_proto(ir.Model(graph, ir_version=10)))
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    return onnx.shape_inference.infer_shapes(ir.to_proto(model))
