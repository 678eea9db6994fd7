"""Lets a network that was exported for one crop take several, where a trial shows that it can."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from detc.compiler.frontends.described import flow, graphs
from detc.compiler.reference.described.network import Raw

_ROUNDING = 1e-4
_SIZES_OF_A_RESIZE = 3


def fixed_results(proto: onnx.ModelProto, tensors: Sequence[str], picture: str) -> list[str]:
    """The tensors whose nodes may have the batch of 1 written into them."""
    graph = graphs.cut(proto, tensors).graph
    return [node.outputs[0].name or "" for node in _fixing(graph, flow.made_from(graph, picture))]


def with_a_free_batch(
    proto: onnx.ModelProto,
    tensors: Sequence[str],
    picture: str,
    shapes: Mapping[str, Sequence[int]],
) -> onnx.ModelProto:
    """A guess, until it is proven. `shapes` are those of the `fixed_results` for one crop."""
    model = graphs.cut(proto, tensors)
    graph, live = model.graph, flow.made_from(model.graph, picture)
    (pixels,) = (value for value in graph.inputs if value.name == picture)
    pixels.shape = ir.Shape([None, *list(pixels.shape or ())[1:]])
    for node in _fixing(graph, live):
        tape, shape = ir.tape.Tape(), list(shapes[node.outputs[0].name or ""])
        if node.op_type == "Reshape":
            node.replace_input_with(1, _constant(tape, [-1, *shape[1:]]))
        elif node.op_type == "Resize":
            node.replace_input_with(_SIZES_OF_A_RESIZE, _batch_and(tape, pixels, shape[1:]))
        else:
            repeats = _batch_and(tape, pixels, [1] * (len(shape) - 1))
            for index in (n for n, value in enumerate(node.inputs) if value not in live):
                node.replace_input_with(index, tape.op("Expand", [node.inputs[index], repeats]))
        for number, added in enumerate(tape.nodes):
            added.outputs[0].name = added.name = f"{node.outputs[0].name}/batched_{number}"
        graph.insert_before(node, tape.nodes)
    return ir.to_proto(model)


def _fixing(graph: ir.Graph, live: set[ir.Value]) -> list[ir.Node]:
    def fixes_the_batch(node: ir.Node) -> bool:
        if node.op_type == "Concat":
            return not live.issuperset(node.inputs)
        if node.op_type == "Resize":
            return any(node.inputs[_SIZES_OF_A_RESIZE:])
        return node.op_type == "Reshape" and len(node.inputs) == 2

    return [node for node in graph if node.outputs[0] in live and fixes_the_batch(node)]


def _constant(tape: ir.tape.Tape, numbers: Sequence[int]) -> ir.Value:
    return tape.op("Constant", [], {"value": ir.tensor(np.array(numbers, np.int64))})


def _batch_and(tape: ir.tape.Tape, pixels: ir.Value, sides: Sequence[int]) -> ir.Value:
    batch = tape.op("Gather", [tape.op("Shape", [pixels]), _constant(tape, [0])])
    return tape.op("Concat", [batch, _constant(tape, sides)], {"axis": 0})


def is_as_single_runs(together: Raw, each: Sequence[Raw], names: Sequence[str]) -> bool:
    """A wrong shape counts as a difference, as does a crop that changes another's answer."""

    def agrees(ours: Tensor, theirs: Tensor) -> bool:
        slack = _ROUNDING * float(theirs.abs().max())
        return ours.shape == theirs.shape and bool((ours - theirs).abs().max() <= slack)

    return all(agrees(together[name], torch.cat([raw[name] for raw in each])) for name in names)
