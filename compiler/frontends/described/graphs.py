"""Other tools' ONNX graphs, made fit to be copied into ours."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx.inliner
import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.common.opset import OPSET
from detc.compiler.common.places import Place
from detc.runtime.errors import first_line

STANDARD = ("", "ai.onnx")
_EIGHT_BIT = (
    "DynamicQuantizeLinear",
    "QLinearConv",
    "QLinearMatMul",
    "ConvInteger",
    "MatMulInteger",
)
# They only concern 8-bit floats, which no op here reads.
_MOOT = ("saturate", "round_mode")
_SAMPLING_MODES = {"linear": "bilinear", "cubic": "bicubic"}
_FUSED = ("com.microsoft", "FusedConv")
_PARAMETERS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}
_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


def cut(proto: onnx.ModelProto, outputs: Sequence[str]) -> ir.Model:
    """Only what leads to these tensors. Declared shapes may be wrong, so only inputs keep one."""
    model: ir.Model = ir.from_proto(
        onnx.inliner.inline_local_functions(proto) if proto.functions else proto
    )
    graph = model.graph
    graph.sort()
    values = ir.convenience.create_value_mapping(graph)
    graph.outputs[:] = [values[name] for name in outputs]
    common.RemoveUnusedNodesPass()(model)
    graph.inputs[:] = [v for v in graph.inputs if v.uses() and not v.is_initializer()]
    for node in [node for node in graph if (node.domain, node.op_type) == _FUSED]:
        _unfuse(node, max(model.opset_imports.get(domain, 0) for domain in STANDARD))
    for node in graph:
        # MXNet wrote `spatial = 0` beside one scale for each channel, and no later opset has it.
        if node.op_type == "BatchNormalization" and _is_a_list(node.inputs[1]):
            node.attributes.pop("spatial", None)
    model.ir_version = max(model.ir_version, 4)  # before that, each weight had to be an input too
    for node in graph:
        for value in node.outputs:
            value.type = value.shape = None
    return model


def _is_a_list(value: ir.Value | None) -> bool:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return tensor is not None and len(tensor.shape) == 1


def _unfuse(node: ir.Node, opset: int) -> None:
    """ONNX Runtime's optimiser joins a convolution, any sum, and the activation after them."""
    attributes, inputs = dict(node.attributes), list(node.inputs)
    activation = attributes.pop("activation").as_string() if "activation" in attributes else None
    given = attributes.pop("activation_params", None)
    numbers = list(given.as_floats()) if given else []
    if activation not in (None, *_PARAMETERS):
        return
    tape = ir.tape.Tape()
    result = tape.op("Conv", inputs[:3], attributes)
    if any(inputs[3:]):
        result = tape.op("Add", [result, inputs[3]])
    if activation == "Clip" and opset >= 11:
        ends = [tape.op("Constant", [], {"value": ir.tensor(np.float32(n))}) for n in numbers]
        result = tape.op("Clip", [result, *ends])
    elif activation:
        parameters = dict(zip(_PARAMETERS[activation], numbers, strict=False))
        result = tape.op(activation, [result], parameters)
    for number, part in enumerate(tape.nodes):
        part.outputs[0].name = part.name = f"{node.outputs[0].name}/unfused_{number}"
    assert node.graph is not None
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [node], tape.nodes, node.outputs, [result]
    )


def widen(model: ir.Model) -> bool:
    """Turns all float16 into float32. Says whether there was any."""
    graph, found = model.graph, False
    for value in (*graph.inputs, *graph.initializers.values()):
        if value.dtype == _HALF:
            value.type, found = ir.TensorType(_FLOAT), True
            value.const_value = value.const_value and _widened(value.const_value)
    for node in graph:
        for name, attribute in list(node.attributes.items()):
            if attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype == _HALF:
                node.attributes[name], found = ir.AttrTensor(name, _widened(attribute.value)), True
            elif name in ("to", "dtype") and attribute.value == _HALF:
                node.attributes[name], found = ir.AttrInt64(name, _FLOAT), True
    return found


def _widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    return ir.tensor(tensor.numpy().astype(np.float32), name=tensor.name)


def is_quantised(graph: ir.Graph) -> bool:
    """Weights that are only stored in 8 bits do not count, since nothing is rounded at run time."""
    return any(
        node.op_type in _EIGHT_BIT
        or (node.op_type == "QuantizeLinear" and not _is_constant(node.inputs[0]))
        for node in graph
    )


def _is_constant(value: ir.Value | None) -> bool:
    return value is not None and ir.convenience.get_const_tensor(value) is not None


def count_parameters(graph: ir.Graph) -> int:
    constants = (node.outputs[0] for node in graph if node.op_type == "Constant")
    tensors = map(ir.convenience.get_const_tensor, (*graph.initializers.values(), *constants))
    return sum(tensor.size for tensor in tensors if tensor is not None)


def in_our_opset(name: str, proto: onnx.ModelProto, place: Place) -> ir.Graph:
    opset = max(int(entry.version) for entry in proto.opset_import if entry.domain in STANDARD)
    try:
        proto = onnx.version_converter.convert_version(proto, OPSET) if opset < OPSET else proto
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError) as error:
        message = f"{name} cannot be brought to opset {OPSET}: {first_line(error)}"
        raise place.error(message, "export it again with opset 17 or 18") from error
    model: ir.Model = ir.from_proto(proto)
    for node in model.graph:
        node.domain = ""
        if _is_in_blocks(node) and all(map(_is_constant, node.inputs)):
            _widen_blocks(node)
        elif opset > OPSET:
            _back_to_our_opset(node, opset, place)
    return model.graph


def _is_in_blocks(node: ir.Node) -> bool:
    return node.op_type == "DequantizeLinear" and bool(node.attributes.get_int("block_size", 0))


def _widen_blocks(node: ir.Node) -> None:
    """Weights with a scale for each block of them, which only later opsets have, become floats."""
    tensors = map(ir.convenience.get_const_tensor, filter(None, node.inputs))
    weights, *factors = (
        tensor.numpy().astype(np.float32) for tensor in tensors if tensor is not None
    )
    axis, size = node.attributes.get_int("axis", 1), node.attributes.get_int("block_size", 1)
    blocks = np.arange(weights.shape[axis]) // size
    scale, *zero = (each.take(blocks, axis) for each in factors)
    node.op_type = "Constant"
    node.resize_inputs(0)
    node.attributes.clear()
    node.attributes.add(ir.AttrTensor("value", ir.tensor((weights - sum(zero)) * scale)))


def _back_to_our_opset(node: ir.Node, opset: int, place: Place) -> None:
    """Later opsets mostly add types. ONNX's own converter cannot go back through all of them."""
    hint = "export it again with opset 17 or 18"
    if node.op_type in ("Gelu", "DeformConv"):  # the lowering writes these out
        return
    if not onnx.defs.has(node.op_type, OPSET):
        raise place.error(f"{node.op_type} is newer than opset {OPSET}", hint)
    ours = onnx.defs.get_schema(node.op_type, OPSET).attributes
    theirs = onnx.defs.get_schema(node.op_type, opset).attributes
    for name in [name for name in node.attributes if name not in ours]:
        value, default = node.attributes.pop(name).value, theirs[name].default_value
        is_neutral = set(value) == {1} if name == "dilations" else value == default.i
        if name not in _MOOT and not is_neutral:
            raise place.error(f"{node.op_type} with `{name}` is newer than opset {OPSET}", hint)
    if node.op_type == "GridSample" and opset >= 20:
        mode = node.attributes.get_string("mode", "linear")
        node.attributes.add(ir.AttrString("mode", _SAMPLING_MODES.get(mode, mode)))
