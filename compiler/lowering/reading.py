"""A whole network, and from its outputs to scored pairs of a row and a class."""

import numpy as np

from detc.compiler.common import taps
from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.errors import BuildError
from detc.compiler.lowering.data import (
    BestOfRows,
    Detections,
    Flags,
    Keypoints,
    Named,
    PairList,
    Pairs,
    PairTable,
    Pictures,
    Results,
    RowScores,
    Taps,
    unless_finite,
)
from detc.compiler.lowering.decoding import ByFormulas, EncodedBoxes, decode_points
from detc.compiler.lowering.networks import run_arithmetic, run_whole_network
from detc.compiler.lowering.pictures import as_canvas
from detc.compiler.ops.formulas import evaluate
from detc.compiler.ops.select import DEAD, keep_where, take, zero_unless
from detc.compiler.program.described import (
    Activation,
    ClassScores,
    Columns,
    Part,
    Predict,
    ReadByFunction,
    ReadColumns,
    ReadKeypoints,
    ReadValues,
    Scores,
    Select,
)
from detc.runtime.model import contract


def predict(op: Ops, step: Predict, pictures: Pictures) -> tuple[Named, Flags, Taps]:
    (canvas, flags), count = as_canvas(op, pictures), len(step.outputs)
    results = run_whole_network(op, step.network, canvas, singly=step.takes_one_picture)
    raw, batch = dict(zip(step.outputs, results[:count], strict=True)), canvas.shape[0]
    for name, value in raw.items():
        if value.shape != (wanted := (batch, *step.outputs[name])):
            reason = f"`{name}` is {list(value.shape)}, not {list(wanted)}"
            raise BuildError(op.cursor.step, reason, "the network must keep the batch's first axis")
    flags |= unless_finite(op, batch, *(value.to(FLOAT) for value in raw.values()))
    tapped = {taps.CANVAS: canvas} | {taps.head(name): value for name, value in raw.items()}
    tapped |= {taps.inner_top(n): picks for n, picks in enumerate(results[count:])}
    return Named(raw), flags, Taps(tapped)


def by_function(op: Ops, step: ReadByFunction, raw: Named) -> tuple[Named, Flags]:
    results = run_arithmetic(op, step.function, list(raw.values.values()))
    named = dict(zip(step.outputs, results, strict=True))
    return Named(named), unless_finite(op, raw.batch, named["scores"])


def by_columns(op: Ops, step: ReadColumns, raw: Named) -> tuple[RowScores, EncodedBoxes, Flags]:
    scores = classes = _scores(op, raw, step.scores)
    objectness = None if step.objectness is None else _scores(op, raw, step.objectness)
    flags = Flags()
    if step.score is not None:
        known = {"class": classes} | ({} if objectness is None else {"objectness": objectness})
        scores = evaluate(op, step.score, known, classes.shape)
        flags = unless_finite(op, raw.batch, scores)
    elif objectness is not None:
        scores = classes * objectness
    if objectness is not None and step.least_objectness is not None:
        scores = keep_where(op, objectness > step.least_objectness, scores)
    if step.peaks:
        scores = keep_where(op, classes >= _best_nearby(op, classes, step), scores)
    labels = None if step.labels is None else read(op, raw, step.labels)[..., 0].to(op.index_type)
    angles = None if step.angle is None else read(op, raw, step.angle)
    numbers = tuple(read(op, raw, columns) for columns in (step.boxes, step.sides) if columns)
    return RowScores(scores, labels), ByFormulas(numbers, angles, step.code), flags


def _best_nearby(op: Ops, scores: Value, step: ReadColumns) -> Value:
    """[B,N,C]: for each row and class, the best among the cells around it with the same anchor."""
    grid, side, (batch, _, classes) = step.code.grid, step.peaks or 1, scores.shape
    levels, start = [], 0
    for level in grid.levels:
        rows, start = scores[:, start : start + level.rows], start + level.rows
        count = batch * level.per_cell if grid.by_anchor else batch
        planes = rows.reshape(count, *level.cells, -1).transpose(0, 3, 1, 2)
        best = op.MaxPool(planes, kernel_shape=[side, side], pads=[side // 2] * 4)
        levels.append(best.transpose(0, 2, 3, 1).reshape(batch, -1, classes))
    return op.Concat(*levels, axis=1) if len(levels) > 1 else levels[0]


def keypoints(op: Ops, step: ReadKeypoints, raw: Named, detections: Detections) -> Keypoints:
    code, every = step.code, read(op, raw, step.columns)

    def of_rows(rows: Value) -> Value:
        numbers = take(op, every, rows).reshape(*rows.shape, -1, code.values)
        points = decode_points(op, code, numbers[..., :2], rows)
        if code.values == 2:
            return points
        return op.Concat(points, activated(op, numbers[..., 2:], code.activation), axis=3)

    found = detections.positions(op, of_rows)
    if code.values == 2:
        return Keypoints(found, op.Expand(op.constant(1.0), list(found.shape[:3])))
    return Keypoints(found[..., :2], found[..., 2])


def values(
    op: Ops, step: ReadValues, raw: Named, detections: Detections, restored: Results
) -> Named:
    numbers = take(op, read(op, raw, step.columns), detections.rows)
    return Named({contract.VALUES: zero_unless(op, restored.alive, numbers)})


def class_scores(
    op: Ops, step: ClassScores, scores: RowScores, detections: Detections, restored: Results
) -> Named:
    each = take(op, scores.values, detections.rows)
    each = op.Where(each > DEAD, each, 0)  # for a class of which its cell is no peak
    return Named({contract.CLASS_SCORES: zero_unless(op, restored.alive, each)})


def read(op: Ops, raw: Named, columns: Columns) -> Value:
    """[B,N,count]."""
    parts = [_rows_of(raw.values[p.output].to(FLOAT), p, columns.count) for p in columns.parts]
    return op.Concat(*parts, axis=1) if len(parts) > 1 else parts[0]


def _rows_of(output: Value, part: Part, count: int) -> Value:
    """The columns are cut out first, so that only they are moved."""
    batch, wanted = output.shape[0], slice(part.start, part.start + count)
    match part.layout:
        case "rows":
            return output.reshape(batch, -1, part.width)[..., wanted]
        case "columns":
            return output[:, wanted].transpose(0, 2, 1)
        case "planes":
            by_anchor = output.reshape(batch, output.shape[1] // part.width, part.width, -1)
            return by_anchor[:, :, wanted].transpose(0, 3, 1, 2).reshape(batch, -1, count)
        case "anchor planes":
            by_anchor = output.reshape(batch, output.shape[1], -1, part.width)
            return by_anchor[..., wanted].transpose(0, 2, 1, 3).reshape(batch, -1, count)


def _scores(op: Ops, raw: Named, scores: Scores) -> Value:
    values = activated(op, read(op, raw, scores.columns), scores.activation)
    real = {"none": slice(None), "first": slice(1, None), "last": slice(-1)}[scores.background]
    return values[..., real]


def activated(op: Ops, values: Value, activation: Activation) -> Value:
    if activation == "none":
        return values
    return op.Sigmoid(values) if activation == "sigmoid" else op.Softmax(values, axis=2)


def select(op: Ops, step: Select, scores: RowScores) -> Pairs:
    values, (_, count, classes) = scores.values, scores.values.shape
    if step.every_class and scores.labels is None:
        labels = op.constant(np.arange(classes).reshape(1, -1, 1), op.index_type)
        return Pairs(PairTable(values.transpose(0, 2, 1), None, labels))
    if scores.labels is None:
        return Pairs(BestOfRows(values.max(2)[..., 0], values))
    rows = op.constant(np.arange(count)[None], op.index_type)
    return Pairs(PairList(values[..., 0], rows, scores.labels))
