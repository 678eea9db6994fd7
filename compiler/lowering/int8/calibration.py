"""Runs the learned layers in float on the user's pictures, and watches what int8 will round."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.int8.observed import Floats, Observed
from detc.compiler.lowering.lower import build, finish
from detc.compiler.planning.plan import Plan
from detc.compiler.targets.catalog import release
from detc.runtime.errors import DetcError
from detc.runtime.inputs import Fitted, fit_picture, pack
from detc.runtime.pictures import find_pictures, load_picture
from detc.runtime.progress import announce
from detc.runtime.runners.ort import CpuRunner

_MOST_PICTURES = 256
_KEY = "export.calibration"
_SAMPLED_PIXELS = 1024
_MOST_COVARYING = 2048


def calibrate(plan: Plan) -> Plan:
    if plan.spec["export.precision"] != "int8":
        return plan
    pictures = _pictures(plan)
    first = next(pictures)  # an empty folder is found before the long work
    single = plan.input.model_copy(update={"batch": 1})
    runner, watches = _watcher(replace(plan, input=single))
    for picture in itertools.chain([first], pictures):
        figures = runner.run(pack([picture], single))
        if not all(np.isfinite(array).all() for array in figures.values()):
            message = "NaN or infinity arose on these pictures"
            raise plan.spec.error(_KEY, message, "check them in fp32")
        for number, watch in enumerate(watches):
            watch.add(figures[f"figures_{number}"])
    observed: dict[str, list[Observed]] = defaultdict(list)
    for watch in watches:
        observed[watch.step].append(watch.result())
    return replace(plan, observed=observed)


class _Watch:
    """One tensor's figures, picture after picture."""

    def __init__(self, step: str) -> None:
        self.step = step
        self._summaries: list[Floats] = []
        self._covariance: Floats | None = None

    def add(self, figures: Floats) -> None:
        self._summaries.append(figures[:3].copy())
        if len(sample := figures[3:] - figures[2]):
            spread = sample.T @ sample / len(sample)
            self._covariance = spread if self._covariance is None else self._covariance + spread

    def result(self) -> Observed:
        lows, highs, means = np.stack(self._summaries, axis=1)
        return Observed(lows, highs, means.mean(axis=0), self._covariance)


def _watcher(plan: Plan) -> tuple[CpuRunner, list[_Watch]]:
    """The model in float, with no Loop to hide a layer, and an output for each watched tensor."""
    op = Ops(release("onnxruntime"), opset=18, forbid=["Loop"])
    build(op, plan)
    # ONNX Runtime computes the last output first, and can then let go of its tensor.
    for number, (_, value, is_input) in reversed(list(enumerate(op.watched))):
        sampled = is_input and value.shape[1] <= _MOST_COVARYING
        op.output(f"figures_{number}", _figures(op, value, sampled=sampled))
    model = ir.to_proto(finish(op)).SerializeToString()
    runner = CpuRunner(model, "onnxruntime", enable_mem_pattern=False, enable_cpu_mem_arena=False)
    return runner, [_Watch(step) for step, _, _ in op.watched]


def _figures(op: Ops, tensor: Value, *, sampled: bool) -> Value:
    """[N,C,...] -> [3 or more,C]: each channel's low, high and mean, then some of the pixels."""
    pixels = tensor.reshape(*tensor.shape[:2], -1).transpose(1, 0, 2).reshape(tensor.shape[1], -1)
    parts = [reduce(pixels, [1]) for reduce in (op.ReduceMin, op.ReduceMax, op.ReduceMean)]
    if sampled:
        order = np.random.RandomState(0).permutation(pixels.shape[1])
        parts.append(op.Gather(pixels, np.sort(order[:_SAMPLED_PIXELS]), axis=1))
    return op.Concat(*parts, axis=1).transpose(1, 0)


def _pictures(plan: Plan) -> Iterator[Fitted]:
    try:
        paths = list(find_pictures([plan.spec.path(_KEY)]))
        paths = paths[:: -(-len(paths) // _MOST_PICTURES)]
        for number, path in enumerate(paths, 1):
            announce("Calibrating on picture", number, len(paths))
            yield fit_picture(load_picture(path, plan.input.channels), plan.input, "letterbox")
    except DetcError as error:
        raise plan.spec.error(_KEY, str(error), "give a folder of readable pictures") from None
