"""Runs a head on the detections: with a Loop, only on as many as the pictures have."""

import math
from collections.abc import Callable
from dataclasses import replace

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import while_needed
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Detections
from detc.compiler.ops.select import DEAD, extend
from detc.runtime.contract import Limit

Head = Callable[[Context, Value, Value], list[Value]]
"""[B,N,4] boxes and [B,N] classes -> [B,N,...] results."""
_ROWS_PER_TRIP = 8


def on_detections(op: Ops, context: Context, found: Detections, head: Head) -> list[Value]:
    batch, rows = found.scores.shape
    if not op.choices.loops or rows <= _ROWS_PER_TRIP:
        return head(context, found.boxes, found.classes)
    trips = math.ceil(rows / _ROWS_PER_TRIP)

    def by_trip(value: Value) -> Value:
        return extend(op, value, trips * _ROWS_PER_TRIP).reshape(batch, trips, -1, *value.shape[2:])

    boxes, classes = by_trip(found.boxes), by_trip(found.classes)
    limits: list[Limit] = []

    def trip(index: Value) -> list[Value]:
        inner = replace(context, limits={})
        results = head(inner, op.Gather(boxes, index, axis=1), op.Gather(classes, index, axis=1))
        limits.extend(inner.limits)
        return [*(hit.to(FLOAT) for hit in inner.limits.values()), *results]

    first_of_each_trip = by_trip((found.scores > DEAD).to(FLOAT))[:, :, 0]
    stacks = while_needed(op, first_of_each_trip.max(0)[0] > 0, trip)
    for limit, hits in zip(limits, stacks, strict=False):
        context.flag(limit, hits.max(0)[0] > 0)
    return [_by_picture(stack)[:, :rows] for stack in stacks[len(limits) :]]


def _by_picture(stack: Value) -> Value:
    """[trips,B,N,...] -> [B,trips*N,...]."""
    _, batch, _, *rest = stack.shape
    return stack.transpose(1, 0, *range(2, len(stack.shape))).reshape(batch, -1, *rest)
