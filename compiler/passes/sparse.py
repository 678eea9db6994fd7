"""Computes a head's box, keypoint and mask branches only at the cells that are picked from them.

Only the scores are needed everywhere. The branches are found from the graph: whatever leads to
nothing but a gather of a few rows, or to a Loop that most pictures skip.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.marks import role_of
from detc.compiler.graph.nodes import axis_of, bodies_of, made_by, shape_of
from detc.compiler.passes.cells import Picks, Sampler
from detc.compiler.passes.checks import is_check
from detc.compiler.passes.columns import earlier_maximum, separated
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Definition, Goal
from detc.compiler.passes.folding import FOLDED
from detc.compiler.passes.rewriter import Rewriter
from detc.compiler.passes.sinking import runs_at_most_once

_ROWS_FOR_EACH_PICK = 8


def _table_of(node: ir.Node) -> ir.Value | None:
    """The [B,N,C] table, if this is `take` of a few of its rows."""
    flat = made_by(node.inputs[0], "Reshape") if node.op_type == "Gather" else None
    if flat is None or axis_of(node) or role_of(node) is not None:
        return None
    table, index = shape_of(flat.inputs[0]), shape_of(node.inputs[1])
    if len(table) != 3 or len(index) != 2 or shape_of(flat.outputs[0])[1:] != table[2:]:
        return None
    is_few = table[0] == index[0] and table[1] >= _ROWS_FOR_EACH_PICK * index[1]
    return flat.inputs[0] if is_few else None


def _needed(graph: ir.Graph, *, picked_from: bool) -> set[ir.Node]:
    """For every picture, and not only to be checked. `picked_from`: whether that is a need."""
    needed, pending = set[ir.Node](), [value.producer() for value in graph.outputs]
    for node in pending:
        if node is not None and node.graph is graph and node not in needed:
            needed.add(node)
            pending += (value.producer() for value in _read_by(node, picked_from))
    return needed


def _read_by(node: ir.Node, picked_from: bool) -> Iterator[ir.Value]:
    skips_its_data = is_check(node) or (not picked_from and _table_of(node) is not None)
    yield from filter(None, node.inputs[int(skips_its_data) :])
    for body in () if runs_at_most_once(node) else bodies_of(node):
        yield from (value for inner in body.all_nodes() for value in inner.inputs if value)


def _pick_early(rewriter: Rewriter) -> None:
    graph = rewriter.model.graph
    needed, original = _needed(graph, picked_from=False), set(graph)

    def sampled(op: Ops, node: ir.Node) -> Value | None:
        if node not in original or (table := _table_of(node)) is None or node.inputs[1] is None:
            return None
        if table.producer() in needed:
            return None
        batch, rows, _ = shape_of(table)
        index = Value(op, node.inputs[1]) - np.arange(batch)[:, None] * rows
        return Sampler(op, needed).at(Value(op, table), 1, Picks(index))

    rewriter.rewrite(sampled)


def _check_only_what_is_computed(rewriter: Rewriter) -> None:
    """A picked row that is not finite still shows, in the check of the outputs."""
    graph = rewriter.model.graph
    checks = set(filter(is_check, graph))
    live = _needed(graph, picked_from=True)

    def checked(op: Ops, node: ir.Node) -> Value | None:
        tensor = node.inputs[0] if node in checks else None
        if tensor is None or tensor.producer() in live:
            return None
        batch, sources = shape_of(node.outputs[0])[0], _nearest_in(live, tensor)
        if any(shape_of(source)[:1] != (batch,) for source in sources) or not sources:
            return None
        lines = [op.Reshape(Value(op, source).to(FLOAT), [batch, -1]) for source in sources]
        with op.marked(None):
            return op.Concat(*(line.sum(1) for line in lines), axis=1)

    rewriter.rewrite(checked)


def _nearest_in(live: set[ir.Node], tensor: ir.Value) -> list[ir.Value]:
    found, pending = [], [tensor]
    for value in pending:
        if 0 in shape_of(value):  # it has nothing to check, and a Reshape misreads a side of 0
            continue
        if (node := value.producer()) in live:
            found.append(value)
        elif node is not None:
            pending += (
                source for source in dict.fromkeys(node.inputs) if source and source not in pending
            )
    return found


def _make_sparse(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(separated)
    rewriter.rewrite(earlier_maximum)
    rewriter.prune()
    _pick_early(rewriter)
    rewriter.prune()
    _check_only_what_is_computed(rewriter)


SPARSE_HEADS = Definition(_make_sparse, requires=(INLINED, AS_WRITTEN, FOLDED), ensures=())
