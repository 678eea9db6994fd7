"""Makes a CPU round as a GPU does. Left alone it computes fp16 layers in fp32 from end to end."""

import numpy as np
import onnx
import onnx_ir as ir

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


def with_explicit_rounding(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The same model in fp32, with every result that was fp16 rounded to it, overflow included."""
    model = ir.from_proto(proto)
    for value in model.graph.initializers.values():
        if value.const_value is not None and value.dtype == _HALF:
            value.const_value = ir.tensor(
                value.const_value.numpy().astype(np.float32), name=value.name
            )
            value.type = ir.TensorType(_FLOAT)
    for node in list(model.graph):
        for value in [value for value in node.outputs if value.dtype == _HALF]:
            _round(node, value)
    result: onnx.ModelProto = ir.to_proto(model)
    return result


def _round(node: ir.Node, value: ir.Value) -> None:
    """The rounded value takes over the name, by which a tap finds it."""
    name, value.name, value.type = value.name or "", f"{value.name}/exact", ir.TensorType(_FLOAT)
    if node.op_type == "Cast":
        node.attributes["to"] = ir.AttrInt64("to", int(_FLOAT))
    half, rounded = ir.val(f"{name}/half", _HALF, value.shape), ir.val(name, _FLOAT, value.shape)
    value.replace_all_uses_with(rounded)
    down = ir.node("Cast", [value], {"to": int(_HALF)}, outputs=[half], name=half.name)
    node.append(
        [down, ir.node("Cast", [half], {"to": int(_FLOAT)}, outputs=[rounded], name=f"{name}/back")]
    )
