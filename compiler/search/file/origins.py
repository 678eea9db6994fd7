"""Which convolution, and which of its cells, each number of a network's tensors comes from.

Each branch's last layer is given a tensor of indices in place of its result. The reshapes and
joins after it then move those as they would move its numbers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from onnx.reference import ReferenceEvaluator

from detc.compiler.frontends.described import flow, graphs
from detc.compiler.program import Size
from detc.compiler.reference import Array
from detc.compiler.reference.described.onnx_network import OnnxNetwork
from detc.compiler.search.file.subject import Subject

SIGMOID, SOFTMAX, COMPUTED, POOLED = (1 << bit for bit in (59, 60, 61, 62))
"""Marks on an index, for what it has passed. `COMPUTED` is any other arithmetic."""
ACTIVATED = SIGMOID | SOFTMAX

_CELL_BITS, _INDEX_BITS = 32, 59
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
_MOVES = (*_RESHAPES, "Transpose", "Concat", "Split", "Slice", "Gather", "Expand", "Tile")
_MARKS = {
    **dict.fromkeys(("Identity", "Cast", "QuantizeLinear", "DequantizeLinear"), 0),
    **dict.fromkeys(("BatchNormalization", "Clip", "Relu", "LeakyRelu"), 0),
    **dict.fromkeys(("Sigmoid", "HardSigmoid"), SIGMOID),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Exp", "Tanh", "Neg"), COMPUTED),
    **dict.fromkeys(("Min", "Max", "Abs", "Softplus", "Softsign", "Log"), COMPUTED),
    "Softmax": SOFTMAX,
    "MaxPool": POOLED,
}


@dataclass(frozen=True)
class Origins:
    indices: dict[str, Array]
    """For each tensor and with its shape. Each holds a branch from 1, a cell, and marks."""
    planes: Array
    """[branches + 1, 2]: each branch's cells down and across. Branch 0 is none."""
    pool: int | None
    """The side of a max pool that lies after the last layers."""

    def branch(self, indices: Array) -> Array:
        return np.asarray((indices & (1 << _INDEX_BITS) - 1) >> _CELL_BITS)

    def kind(self, indices: Array) -> Array:
        """The branch together with the marks."""
        return np.asarray(indices >> _CELL_BITS)

    def cell(self, indices: Array) -> Array:
        """Counted line by line."""
        return np.asarray(indices & (1 << _CELL_BITS) - 1)


def origins_of(subject: Subject, tensors: Sequence[str], canvas: Size) -> Origins:
    model = graphs.cut(subject.file.proto, tensors)
    tail = _Tail(model.graph, flow.made_from(model.graph, subject.picture.name))
    names = [value.name or "" for value in tail.needed if value.producer()]
    spec = subject.spec(_needed_inputs(subject, model.graph), tensors)
    network = OnnxNetwork(ir.to_proto(model), spec, names)
    real = network.for_a_batch(torch.zeros(1, subject.channels, *canvas))
    opset = max(model.opset_imports.get(domain, 0) for domain in graphs.STANDARD)
    indices = tail.moved({name: tensor.numpy() for name, tensor in real.items()}, opset)
    batch = spec.settings.input.batch
    of_one_picture = {
        name: indices[name][:1] if indices[name].shape[:1] == (batch,) else indices[name][None]
        for name in tensors
    }
    return Origins(of_one_picture, np.array(tail.planes), tail.pool)


def _needed_inputs(subject: Subject, graph: ir.Graph) -> tuple[tuple[str, str], ...]:
    return subject.ways_to_feed[0] if len(graph.inputs) > 1 else ()


class _Tail:
    """The nodes after the last layers that only move numbers, or change each by itself."""

    def __init__(self, graph: ir.Graph, live: set[ir.Value]) -> None:
        self._graph, self._live = graph, live
        self.planes: list[tuple[int, ...]] = [(0, 0)]
        self.pool: int | None = None
        self._nodes: set[ir.Node] = set()
        self.needed: dict[ir.Value, None] = {}
        pending = list(graph.outputs)
        while pending:
            self.needed[value := pending.pop()] = None
            node = value.producer()
            if node and value in live and node not in self._nodes and self._is_followed(node):
                self._nodes.add(node)
                pending += [*filter(None, node.inputs), *filter(lambda v: v.name, node.outputs)]

    def _is_followed(self, node: ir.Node) -> bool:
        if any(value is not None and value.is_graph_input() for value in node.inputs):
            return False
        if node.op_type in _MOVES:
            return node.op_type == "Concat" or self._live.isdisjoint(node.inputs[1:])
        return node.op_type in _MARKS

    def moved(self, real: dict[str, Array], opset: int) -> dict[str, Array]:
        """`real` has the values of the `needed` tensors, from one run."""
        for value in self.needed:
            if value.const_value is not None:
                real[value.name or ""] = value.const_value.numpy()
        indices = {name: np.broadcast_to(np.int64(0), array.shape) for name, array in real.items()}
        for node in self._graph:
            first = node.outputs[0].name or ""
            if flow.is_convolution(node) and first in real and real[first].ndim == 4:
                indices[first] = self._new_branch(real[first].shape)
            elif node in self._nodes and node.op_type in _MOVES:
                indices |= _through(node, indices, real, opset)
            elif node in self._nodes:
                indices[first] = self._marked(node, indices, real[first].shape)
        return indices

    def _new_branch(self, shape: tuple[int, ...]) -> Array:
        self.planes.append(shape[2:])
        cells = np.arange(math.prod(shape[2:])).reshape(shape[2:])
        return np.broadcast_to(cells + (len(self.planes) - 1 << _CELL_BITS), shape)

    def _marked(self, node: ir.Node, indices: dict[str, Array], shape: tuple[int, ...]) -> Array:
        operands = (
            indices[value.name or ""] for value in node.inputs if value in self._live and value
        )
        for operand in (operand for operand in operands if operand.shape == shape):
            if node.op_type == "MaxPool":
                self.pool = node.attributes["kernel_shape"].as_ints()[0]
            return np.asarray(operand | _MARKS[node.op_type])
        return np.broadcast_to(np.int64(COMPUTED), shape)


def _through(
    node: ir.Node, indices: dict[str, Array], real: dict[str, Array], opset: int
) -> dict[str, Array]:
    names = [value.name or "" for value in node.inputs if value]
    if node.op_type in _RESHAPES:
        result = node.outputs[0].name or ""
        return {result: indices[names[0]].reshape(real[result].shape)}
    data = names if node.op_type == "Concat" else names[:1]
    feeds = {name: (indices if name in data else real)[name] for name in names}
    results = ReferenceEvaluator(ir.to_proto(node), opsets={"": opset}).run(None, feeds)
    names = [value.name or "" for value in node.outputs]
    return dict(zip(names, map(np.asarray, results), strict=True))
