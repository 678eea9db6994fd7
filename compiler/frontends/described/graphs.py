"""Other tools' ONNX graphs, made fit to be copied into ours."""

from collections.abc import Sequence

import onnx
import onnx.inliner
import onnx_ir as ir
import torch
from onnx_ir.passes import common

from detc.compiler.common.places import Place
from detc.compiler.frontends.described.source import Raw
from detc.compiler.program.networks import Network
from detc.runtime.errors import first_line
from detc.runtime.runners.ort import CpuRunner

_OPSET = 18
_STANDARD = ("", "ai.onnx")
_BARE = "export the network alone, and describe the rest in `head` and `postprocess`"
_NOT_STATIC = ("If", "Loop", "Scan", "NonZero", "Compress", "Unique")
# They only concern 8-bit floats, which no op here reads.
_MOOT = ("saturate", "round_mode")
_SAMPLING_MODES = {"linear": "bilinear", "cubic": "bicubic"}


def as_network(name: str, proto: onnx.ModelProto, outputs: Sequence[str], place: Place) -> Network:
    """With only these outputs, in the opset that detc writes."""
    try:
        proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
        if _opset_of(proto) < _OPSET:
            proto = onnx.version_converter.convert_version(proto, _OPSET)
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError) as error:
        message = f"{name} cannot be brought to opset {_OPSET}: {first_line(error)}"
        raise place.error(message, "export it again with opset 17 or 18") from error
    model: ir.Model = ir.from_proto(proto)
    graph = model.graph
    by_name = {value.name: value for value in graph.outputs}
    graph.outputs[:] = [by_name[output] for output in outputs]
    graph.inputs[:] = [value for value in graph.inputs if not value.is_initializer()]
    common.RemoveUnusedNodesPass()(model)
    graph.sort()
    for node in graph:
        node.domain = ""
        if _opset_of(proto) > _OPSET:
            _to_our_opset(node, _opset_of(proto), place)
    parameters = sum(v.const_value.size for v in graph.initializers.values() if v.const_value)
    return Network(name, ir.to_proto(model).SerializeToString(), parameters)


def require_plain(name: str, proto: onnx.ModelProto, place: Place) -> None:
    local = {(function.domain, function.name) for function in proto.functions}
    nodes = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    for node in nodes:
        if node.op_type == "NonMaxSuppression" or "NMS" in node.op_type:
            hint = f"{_BARE}. For Ultralytics, leave out `nms=True`"
            raise place.error(f"{name} has NMS inside, as {node.op_type}", hint)
    for node in nodes:
        if node.domain not in _STANDARD and (node.domain, node.op_type) not in local:
            message = f"{name} has {node.op_type} from `{node.domain}`, which is not standard ONNX"
            raise place.error(message, "export it without plugins or a runtime's own optimiser")
        if node.op_type in _NOT_STATIC:
            message = f"{name} has {node.op_type}, which a static graph cannot hold"
            raise place.error(message, f"{_BARE}, at a fixed size")


def _opset_of(proto: onnx.ModelProto) -> int:
    return max(int(entry.version) for entry in proto.opset_import if entry.domain in _STANDARD)


def _to_our_opset(node: ir.Node, opset: int, place: Place) -> None:
    """Later opsets mostly add types. ONNX's own converter cannot go back through all of them."""
    hint = "export it again with opset 17 or 18"
    if node.op_type in ("Gelu", "DeformConv"):  # the lowering writes these out
        return
    if not onnx.defs.has(node.op_type, _OPSET):
        raise place.error(f"{node.op_type} is newer than opset {_OPSET}", hint)
    ours = onnx.defs.get_schema(node.op_type, _OPSET).attributes
    theirs = onnx.defs.get_schema(node.op_type, opset).attributes
    for name in [name for name in node.attributes if name not in ours]:
        value, default = node.attributes.pop(name).value, theirs[name].default_value
        is_neutral = set(value) == {1} if name == "dilations" else value == default.i
        if name not in _MOOT and not is_neutral:
            raise place.error(f"{node.op_type} with `{name}` is newer than opset {_OPSET}", hint)
    if node.op_type == "GridSample" and opset >= 20:
        mode = node.attributes.get_string("mode", "linear")
        node.attributes.add(ir.AttrString("mode", _SAMPLING_MODES.get(mode, mode)))


class Runnable:
    """A graph as it stands, on ONNX Runtime."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self._runner = CpuRunner(proto.SerializeToString(), "onnxruntime")

    def __call__(self, feeds: Raw) -> Raw:
        outputs = self._runner.run({name: x.contiguous().numpy() for name, x in feeds.items()})
        return {name: torch.from_numpy(array) for name, array in outputs.items()}
