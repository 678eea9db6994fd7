"""What a file's graph may not hold, with the advice that can help in each case."""

import onnx
import onnx_ir as ir

from detc.compiler.common.places import Place
from detc.compiler.frontends.described import flow
from detc.compiler.frontends.described.graphs import STANDARD

_CUT_IT_OFF = "name the inner tensors before it in `head`, and describe the rest in `postprocess`"


def require_one_stage(name: str, graph: ir.Graph, place: Place) -> None:
    """No cut helps where layers go on to read what an NMS has chosen."""
    choices = (node for node in graph if any(map(flow.is_nms, flow.with_its_bodies(node))))
    if (first := next(choices, None)) and flow.has_layers_after(graph, first):
        message = f"{name} is a two-stage detector: it has layers after an NMS"
        raise place.error(message, "detc takes those only as torchvision's checkpoints")


def require_plain(name: str, graph: ir.Graph, place: Place) -> None:
    require_one_stage(name, graph, place)
    for node in graph:
        if flow.is_nms(node):
            read = " and ".join(f'"{value.name}"' for value in node.inputs[:2] if value)
            hint = f"{_CUT_IT_OFF}. It reads {read}"
            raise place.error(f"{name} has NMS inside, as {node.op_type}", hint)
    for node in graph:
        if node.domain not in STANDARD or not onnx.defs.has(node.op_type):
            origin = f" from `{node.domain}`" if node.domain else ""
            message = f"{name} has {node.op_type}{origin}, which is not standard ONNX"
            raise place.error(message, "export it without plugins or a runtime's own optimiser")
        if not flow.is_static(node):
            message = f"{name} has {node.op_type}, which a static graph cannot hold"
            raise place.error(message, _way_around(graph, node))


def _way_around(graph: ir.Graph, node: ir.Node) -> str:
    if not flow.has_layers_after(graph, node):
        return _CUT_IT_OFF
    if flow.has_layers_before(graph, node):
        return "it lies between the network's layers, so export that again without it"
    return (
        f'start the network after it, with `picture = "{node.outputs[-1].name}"` or a later tensor '
        "in `model`, and describe what came before in `preprocess`. `detc init` does both"
    )
