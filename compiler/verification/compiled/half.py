"""Makes a CPU round as a GPU does. Left alone it computes fp16 layers in fp32 from end to end."""

import numpy as np
import onnx
import onnx_ir as ir

_NARROW, _FLOAT = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16), ir.DataType.FLOAT


def with_explicit_rounding(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The same model in fp32, with each result that had 16 bits rounded to those, or overflowed."""
    model = ir.from_proto(proto)
    for value in (value for graph in model.graphs() for value in graph.initializers.values()):
        if value.const_value is not None and value.dtype in _NARROW:
            value.const_value = ir.tensor(
                value.const_value.numpy().astype(np.float32), name=value.name
            )
            value.type = ir.TensorType(_FLOAT)
    for node in list(model.graph.all_nodes()):
        for value in [value for value in node.outputs if value.dtype in _NARROW]:
            _round(node, value)
    result: onnx.ModelProto = ir.to_proto(model)
    return result


def _round(node: ir.Node, value: ir.Value) -> None:
    """The rounded value takes over the name, by which a tap finds it."""
    narrow = value.dtype or _FLOAT
    name, value.name, value.type = value.name or "", f"{value.name}/exact", ir.TensorType(_FLOAT)
    if node.op_type == "Cast":
        node.attributes["to"] = ir.AttrInt64("to", int(_FLOAT))
    half, rounded = ir.val(f"{name}/half", narrow, value.shape), ir.val(name, _FLOAT, value.shape)
    value.replace_all_uses_with(rounded)
    down = ir.node("Cast", [value], {"to": int(narrow)}, outputs=[half], name=half.name)
    node.append(
        [down, ir.node("Cast", [half], {"to": int(_FLOAT)}, outputs=[rounded], name=f"{name}/back")]
    )
