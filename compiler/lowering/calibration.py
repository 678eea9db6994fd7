"""Finds the range of each tensor in the learned layers, by running them on the user's pictures."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering.lower import build, finish
from detc.compiler.planning.plan import Observed, Plan
from detc.compiler.targets.catalog import release
from detc.runtime.errors import DetcError
from detc.runtime.inputs import Fitted, fit_picture, pack
from detc.runtime.pictures import find_pictures, load_picture
from detc.runtime.runners.ort import CpuRunner

log = logging.getLogger(__name__)
MOST_PICTURES = 256
_KEY = "export.calibration"


def calibrate(plan: Plan) -> Plan:
    """A range is the mean of each picture's extremes, so that one odd picture cannot stretch it."""
    if plan.spec["export.precision"] != "int8":
        return plan
    pictures = _pictures(plan)
    first = next(pictures)  # an empty folder is found before the long work
    single = plan.input.model_copy(update={"batch": 1})  # every learned tensor is held at once
    runner, widths = _watcher(replace(plan, input=single))
    total, count = np.zeros(sum(widths.values())), 0
    for picture in itertools.chain([first], pictures):
        total += runner.run(pack([picture], single))["figures"]
        count += 1
    if not np.isfinite(total).all():
        raise plan.spec.error(_KEY, "NaN or infinity arose on these pictures", "check them in fp32")
    observed: dict[str, dict[str, Observed]] = defaultdict(dict)
    parts = np.split(total / count, np.cumsum(list(widths.values()))[:-1])
    for (step, name), part in zip(widths, parts, strict=True):
        observed[step][name] = Observed(part[0], part[1], part[2:])
    return replace(plan, observed=dict(observed))


def _watcher(plan: Plan) -> tuple[CpuRunner, dict[tuple[str, str], int]]:
    """The model in float, with no Loop to hide a layer, and how many figures each tensor gives."""
    op = Ops(release("onnxruntime"), opset=18, forbid=["Loop"])
    build(op, plan)
    figures = {
        key: _figures(op, value) for key, value in op.learned.items() if value.dtype == FLOAT
    }
    op.output("figures", op.Concat(*figures.values(), axis=0))
    model = ir.to_proto(finish(op)).SerializeToString()
    return CpuRunner(model), {key: value.size for key, value in figures.items()}


def _figures(op: Ops, tensor: Value) -> Value:
    parts = [op.ReduceMin(tensor), op.ReduceMax(tensor)]
    if len(tensor.shape) > 1:
        parts.append(op.ReduceMean(op.ReduceMean(tensor.reshape(*tensor.shape[:2], -1), [2]), [0]))
    return op.Concat(*(part.reshape(-1) for part in parts), axis=0)


def _pictures(plan: Plan) -> Iterator[Fitted]:
    try:
        paths = list(find_pictures([plan.spec.path(_KEY)]))
        paths = paths[:: -(-len(paths) // MOST_PICTURES)]
        for number, path in enumerate(paths, 1):
            log.info("Calibrating on picture %d of %d", number, len(paths))
            yield fit_picture(load_picture(path, plan.input.channels), plan.input, "letterbox")
    except DetcError as error:
        raise plan.spec.error(_KEY, str(error), "give a folder of readable pictures") from None
