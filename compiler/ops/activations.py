"""Activations that came into ONNX after the opset that detc writes."""

import math

from detc.compiler.graph import Ops, Value


def gelu(op: Ops, x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return 0.5 * x * (1 + op.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    # Rockchip's compiler recognises it only in this order.
    return x * 0.5 * (op.Erf(x / math.sqrt(2)) + 1)
