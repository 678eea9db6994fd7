"""From a row's numbers to pixels of the canvas. Only the rows that are selected are decoded."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.value import Traced
from detc.compiler.ops import boxes
from detc.compiler.ops.boxes import Boxes, Rotated, Upright
from detc.compiler.ops.formulas import evaluate
from detc.compiler.ops.select import take
from detc.compiler.program import kinds
from detc.compiler.program.described import BoxFormulas, Grid, Level, PointFormula
from detc.compiler.program.layers import BoxCode, Distances, Offsets


class EncodedBoxes(Traced, kinds.EncodedBoxes, ABC):
    @abstractmethod
    def decoded(self, op: Ops, rows: Value, labels: Value) -> Boxes:
        """Those of these [B,K] rows and labels."""


@dataclass(frozen=True)
class OnAnchors(EncodedBoxes):
    numbers: Value
    """[B,N,4], or [B,N,classes,4] where each class has its own."""
    anchors: Value
    """[B or 1, N, 4]."""
    code: BoxCode

    def decoded(self, op: Ops, rows: Value, labels: Value) -> Boxes:
        batch, _, *per_class, _ = self.numbers.shape
        index = rows * per_class[0] + labels if per_class else rows
        numbers = take(op, self.numbers.reshape(batch, -1, 4), index)
        return on_anchors(op, self.code, numbers, take(op, self.anchors, rows))


def on_anchors(op: Ops, code: BoxCode, numbers: Value, anchors: Value) -> Boxes:
    match code:
        case Offsets(weights, limit):
            return Upright(
                boxes.decode_boxes(op, numbers, anchors, weights=weights, max_log_scale=limit)
            )
        case Distances(relative):
            return Upright(boxes.decode_distances(op, numbers, anchors, relative=relative))


@dataclass(frozen=True)
class ByFormulas(EncodedBoxes):
    numbers: tuple[Value, ...]
    """[B,N,4], or with bins for each of the 4. Or any [B,N,2], and then sides [B,N,1 or 2]."""
    angles: Value | None
    """[B,N,1]."""
    code: BoxFormulas

    def decoded(self, op: Ops, rows: Value, labels: Value) -> Boxes:
        code, pairs = self.code, self._pairs(op, rows)
        known = dict(zip(("xy", "wh") if code.centred else ("lt", "rb"), pairs, strict=True))
        known |= _surroundings(op, code.grid, rows, code.first.names() | code.second.names())
        first, second = (
            evaluate(op, f, known, (*rows.shape, 2)) for f in (code.first, code.second)
        )
        if self.angles is not None:
            centre, size = (
                (first, second) if code.centred else (0.5 * (first + second), second - first)
            )
            return Rotated(op.Concat(centre, size, take(op, self.angles, rows), axis=2))
        if code.centred:
            return Upright(boxes.from_centres(op, first, second))
        return Upright(op.Concat(first, second, axis=2))

    def _pairs(self, op: Ops, rows: Value) -> list[Value]:
        """Sides with no pair before them stand for both, and no formula reads the first."""
        parts = [take(op, numbers, rows) for numbers in self.numbers]
        if self.code.bins:
            parts = [boxes.mean_of_bins(op, parts[0], self.code.bins)]
        if parts[0].shape[2] == 4:
            parts = [parts[0][..., :2], parts[0][..., 2:]]
        if self.code.y_first:
            parts = [boxes.swapped(op, part) if part.shape[2] == 2 else part for part in parts]
        return [parts[0], parts[-1]]


def decode_points(op: Ops, code: PointFormula, numbers: Value, rows: Value) -> Value:
    """[B,K,P,2] numbers of these [B,K] rows -> pixels."""
    around = _surroundings(op, code.grid, rows, code.at.names())
    known = {name: value[..., None, :] for name, value in around.items()}
    known["xy"] = boxes.swapped(op, numbers) if code.y_first else numbers
    return evaluate(op, code.at, known, numbers.shape)


def _surroundings(op: Ops, grid: Grid, rows: Value, wanted: set[str]) -> dict[str, Value]:
    """What a formula may know of each row's place: [B,K,1 or 2], but for the canvas's [2]."""
    known = {"canvas": op.constant(grid.canvas[::-1], FLOAT)}
    for name in sorted(wanted & {"cell", "stride", "anchor", "offset"}):
        table = np.concatenate([_each_row(level, name, grid.by_anchor) for level in grid.levels])
        known[name] = take(op, op.constant(table[None], FLOAT), rows)
    return known


def _each_row(level: Level, name: str, by_anchor: bool) -> NDArray[np.float64]:
    if by_anchor:
        anchor, down, across = np.indices((level.per_cell, *level.cells)).reshape(3, -1)
    else:
        down, across, anchor = np.indices((*level.cells, level.per_cell)).reshape(3, -1)
    if name == "cell":
        return np.stack([across, down], axis=1).astype(float)
    if name == "stride":
        return np.full((level.rows, 1), level.stride, float)
    return np.array(level.anchors if name == "anchor" else level.offsets, float)[anchor]
