"""From a stage's outputs for N crops to its results, by the ends of their tensors' names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering.reading import activated
from detc.compiler.ops.crops import Windows
from detc.compiler.ops.formulas import evaluate
from detc.compiler.ops.select import first_where, take
from detc.compiler.program import Size, stages

Results = dict[str, Value]

_SHORTEST_VECTOR = 1e-12


@dataclass(frozen=True)
class _Crops:
    outputs: list[Value]
    """Those that one step reads."""
    windows: Windows
    size: Size

    @property
    def joined(self) -> Value:
        """[N,n]."""
        first, *others = (output.reshape(output.shape[0], -1) for output in self.outputs)
        return first.op.Concat(first, *others, axis=1) if others else first


def read_all(op: Ops, step: stages.RunStage, raw: Results, windows: Windows) -> Results:
    results: Results = {}
    for read in step.reads:
        crops = _Crops([raw[name] for name in read.outputs], windows, step.crop)
        results |= _READERS[type(read)](op, read, crops)
    return results


def _vector(op: Ops, read: stages.Vector, crops: _Crops) -> Results:
    vector = crops.joined
    if read.is_unit:
        vector = vector / op.Max(op.Sqrt((vector * vector).sum(1)), _SHORTEST_VECTOR)
    return {"vector": vector}


def _best_class(op: Ops, read: stages.BestClass, crops: _Crops) -> Results:
    scores = activated(op, crops.joined[:, None], read.activation)[:, 0]
    # By the numbers as they come, since a sigmoid can saturate.
    return {"classes": _best(op, crops.joined), "scores": scores.max(1)[:, 0]}


def _values(op: Ops, read: stages.Values, crops: _Crops) -> Results:
    return {"values": activated(op, crops.joined[:, None], read.activation)[:, 0]}


def _points(op: Ops, read: stages.Points, crops: _Crops) -> Results:
    numbers = crops.joined.reshape(crops.joined.shape[0], read.count, -1)

    def in_the_crop(xy: Value) -> Value:
        known = {"xy": xy, "canvas": op.constant(crops.size[::-1], FLOAT)}
        return evaluate(op, read.at, known, xy.shape)

    points = in_the_crop(numbers[..., :2])
    if read.third != "depth":
        return _keypoints(op, crops, points, numbers[..., 2] if read.third == "score" else None)
    # A depth has no origin, so only the formula's factor on x applies to it.
    depths = op.Concat(numbers[..., 2:], numbers[..., 2:], axis=2)
    depths = (in_the_crop(depths) - in_the_crop(depths * 0))[..., :1]
    across = crops.windows.across
    return _keypoints(op, crops, points, None, depths * op.Sqrt((across * across).sum(1))[:, None])


def _heat_peaks(op: Ops, read: stages.HeatPeaks, crops: _Crops) -> Results:
    (maps,) = crops.outputs
    count, points, height, width = maps.shape
    cells = maps.reshape(count * points, -1)
    best = _best(op, cells)[:, None]
    row = op.Floor((best + 0.5) / width)
    column = best - row * width

    def refined(place: Value, length: int, stride: int) -> Value:
        step = ((place > 0) & (place < length - 1)).to(FLOAT) * stride
        after, before = (take(op, cells, at.to(op.index_type)) for at in (best + step, best - step))
        return place + 0.25 * ((after > before).to(FLOAT) - (after < before).to(FLOAT))

    if read.refines:
        column, row = refined(column, width, 1), refined(row, height, width)
    places = op.Concat(column, row, axis=1) * np.divide(crops.size[::-1], (width, height))
    return _keypoints(op, crops, places.reshape(count, -1, 2), cells.max(1).reshape(count, -1))


def _axis_peaks(op: Ops, read: stages.AxisPeaks, crops: _Crops) -> Results:
    axes = zip(crops.outputs, crops.size[::-1], strict=True)
    places = (_best(op, lines)[..., None] * (side / lines.shape[2]) for lines, side in axes)
    scores = op.Min(*(lines.max(2)[..., 0] for lines in crops.outputs))
    return _keypoints(op, crops, op.Concat(*places, axis=2), scores)


def _keypoints(
    op: Ops, crops: _Crops, points: Value, scores: Value | None, depths: Value | None = None
) -> Results:
    ones = op.Expand(op.constant(1.0), list(points.shape[:2]))
    third = ones[..., None] if depths is None else depths
    return {
        "keypoints": op.Concat(crops.windows.to_frame(points), third, axis=2),
        "keypoint_scores": ones if scores is None else scores,
    }


def _text(op: Ops, read: stages.Text, crops: _Crops) -> Results:
    """Repeats are merged, and then blanks dropped."""
    best = _best(op, crops.joined.reshape(crops.joined.shape[0], -1, read.columns))
    count, steps = best.shape
    before = op.Concat(op.Expand(op.constant(-1.0), [count, 1]), best, axis=1)[:, :steps]
    places, is_used = first_where(op, ~(op.Equal(best, before) | op.Equal(best, read.blank)), steps)
    symbols = best - (best > read.blank).to(FLOAT)
    return {"text": op.Where(is_used, take(op, symbols, places), -1)}


def _best(op: Ops, scores: Value) -> Value:
    """The place of the maximum along the last axis."""
    return op.ArgMax(scores, axis=len(scores.shape) - 1, keepdims=0).to(FLOAT)


_READERS: dict[type[stages.Read], Callable[[Ops, Any, _Crops], Results]] = {
    stages.Vector: _vector,
    stages.BestClass: _best_class,
    stages.Values: _values,
    stages.Points: _points,
    stages.HeatPeaks: _heat_peaks,
    stages.AxisPeaks: _axis_peaks,
    stages.Text: _text,
}
