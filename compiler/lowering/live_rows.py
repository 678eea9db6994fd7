"""Runs a head on the detections: with a Loop, only on as many as the pictures have."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import while_needed
from detc.compiler.graph.value import Traced, map_values
from detc.compiler.lowering.data import Detections, Flags
from detc.compiler.ops.select import DEAD, extend

_ROWS_PER_TRIP = 8


@dataclass(frozen=True)
class Predicted(Traced):
    values: list[Value]
    """[B,N,...] each."""
    flags: Flags


RowHead = Callable[[Value, Value], Predicted]
"""Of [B,N,4] corners and [B,N] classes."""


def on_detections(op: Ops, found: Detections, head: RowHead) -> Predicted:
    (batch, rows), corners = found.scores.shape, found.boxes.bounds(op)
    if not op.choices.loops or rows <= _ROWS_PER_TRIP:
        return head(corners, found.classes)
    trips = math.ceil(rows / _ROWS_PER_TRIP)

    def by_trip(value: Value) -> Value:
        return extend(op, value, trips * _ROWS_PER_TRIP).reshape(batch, trips, -1, *value.shape[2:])

    corners, classes = by_trip(corners), by_trip(found.classes)

    def trip(index: Value) -> Predicted:
        results = head(op.Gather(corners, index, axis=1), op.Gather(classes, index, axis=1))
        return map_values(lambda value: value.to(FLOAT), results)

    first_of_each_trip = by_trip((found.scores > DEAD).to(FLOAT))[:, :, 0]
    stacks = while_needed(op, first_of_each_trip.max(0)[0] > 0, trip)
    return Predicted(
        [_by_picture(stack)[:, :rows] for stack in stacks.values],
        map_values(lambda hits: hits.max(0)[0] > 0, stacks.flags),
    )


def _by_picture(stack: Value) -> Value:
    """[trips,B,N,...] -> [B,trips*N,...]."""
    _, batch, _, *rest = stack.shape
    return stack.transpose(1, 0, *range(2, len(stack.shape))).reshape(batch, -1, *rest)
