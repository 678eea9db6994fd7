"""How many multiplications a network's products take."""

import math

import onnx
import onnx_ir as ir

from detc.compiler.graph.nodes import PRODUCTS, made_by, shape_of


def share_in_int8(network: onnx.ModelProto) -> float:
    products = [node for node in ir.from_proto(network).graph if node.op_type in PRODUCTS]
    in_int8 = filter(_reads_8_bits, products)
    return sum(map(_multiplications, in_int8)) / max(sum(map(_multiplications, products)), 1)


def _reads_8_bits(node: ir.Node) -> bool:
    return all(made_by(value, "DequantizeLinear") for value in node.inputs[:2])


def _multiplications(node: ir.Node) -> int:
    data, weight, result = (shape_of(value) for value in (*node.inputs[:2], node.outputs[0]))
    match node.op_type:
        case "Conv":
            return math.prod(result) * math.prod(weight[1:])
        case "ConvTranspose":
            return math.prod(data) * math.prod(weight[1:])
        case "Gemm":
            return result[0] * math.prod(weight)
    return math.prod(result) * data[-1]
