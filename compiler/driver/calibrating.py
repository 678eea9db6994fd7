"""Watches each network on the user's pictures, for int8. A stage sees only real crops."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import onnx_ir as ir

from detc.compiler.common import taps
from detc.compiler.common.errors import TargetError
from detc.compiler.common.opset import OPSET
from detc.compiler.lowering.lower import lower_a_stage_alone
from detc.compiler.passes import sparing
from detc.compiler.passes.calibration import NotFinite, calibrate
from detc.compiler.passes.definition import Goal
from detc.compiler.passes.manager import run_passes
from detc.compiler.passes.observed import Observed
from detc.compiler.program import Export, Program
from detc.compiler.program.stages import RunStage
from detc.compiler.targets.catalog import release
from detc.compiler.targets.passes import Pass
from detc.runtime.errors import DetcError
from detc.runtime.pictures.inputs import Fitted, Tensors, fit_picture, pack
from detc.runtime.pictures.loading import load_picture
from detc.runtime.runners.ort import CpuRunner
from detc.runtime.system.progress import announce

Lower = Callable[[Program], ir.Model]

# With no Loop, every layer's tensors are in the main graph, where they can be made outputs.
_FOR_CALIBRATION = Export("onnxruntime", opset=OPSET, forbid=("Loop",))
_MOST_CROPS = 512
_CROPS_AS_A_PICTURE = 16
"""A range is the mean of the pictures' extremes, and a single crop's would be far too narrow."""


def goal_of(export: Export) -> Goal:
    target = release(export.target, export.version)
    return Goal(
        target, export.precision, export.opset, export.forbid, export.quantizes_early_layers
    )


def observe(program: Program, lower: Lower) -> dict[str, list[Observed]]:
    """By each network's step."""
    early = program.export.quantizes_early_layers
    plain = replace(program, export=replace(_FOR_CALIBRATION, quantizes_early_layers=early))
    goal, spared = goal_of(plain.export), program.export.keep_float
    next(_pictures(program))  # a bad picture is found before the long work

    def observed(model: ir.Model, batches: Iterable[Tensors]) -> dict[str, list[Observed]]:
        sparing.spare(model, spared)
        return calibrate(model, goal, batches)

    try:
        found = observed(*_fed(plain.with_only_the_stage(None), program, lower))
        for stage in program.stages:
            crops = _crops(stage, *_fed(plain.with_only_the_stage(stage), program, lower), goal)
            (by_crop,) = observed(lower_a_stage_alone(plain, stage), crops).values()
            found[stage.place.key] = [each.in_groups(_CROPS_AS_A_PICTURE) for each in by_crop]
    except NotFinite:
        message = "NaN or infinity arose on these pictures"
        raise program.at("export.calibration").error(message, "check them in fp32") from None
    return found


def _fed(part: Program, program: Program, lower: Lower) -> tuple[ir.Model, Iterator[Tensors]]:
    try:
        model = lower(smallest := part.for_one_picture())
    except TargetError:  # its network takes only its own batch, which each picture then fills
        model = lower(smallest := part)
    return model, (pack([each], smallest.input, part.controls) for each in _pictures(program))


def _crops(
    stage: RunStage, model: ir.Model, batches: Iterator[Tensors], goal: Goal
) -> Iterator[Tensors]:
    """One at a time. The stage's own network is cut away, since nothing reads it."""
    run_passes(model, goal, [Pass.INLINE])
    tapped = json.loads(model.metadata_props[taps.KEY])
    names = [tapped[tap] for tap in (taps.crops(stage.name), taps.live_crops(stage.name))]
    values = ir.convenience.create_value_mapping(model.graph)
    model.graph.outputs[:] = [values[name] for name in names]
    run_passes(model, goal, [Pass.FOLD, Pass.SIMPLIFY, Pass.EXPAND])
    runner = CpuRunner(ir.to_proto(model).SerializeToString())
    each = (runner.run(feeds).values() for feeds in batches)
    live = (crop for crops, is_live in each for crop in crops[is_live])
    if (first := next(live, None)) is None:
        message = f"the stage `{stage.name}` has nothing to run on in the calibration's pictures"
        raise stage.place.error(message, "add some that show its objects")
    for crop in itertools.islice(itertools.chain([first], live), _MOST_CROPS):
        yield {taps.CANVAS: crop[None]}


def _pictures(program: Program) -> Iterator[Fitted]:
    paths, frame = program.export.calibration, program.input
    try:
        for number, path in enumerate(paths, 1):
            announce("Calibrating on picture", number, len(paths))
            yield fit_picture(load_picture(path, frame.channels), frame, program.fit)
    except DetcError as error:
        hint = "give a folder of readable pictures"
        raise program.at("export.calibration").error(str(error), hint) from None
