"""Finds the range of each tensor in the learned layers, by running them on the user's pictures."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, Ops
from detc.compiler.lowering.lower import build, finish
from detc.compiler.planning.plan import Plan, Ranges
from detc.compiler.targets.catalog import release
from detc.runtime.errors import DetcError
from detc.runtime.inputs import Fitted, fit_picture, pack
from detc.runtime.pictures import find_pictures, load_picture
from detc.runtime.runners.ort import CpuRunner

log = logging.getLogger(__name__)
MOST_PICTURES = 256
_KEY = "export.calibration"


def calibrate(plan: Plan) -> Plan:
    """A range is the mean of each batch's extremes, so that one odd picture cannot stretch it."""
    if plan.spec["export.precision"] != "int8":
        return plan
    pictures = _pictures(plan)
    first = next(pictures)  # an empty folder is found before the long work
    runner, names = _watcher(plan)
    total, batches = np.zeros((len(names), 2)), 0
    stream = itertools.chain([first], pictures)
    while batch := list(itertools.islice(stream, plan.input.batch)):
        total += runner.run(pack(batch, plan.input))["ranges"].reshape(-1, 2)
        batches += 1
    if not np.isfinite(total).all():
        raise plan.spec.error(_KEY, "NaN or infinity arose on these pictures", "check them in fp32")
    ranges: dict[str, Ranges] = defaultdict(dict)
    for (step, name), (low, high) in zip(names, (total / batches).tolist(), strict=True):
        ranges[step][name] = (low, high)
    return replace(plan, ranges=dict(ranges))


def _watcher(plan: Plan) -> tuple[CpuRunner, list[tuple[str, str]]]:
    """The model in float, with no Loop to hide a layer, and one more output."""
    op = Ops(release("cuda"), opset=18)
    op.lowering = replace(op.lowering, gather_elements=1 << 22)
    build(op, plan)
    watched = {key: value for key, value in op.learned.items() if value.dtype == FLOAT}
    ends = [
        reduce(value, keepdims=0).reshape(1)
        for value in watched.values()
        for reduce in (op.ReduceMin, op.ReduceMax)
    ]
    op.output("ranges", op.Concat(*ends, axis=0))
    return CpuRunner(ir.to_proto(finish(op)).SerializeToString()), list(watched)


def _pictures(plan: Plan) -> Iterator[Fitted]:
    try:
        paths = list(find_pictures([plan.spec.path(_KEY)]))
        paths = paths[:: -(-len(paths) // MOST_PICTURES)]
        for number, path in enumerate(paths, 1):
            log.info("Calibrating on picture %d of %d", number, len(paths))
            yield fit_picture(load_picture(path, plan.input.channels), plan.input, "letterbox")
    except DetcError as error:
        raise plan.spec.error(_KEY, str(error), "give a folder of readable pictures") from None
