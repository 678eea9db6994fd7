"""Cuts a compiled model into its parts, where its metadata says."""

from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir

from detc.runtime.errors import DetcError
from detc.runtime.model.metadata import FORMAT, Metadata
from detc.runtime.model.parts import Parts

Ports = Mapping[str, str]
"""A part's name for each of its inputs or outputs, and that tensor's name in the whole model."""


def cut(proto: onnx.ModelProto, about: Metadata) -> Parts:
    if about.parts is None:
        reason = (
            "only a detector that is one network has them, and so no R-CNN or model with stages"
        )
        if about.first_format < FORMAT:
            reason = "an earlier detc did not record them, so compile it again"
        raise DetcError(f"this model has no parts: {reason}")
    model = ir.from_proto(proto)
    inputs = {tensor.name: tensor.name for tensor in about.input_tensors}
    outputs = {tensor.name: tensor.name for tensor in about.output_tensors}
    canvas = _numbered("canvas", about.parts.canvas)
    results = _numbered("result", about.parts.results)
    passed_on = _numbered("passed_on", about.parts.passed_on)
    return Parts(
        _part(model, "before", inputs, canvas | passed_on),
        _part(model, "network", canvas, results),
        _part(model, "after", results | passed_on, outputs),
    )


def _numbered(word: str, tensors: Sequence[str]) -> dict[str, str]:
    """Other toolchains trip on the slashes and colons in the model's own names."""
    if len(tensors) == 1:
        return {word: tensors[0]}
    return {f"{word}_{number}": tensor for number, tensor in enumerate(tensors)}


def _part(model: ir.Model, name: str, inputs: Ports, outputs: Ports) -> bytes:
    graph = ir.convenience.extract(model.graph, [*inputs.values()], [*outputs.values()])
    graph.name = name
    for index, port in enumerate(inputs):
        _name_an_input(graph, index, port)
    for index, port in enumerate(outputs):
        _name_an_output(graph, index, port)
    graph.sort()
    part = ir.to_proto(ir.Model(graph, ir_version=model.ir_version, producer_name="detc"))
    part.graph.initializer.sort(key=lambda tensor: tensor.name)  # for the same bytes each time
    data: bytes = part.SerializeToString(deterministic=True)
    return data


def _name_an_input(graph: ir.Graph, index: int, name: str) -> None:
    value = graph.inputs[index]
    if (port := _widened(value, name)) is None:
        value.name = name
        return
    narrow = ir.val(f"{name}/narrow", value.dtype, value.shape)
    value.replace_all_uses_with(narrow, replace_graph_outputs=True)
    graph.inputs[index] = port
    graph.append(_cast(port, narrow))


def _name_an_output(graph: ir.Graph, index: int, name: str) -> None:
    value = graph.outputs[index]
    if port := _widened(value, name):
        graph.append(_cast(value, port))
    elif value.is_graph_input() or value in graph.outputs[:index]:  # it has a name already
        port = ir.val(name, value.dtype, value.shape)
        graph.append(ir.node("Identity", [value], outputs=[port], name=f"{name}/copy"))
    else:
        port, value.name = value, name
    graph.outputs[index] = port


def _widened(value: ir.Value, name: str) -> ir.Value | None:
    """Floats go from one part to the next as float32, which every toolchain can hand over."""
    if value.dtype not in (ir.DataType.FLOAT16, ir.DataType.BFLOAT16):
        return None
    return ir.val(name, ir.DataType.FLOAT, value.shape)


def _cast(source: ir.Value, result: ir.Value) -> ir.Node:
    assert result.dtype is not None
    attributes, name = {"to": int(result.dtype)}, f"{result.name}/cast"
    return ir.node("Cast", [source], attributes, outputs=[result], name=name)
