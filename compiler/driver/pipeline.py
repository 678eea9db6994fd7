"""From a program to a model that its target takes."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import onnx_ir as ir

from detc.compiler.common.errors import SpecError, TargetError
from detc.compiler.common.opset import OPSET
from detc.compiler.common.quiet import quiet
from detc.compiler.driver.compiled import Compiled
from detc.compiler.driver.legality import require_legal, require_runnable
from detc.compiler.driver.provenance import with_metadata
from detc.compiler.frontends.interface import Translation
from detc.compiler.graph.errors import BadNode, BuildError, NotInOpset, PastLimit
from detc.compiler.lowering.lower import lower
from detc.compiler.passes import sparing
from detc.compiler.passes.calibration import NotFinite, calibrate
from detc.compiler.passes.definition import Goal
from detc.compiler.passes.manager import legalize
from detc.compiler.passes.observed import Observed
from detc.compiler.program import Export, Program
from detc.compiler.targets.catalog import release
from detc.grammar.diagnostics import closest
from detc.runtime.errors import DetcError
from detc.runtime.pictures.inputs import Fitted, fit_picture, pack
from detc.runtime.pictures.loading import load_picture
from detc.runtime.system.progress import announce

# With no Loop, every layer's tensors are in the main graph, where they can be made outputs.
_FOR_CALIBRATION = Export("onnxruntime", opset=OPSET, forbid=("Loop",))


def compile_and_try(translation: Translation) -> Compiled:
    compiled = compile_translation(translation)
    require_runnable(compiled, translation.program)
    return compiled


def compile_translation(translation: Translation) -> Compiled:
    program = translation.program
    goal = calibrated_goal(program)
    model = lower_to_calls(program)
    make_legal(model, program, goal)
    return with_metadata(model, translation)


def lower_to_calls(program: Program) -> ir.Model:
    with _building(program):
        model = lower(program)
    layers = sparing.layers_of(model)
    for pattern in program.export.keep_float:
        if not any(sparing.is_named(layer, pattern) for layer in layers):
            hint = f"their names are like {', '.join(f'`{name}`' for name in layers[-2:])}"
            if near := closest(pattern, layers):
                hint = f"did you mean `{near}`?"
            raise program.at("export.keep_float").error(f"no layer is named `{pattern}`", hint)
    sparing.spare(model, program.export.keep_float)
    return model


def make_legal(model: ir.Model, program: Program, goal: Goal) -> None:
    announce(f"Checking the graph for {goal.target}")
    with _building(program):
        legalize(model, goal)
    require_legal(model, goal, program.at)


def calibrated_goal(program: Program) -> Goal:
    goal = _goal(program.export)
    return replace(goal, observed=_observe(program)) if goal.precision == "int8" else goal


def _goal(export: Export) -> Goal:
    target = release(export.target, export.version)
    return Goal(
        target, export.precision, export.opset, export.forbid, export.quantizes_early_layers
    )


def _observe(program: Program) -> dict[str, list[Observed]]:
    same_layers = replace(
        _FOR_CALIBRATION,
        keep_float=program.export.keep_float,
        quantizes_early_layers=program.export.quantizes_early_layers,
    )
    whole = replace(program, export=same_layers)
    pictures = _calibration_pictures(program)
    first = next(pictures)  # a bad picture is found before the long work
    try:
        model = lower_to_calls(smallest := whole.for_one_picture())
    except TargetError:  # its network takes only its own batch, which each picture then fills
        model = lower_to_calls(smallest := whole)
    batches = (
        pack([picture], smallest.input, program.controls)
        for picture in itertools.chain([first], pictures)
    )
    try:
        with _building(program):
            return calibrate(model, _goal(same_layers), batches)
    except NotFinite:
        message = "NaN or infinity arose on these pictures"
        raise program.at("export.calibration").error(message, "check them in fp32") from None


def _calibration_pictures(program: Program) -> Iterator[Fitted]:
    paths, frame = program.export.calibration, program.input
    try:
        for number, path in enumerate(paths, 1):
            announce("Calibrating on picture", number, len(paths))
            yield fit_picture(load_picture(path, frame.channels), frame, program.fit)
    except DetcError as error:
        hint = "give a folder of readable pictures"
        raise program.at("export.calibration").error(str(error), hint) from None


@contextmanager
def _building(program: Program) -> Iterator[None]:
    """Gives each refusal its place in the spec."""
    try:
        with quiet():
            yield
    except BadNode:
        raise  # detc wrote that node itself
    except BuildError as error:
        place = program.at("export.opset" if isinstance(error, NotInOpset) else error.step)
        problem = place.problem(f"`{error.step}` cannot be lowered: {error.reason}", error.hint)
        kind = SpecError if isinstance(error, PastLimit) else TargetError
        raise kind(problem) from error
