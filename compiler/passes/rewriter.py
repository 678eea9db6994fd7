"""Replaces nodes in place, with new ones that are written as the ops are."""

import json
from collections.abc import Callable, Sequence

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import GraphBuilder

from detc.compiler.common import taps
from detc.compiler.common.node_names import step_of
from detc.compiler.graph import Ops, Value, marks
from detc.compiler.graph.nodes import bodies_of
from detc.compiler.targets.target import Choices

Results = Value | Sequence[Value] | None
Rewrite = Callable[[Ops, ir.Node], Results]
"""Gives what is to stand for a node's results, or None to leave it."""


def operands_of(op: Ops, node: ir.Node) -> list[Value | None]:
    return [None if value is None else Value(op, value) for value in node.inputs]


def first_operand(op: Ops, node: ir.Node) -> Value:
    assert node.inputs[0] is not None
    return Value(op, node.inputs[0])


class Rewriter:
    def __init__(self, model: ir.Model, choices: Choices) -> None:
        self.model = model
        self.op = Ops(model, choices)
        self._taps: dict[str, str] = json.loads(model.metadata_props.get(taps.KEY, "{}"))

    def rewrite(self, rule: Rewrite) -> None:
        """Offers the rule each node in order, those that it adds too, a Loop after its body."""
        self._rewrite(self.model.graph, rule)

    def prune(self) -> None:
        common.RemoveUnusedNodesPass()(self.model)

    def record_taps(self) -> None:
        """A tap keeps nothing alive, so those whose tensors are gone are dropped."""
        names = {value.name for node in self.model.graph for value in node.outputs}
        kept = {tap: name for tap, name in self._taps.items() if name in names}
        self.model.metadata_props[taps.KEY] = json.dumps(kept)

    def _rewrite(self, graph: ir.Graph, rule: Rewrite) -> None:
        builder = GraphBuilder(graph)
        for node in graph:
            for body in bodies_of(node):
                self._rewrite(body, rule)
            step, role = step_of(node.name) or "", marks.role_of(node)
            last = graph[-1]
            with self.op.moved(builder=builder, step=step, role=role, origin=marks.origin_of(node)):
                results = rule(self.op, node)
                if results is not None:
                    self._redirect(node, [results] if isinstance(results, Value) else results)
            # The builder adds to the end.
            if (added := _nodes_after(graph, last)) and node is not last:
                node.append(added)
            if results is not None:
                graph.remove(node, safe=True)

    def _redirect(self, node: ir.Node, results: Sequence[Value]) -> None:
        for old, result in zip(node.outputs, results, strict=True):
            new = self.op.own(result).inner if old.is_graph_output() else result.inner
            if old.is_graph_output():
                self._move_taps(new.name, old.name)
                new.name = old.name
            self._move_taps(old.name, new.name)
            old.replace_all_uses_with(new, replace_graph_outputs=True)

    def _move_taps(self, old: str | None, new: str | None) -> None:
        for tap, name in self._taps.items():
            if name == old and new is not None:
                self._taps[tap] = new


def _nodes_after(graph: ir.Graph, last: ir.Node) -> list[ir.Node]:
    added = []
    for node in reversed(graph):
        if node is last:
            break
        added.append(node)
    return added[::-1]
