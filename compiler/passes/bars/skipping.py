"""Runs each stage on its strip, and joins the live lines to bars that are computed now."""

import numpy as np
import onnx_ir as ir

from detc.compiler.common.node_names import step_of
from detc.compiler.common.opset import OPSET
from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import copy_marks
from detc.compiler.graph.nodes import Array, array_of, attributes_of, made_by, run_nodes, shape_of
from detc.compiler.passes.bars.planning import Spread, Stage, spread_from
from detc.compiler.passes.columns import with_side
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Definition, Goal
from detc.compiler.passes.folding import FOLDED
from detc.compiler.passes.rewriter import Rewriter, first_operand, operands_of


def _skip(rewriter: Rewriter, goal: Goal) -> None:
    spreads = filter(None, map(spread_from, rewriter.model.graph))
    if (spread := next(spreads, None)) is None or not (stages := spread.best_stages()):
        return
    wholes = _on_a_blank_picture(spread, [stage.result for stage in stages])
    # The last first, so that each stage's source is still in the graph.
    for stage, whole in reversed(list(zip(stages, wholes, strict=True))):
        _replace(rewriter, spread, stage, whole)


def _on_a_blank_picture(spread: Spread, wanted: list[ir.Value]) -> list[Array]:
    """Outside their live lines, they are the same for any picture."""
    picture, layers = spread.pad.inputs[0], [spread.pad, *spread.reaches]
    assert picture is not None and picture.dtype is not None
    read = (value for node in layers for value in node.inputs if value is not None)
    weights = (made_by(value, "DequantizeLinear") for value in read if value is not picture)
    nodes = list(dict.fromkeys([*(n for n in weights if n and n not in layers), *layers]))
    blank = np.zeros(with_side(shape_of(picture), 0, 1), picture.dtype.numpy())
    return run_nodes(nodes, {picture: blank}, wanted, OPSET)


def _replace(rewriter: Rewriter, spread: Spread, stage: Stage, whole: Array) -> None:
    def on_a_strip(op: Ops, node: ir.Node) -> Value | None:
        if node is not stage.nodes[-1]:
            return None
        live, axis = spread.live[stage.result], spread.axis
        first = stage.strip.start * spread.length(stage.result) // spread.length(stage.source)
        strip = _copied(op, stage, _strip(op, spread, stage))
        lines = _lines(strip, axis, range(live.start - first, live.stop - first))
        before, _, after = np.split(whole, [live.start, live.stop], axis)
        parts = [*_bar(op, before, lines), lines, *_bar(op, after, lines)]
        return _rounded_like(op, op.Concat(*parts, axis=axis), stage.result)

    rewriter.rewrite(on_a_strip)
    rewriter.prune()


def _strip(op: Ops, spread: Spread, stage: Stage) -> Value:
    pad, axis, source = spread.pad, spread.axis, Value(op, stage.source)
    if stage.source is not pad.outputs[0]:
        return _rounded_like(op, _lines(source, axis, stage.strip), stage.source)
    pads = np.array(array_of(pad.inputs[1]))
    pads[[axis, 4 + axis]] -= stage.strip.start, source.shape[axis] - stage.strip.stop
    return _like(op, pad, [first_operand(op, pad), op.constant(pads), *operands_of(op, pad)[2:]])[0]


def _copied(op: Ops, stage: Stage, strip: Value) -> Value:
    copies: dict[ir.Value | None, Value] = {stage.source: strip}
    for node in stage.nodes:
        pairs = zip(node.inputs, operands_of(op, node), strict=True)
        results = _like(op, node, [copies.get(value, original) for value, original in pairs])
        copies |= zip(node.outputs, results, strict=True)
    return copies[stage.result]


def _like(op: Ops, node: ir.Node, operands: list[Value | None]) -> list[Value]:
    with op.moved(step=step_of(node.name) or ""):
        results = op.emit(node.op_type, operands, attributes_of(node), len(node.outputs))
    copy_marks(node, results[0].inner.producer())
    return results


def _lines(planes: Value, axis: int, lines: range) -> Value:
    return planes[(slice(None),) * axis + (slice(lines.start, lines.stop),)]


def _bar(op: Ops, lines: Array, beside: Value) -> list[Value]:
    """None where the picture reaches the edge."""
    return [op.constant(lines.repeat(beside.shape[0], axis=0))] if lines.size else []


def _rounded_like(op: Ops, planes: Value, original: ir.Value) -> Value:
    """A runtime finds an int8 layer by the DequantizeLinear right before it."""
    if (node := made_by(original, "DequantizeLinear")) is None:
        return planes
    steps, attributes = operands_of(op, node)[1:], attributes_of(node)
    rounded = op.QuantizeLinear(planes, *steps, **attributes)
    return op.DequantizeLinear(rounded, *steps, **attributes)


SKIP_BARS = Definition(_skip, requires=(INLINED, AS_WRITTEN, FOLDED), ensures=())
