"""Runs a second network on a crop of each chosen detection, and puts its results in their rows."""

from dataclasses import dataclass

import numpy as np

from detc.compiler.common import taps
from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.graph.control import while_needed
from detc.compiler.graph.errors import BuildError
from detc.compiler.graph.value import INT64, map_values
from detc.compiler.lowering import stage_reading
from detc.compiler.lowering.data import Flags, Named, Pictures, Results, Sizes, Taps
from detc.compiler.lowering.networks import run_whole_network
from detc.compiler.ops import crops, image, regions
from detc.compiler.ops.boxes import Rotated, swapped
from detc.compiler.ops.crops import Frames, Windows
from detc.compiler.ops.finite import all_finite
from detc.compiler.ops.select import first_where
from detc.compiler.program.stages import Aligned, AroundTheBox, Choice, RunStage
from detc.runtime.model.carried import stage_tensor
from detc.runtime.model.contract import Limit

_WHOLE_NUMBERS = ("ran", "classes", "text")
_BROKEN = "broken"


@dataclass(frozen=True)
class _Slots:
    """One for each crop that the batch may have."""

    rows: Value
    """[N]: among all the batch's B*K detections."""
    live: Value

    def of(self, rows: Value) -> Value:
        """[B,K,...] -> [N,...]."""
        return rows.op.Gather(rows.reshape(-1, *rows.shape[2:]), self.rows)

    def back(self, op: Ops, values: Value, shape: tuple[int, ...]) -> Value:
        """[N,...] -> [B,K,...], with zeros in the other rows. Idle slots go to a spare row."""
        count, rest = shape[0] * shape[1], values.shape[1:]
        places = op.Where(self.live, self.rows.to(FLOAT), count).to(INT64)[:, None]
        zeros = op.Expand(op.constant(0.0), [count + 1, *rest])
        return op.ScatterND(zeros, places, values)[:count].reshape(*shape, *rest)


def run(
    op: Ops, step: RunStage, frame: Pictures, size: Sizes, restored: Results
) -> tuple[Named, Flags, Taps]:
    slots = _slots(op, step.choice, restored)
    windows = _windows(op, step, slots, size, restored)
    _, height, width, channels = frame.pixels.shape
    white = frame.format.white if frame.format.dtype == "float32" else None
    frames, tapped = Frames(frame.pixels.reshape(-1, channels), height, width, white), {}

    def canvases(windows: Windows) -> Value:
        pixels = _cut(op, step, frames, windows).transpose(0, 2, 3, 1)
        in_levels = frame.format.model_copy(update={"white": 255})
        return image.normalize(op, pixels, in_levels, step.scaling).transpose(0, 3, 1, 2)

    def of_one(slot: Value) -> dict[str, Value]:
        window = map_values(lambda value: op.Gather(value, slot[None]), windows)
        return map_values(lambda value: value[0], _results(op, step, canvases(window), window))

    if op.choices.has_any_loop:
        results = while_needed(op, slots.live, of_one)
    else:
        results = _results(op, step, every := canvases(windows), windows)
        tapped = {taps.crops(step.name): every, taps.live_crops(step.name): slots.live}
    results["ran"] = slots.live.to(FLOAT)
    by_row = {name: slots.back(op, x, restored.scores.shape) for name, x in results.items()}
    flags = Flags({Limit.NON_FINITE: by_row.pop(_BROKEN).max(1) > 0})
    tensors = {
        stage_tensor(step.name, name): values.to(INT32) if name in _WHOLE_NUMBERS else values
        for name, values in by_row.items()
    }
    return Named(tensors), flags, Taps(tapped)


def _slots(op: Ops, choice: Choice, found: Results) -> _Slots:
    is_wanted, (batch, count) = found.alive, found.scores.shape
    if choice.labels is not None:
        matches = op.Equal(found.classes.to(FLOAT)[..., None], op.constant(choice.labels, FLOAT))
        is_wanted = is_wanted & (matches.to(FLOAT).max(2)[..., 0] > 0)
    if choice.threshold is not None:
        is_wanted = is_wanted & (found.scores > choice.threshold)
    if choice.least_side is not None:
        is_wanted = is_wanted & found.boxes.large_enough(choice.least_side)
    rows, live = first_where(op, is_wanted, choice.limit)  # the detections come best first
    rows, live = (rows + np.arange(batch)[:, None] * count).reshape(-1), live.reshape(-1)
    if batch == 1 or not op.choices.has_any_loop:
        return _Slots(rows, live)
    order, live = first_where(op, live[None], live.size)  # a Loop stops at the first idle slot
    return _Slots(op.Gather(rows, order[0]), live[0])


def _windows(op: Ops, step: RunStage, slots: _Slots, size: Sizes, found: Results) -> Windows:
    batch, count = found.scores.shape
    picture = slots.rows / count
    frame = op.Gather(op.Expand(swapped(op, size.values), [batch, 2]), picture)
    points = slots.of(found.keypoints.points) if found.keypoints else None
    if isinstance(rule := step.region, Aligned):
        assert points is not None
        geometry = regions.aligning(op, points, np.array(rule.template))
    elif rule.snap == "none":
        boxes = regions.reshaped(op, _turned(op, rule, slots, found, points), rule, step.crop)
        geometry = regions.as_warps(op, boxes, step.crop)
    else:
        corners = regions.finite(op, _corners(op, rule, slots.of(found.boxes.bounds(op)), step))
        geometry = regions.as_slices(op, corners, frame, step.crop, rounds=rule.snap == "round")
    origin, across, down = (regions.finite(op, pairs) for pairs in geometry)
    return Windows(origin, across, down, frame, picture.to(FLOAT)[:, None])


def _turned(
    op: Ops, rule: AroundTheBox, slots: _Slots, found: Results, points: Value | None
) -> regions.Rectangles:
    describe = regions.of_rotated if isinstance(found.boxes, Rotated) else regions.of_corners
    boxes = describe(op, slots.of(found.boxes.numbers))
    if rule.turn is None:
        return boxes
    assert points is not None
    line = points[:, rule.turn[1]] - points[:, rule.turn[0]]
    directions = regions.directions_by(op, line, rule.degrees)
    return regions.Rectangles(boxes.centres, boxes.sides, directions)


def _corners(op: Ops, rule: AroundTheBox, corners: Value, step: RunStage) -> Value:
    if rule.is_the_box:  # a way through its centre and back could move a corner past a whole number
        return corners
    boxes = regions.reshaped(op, regions.of_corners(op, corners), rule, step.crop)
    return op.Concat(boxes.centres - boxes.sides * 0.5, boxes.centres + boxes.sides * 0.5, axis=1)


def _cut(op: Ops, step: RunStage, frames: Frames, windows: Windows) -> Value:
    rule = step.region
    if isinstance(rule, AroundTheBox) and rule.snap != "none":
        return crops.sliced(op, frames, windows, step.crop)
    repeats = isinstance(rule, AroundTheBox) and rule.border == "repeat"
    return crops.warped(op, frames, windows, step.crop, repeats=repeats)


def _results(op: Ops, step: RunStage, canvases: Value, windows: Windows) -> dict[str, Value]:
    """[N,...] in floats, by the ends of their tensors' names."""
    count = canvases.shape[0]
    outputs = run_whole_network(op, step.network, canvases, singly=step.takes_one_crop)
    raw = {name: value.to(FLOAT) for name, value in zip(step.outputs, outputs, strict=False)}
    for name, value in raw.items():
        if value.shape != (wanted := (count, *step.outputs[name])):
            reason = f"`{name}` is {list(value.shape)}, not {list(wanted)}"
            raise BuildError(op.cursor.step, reason, "the network must keep the batch's first axis")
    results = stage_reading.read_all(op, step, raw, windows)
    is_sound = all_finite(op, count, *raw.values(), *results.values())
    return results | {_BROKEN: (~is_sound).to(FLOAT)[:, 0]}
