"""From a program to a model that its target takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import onnx_ir as ir

from detc.compiler.common.errors import SpecError, TargetError
from detc.compiler.common.quiet import quiet
from detc.compiler.driver.calibrating import goal_of, observe
from detc.compiler.driver.compiled import Compiled
from detc.compiler.driver.legality import require_fit, require_legal, require_runnable
from detc.compiler.driver.provenance import with_metadata
from detc.compiler.frontends.interface import Translation
from detc.compiler.graph import marks
from detc.compiler.graph.errors import BadNode, BuildError, NotInOpset, PastLimit
from detc.compiler.lowering.lower import lower
from detc.compiler.passes import sparing
from detc.compiler.passes.definition import Goal
from detc.compiler.passes.manager import legalize
from detc.compiler.passes.parting import find_cuts
from detc.compiler.program import Program
from detc.grammar.diagnostics import closest
from detc.runtime.model.metadata import Cuts
from detc.runtime.system.progress import announce


def compile_and_try(translation: Translation) -> Compiled:
    compiled = compile_translation(translation)
    require_runnable(compiled, translation.program)
    return compiled


def compile_translation(translation: Translation) -> Compiled:
    program = translation.program
    goal = calibrated_goal(program)
    model = lower_to_calls(program)
    parts = make_legal(model, program, goal)
    return with_metadata(model, translation, parts)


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


def make_legal(model: ir.Model, program: Program, goal: Goal) -> Cuts | None:
    """Leaves the model as it is to be stored, and gives the places where it comes apart."""
    announce(f"Checking the graph for {goal.target}")
    with _building(program):
        legalize(model, goal)
    parts = find_cuts(model.graph) if program.is_one_network else None
    require_legal(model, goal, parts, program.at)
    for node in model.graph.all_nodes():
        marks.clear(node)
    return parts


def calibrated_goal(program: Program) -> Goal:
    goal = goal_of(program.export)
    require_fit(program, goal.target)
    if goal.precision != "int8":
        return goal
    with _building(program):
        return replace(goal, observed=observe(program, lower_to_calls))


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
