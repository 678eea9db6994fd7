"""Puts learned layers into int8 with ONNX Runtime's quantiser, as Q/DQ pairs."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.graph.marks import NetworkKind
from detc.compiler.passes.int8.choice import ACTIVATIONS, GLUE, PRODUCTS, choose
from detc.compiler.passes.int8.ranges import Seen, drop_hidden_lows, equalize, keep_peaks
from detc.compiler.passes.int8.rounding import round_weights
from detc.compiler.passes.observed import Observed
from detc.runtime.system.libraries import require


@dataclass(frozen=True)
class Scheme:
    """Where a runtime wants the pairs, beside those on each product's input and weights."""

    is_symmetric: bool
    glue: Collection[str]
    """The other ops that read and write 8 bits."""
    rounds_results: bool
    """Whether a convolution gives 8 bits, and so has a whole-numbered bias."""
    weight_bits: int = 8
    """8 overflow the 16-bit sums of a CPU that has AVX2 but no VNNI."""


FOR_TENSORRT = Scheme(is_symmetric=True, glue=(), rounds_results=False)
"""It has no zero points, and chooses for itself where a product's result is quantised."""
FOR_ONNXRUNTIME = Scheme(is_symmetric=False, glue=GLUE, rounds_results=True, weight_bits=7)
FOR_OPENVINO = Scheme(
    is_symmetric=False, glue=GLUE - ACTIVATIONS, rounds_results=False, weight_bits=7
)
"""It computes an activation inside its convolution, unless a pair stands between the two."""
FOR_AN_NPU = Scheme(is_symmetric=False, glue=GLUE, rounds_results=True)


def quantize(
    graph: ir.Graph,
    observed: list[Observed],
    scheme: Scheme,
    kind: NetworkKind,
    *,
    early_too: bool = False,
) -> ir.Graph:
    """A new graph. `observed` goes by place among the chosen tensors: names vary with the batch."""
    model: ir.Model = ir.from_proto(ir.to_proto(ir.Model(graph, ir_version=10)))
    chosen = choose(model.graph, kind=kind, early_too=early_too)
    if not chosen.products:
        return graph
    seen = equalize(drop_hidden_lows(dict(zip(chosen.tensors, observed, strict=True))))
    if kind is not NetworkKind.BACKBONE:
        seen = keep_peaks(seen, model.graph)
    round_weights(chosen.products, seen, levels=127 if scheme.weight_bits == 8 else 64)
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    glue = [node for node in chosen.glue if node.op_type in scheme.glue]
    return _insert_pairs(model, chosen.products + glue, seen, scheme)


def _insert_pairs(model: ir.Model, nodes: list[ir.Node], seen: Seen, scheme: Scheme) -> ir.Graph:
    tools = require("onnxruntime.quantization")
    calibration = require("onnxruntime.quantization.calibrate")
    ranges = {v.name: tuple(np.array(found.range, np.float32)) for v, found in seen.items()}
    quantizer = tools.QDQQuantizer(
        onnx.shape_inference.infer_shapes(ir.to_proto(model)),
        per_channel=True,
        reduce_range=scheme.weight_bits < 8,
        weight_qType=tools.QuantType.QInt8,
        activation_qType=tools.QuantType.QInt8 if scheme.is_symmetric else tools.QuantType.QUInt8,
        tensors_range=calibration.TensorsData(calibration.CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[node.name for node in nodes],
        nodes_to_exclude=[],
        op_types_to_quantize=sorted(PRODUCTS | GLUE),
        extra_options={
            "WeightSymmetric": True,
            "ActivationSymmetric": scheme.is_symmetric,
            "QuantizeBias": scheme.rounds_results,
            "OpTypesToExcludeOutputQuantization": sorted(
                {"MatMul"} if scheme.rounds_results else PRODUCTS
            ),
        },
    )
    result: ir.Graph = ir.from_proto(quantizer.quantize_model()).graph
    result.sort()
    return result
