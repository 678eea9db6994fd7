"""A whole network, and from its outputs to scored pairs of a row and a class."""

import numpy as np

from detc.compiler.common import taps
from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.errors import BuildError
from detc.compiler.graph.splicing import splice
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import EncodedBoxes, Extras, PairList, Pairs, PairTable, ScoredRows
from detc.compiler.lowering.heads import as_canvas
from detc.compiler.lowering.networks import graph_of, run_whole_network
from detc.compiler.program import Size
from detc.compiler.program.described import (
    Cells,
    Columns,
    Coordinates,
    Predict,
    ReadByFunction,
    ReadColumns,
    Scores,
    Select,
)

Raw = dict[str, Value]


def predict(op: Ops, context: Context, step: Predict, pictures: Value) -> Raw:
    canvas, count = as_canvas(op, context, pictures), len(step.outputs)
    results = run_whole_network(op, step.network, canvas, singly=step.takes_one_picture)
    raw = dict(zip(step.outputs, results[:count], strict=True))
    for name, value in raw.items():
        if value.shape != (wanted := (context.batch, *step.outputs[name])):
            reason = f"`{name}` is {list(value.shape)}, not {list(wanted)}"
            raise BuildError(op.cursor.step, reason, "the network must keep the batch's first axis")
    context.check_finite(op, *(value.to(FLOAT) for value in raw.values()))
    context.taps |= {taps.head(name): value for name, value in raw.items()}
    context.taps |= {taps.inner_top(n): picks for n, picks in enumerate(results[count:])}
    return raw


def by_columns(op: Ops, context: Context, step: ReadColumns, raw: Raw) -> ScoredRows:
    scores = _scores(op, raw, step.scores)
    if step.objectness:
        scores = scores * _scores(op, raw, step.objectness)
    batch, count, _ = scores.shape
    points = None if step.keypoints is None else _read(raw, step.keypoints)
    context.extras = Extras(
        None if points is None else points.reshape(batch, count, -1, step.values_per_keypoint),
        None if step.coefficients is None else _read(raw, step.coefficients),
        None if step.prototypes is None else raw[step.prototypes],
    )
    cells = None
    if isinstance(step.code, Cells):
        cells = op.constant(_cells(step.code, context.program.geometry.canvas)[None], FLOAT)
    labels = None if step.labels is None else _read(raw, step.labels)[..., 0].to(op.index_type)
    return ScoredRows(scores, EncodedBoxes(_read(raw, step.boxes), cells, step.code), labels)


def _read(raw: Raw, columns: Columns) -> Value:
    """[B,N,count]."""
    output, own = raw[columns.output].to(FLOAT), slice(columns.start, columns.start + columns.count)
    if len(output.shape) == 2:
        return output[..., None]
    return output[:, own].transpose(0, 2, 1) if columns.transposed else output[..., own]


def _scores(op: Ops, raw: Raw, scores: Scores) -> Value:
    values = _read(raw, scores.columns)
    if scores.activation != "none":
        values = (
            op.Sigmoid(values) if scores.activation == "sigmoid" else op.Softmax(values, axis=2)
        )
    real = {"none": slice(None), "first": slice(1, None), "last": slice(-1)}[scores.background]
    return values[..., real]


def _cells(code: Cells, canvas: Size) -> np.ndarray:
    """[N,3]: column, row and stride."""
    levels = []
    for stride in code.strides:
        rows, columns = np.indices((canvas[0] // stride, canvas[1] // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    return np.concatenate(levels)


def by_function(op: Ops, context: Context, step: ReadByFunction, raw: Raw) -> ScoredRows:
    outputs = list(raw.values())
    graph = graph_of(op, step.function, outputs)
    boxes, scores = splice(op, graph, outputs, unlearned=set(graph))
    context.check_finite(op, scores)
    return ScoredRows(scores, EncodedBoxes(boxes, None, Coordinates(centred=False, unit=(1, 1))))


def select(op: Ops, context: Context, step: Select, given: ScoredRows) -> Pairs:
    scores, (_, count, classes) = given.scores, given.scores.shape
    if step.every_class and given.labels is None:
        labels = op.constant(np.arange(classes).reshape(1, -1, 1), op.index_type)
        return Pairs(PairTable(scores.transpose(0, 2, 1), None, labels), given.boxes)
    rows = op.constant(np.arange(count)[None], op.index_type)
    if given.labels is not None:
        return Pairs(PairList(scores[..., 0], rows, given.labels), given.boxes)
    best = op.ArgMax(scores, axis=2, keepdims=0).to(op.index_type)
    return Pairs(PairList(scores.max(2)[..., 0], rows, best), given.boxes)
