"""A spec in full: where each value came from, its program, its passes, and each step's shapes."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from detc.compiler.common.formulas import Formula
from detc.compiler.common.node_names import step_of
from detc.compiler.driver import pipeline
from detc.compiler.driver.provenance import with_metadata
from detc.compiler.frontends.interface import Translation
from detc.compiler.graph.nodes import shape_of
from detc.compiler.passes.manager import passes_for
from detc.compiler.program.listing import ListedStep, listing
from detc.compiler.spec import vocabulary
from detc.compiler.spec.entries import flatten
from detc.compiler.spec.overrides import is_override
from detc.compiler.spec.vocabulary import OFF
from detc.compiler.spec.writing import write_value

_SHAPES_SHOWN, _VALUE_WIDTH = 6, 44


@dataclass(frozen=True)
class Setting:
    value: Any
    origin: str


@dataclass(frozen=True)
class Explanation:
    settings: dict[str, Setting]
    program: list[ListedStep]
    passes: list[str]
    steps: dict[str, list[list[int]]]
    """The shapes of the tensors that leave each step, largest first."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{'setting':30}{'value':{_VALUE_WIDTH}}from"
        for key, setting in self.settings.items():
            text = " ".join(write_value(key, setting.value).split())
            text = text if len(text) < _VALUE_WIDTH else f"{text[: _VALUE_WIDTH - 5]}..."
            yield f"{key:30}{text:{_VALUE_WIDTH}}{setting.origin}"
        yield "\nprogram"
        yield from map(str, self.program)
        yield f"\npasses\n{' > '.join(self.passes)}"
        yield f"\n{'step':30}gives"
        for step, shapes in self.steps.items():
            shown = [str(shape).replace(" ", "") for shape in shapes[:_SHAPES_SHOWN]]
            if len(shapes) > _SHAPES_SHOWN:
                shown.append("...")
            yield f"{step:30}{' '.join(shown)}"


def explain(translation: Translation, graph_file: Path | None = None) -> Explanation:
    """`graph_file` gets the model as it is before any pass, even if its target then refuses it."""
    program = translation.program
    model = pipeline.lower_to_calls(program)
    if graph_file is not None:
        with_metadata(model, _in_fp32(translation)).save(graph_file, force=True)
    goal = pipeline.calibrated_goal(program)
    pipeline.make_legal(model, program, goal)
    passes = [name.value for name in passes_for(goal)]
    return Explanation(dict(_settings(translation)), listing(program), passes, _steps(model))


def _in_fp32(translation: Translation) -> Translation:
    program, settings = translation.program, translation.spec.settings
    if program.export.precision == "fp32":
        return translation
    export = settings.export.model_copy(update={"precision": "fp32"})
    return replace(
        translation,
        program=replace(program, export=replace(program.export, precision="fp32")),
        spec=replace(translation.spec, settings=settings.model_copy(update={"export": export})),
    )


def _settings(translation: Translation) -> Iterator[tuple[str, Setting]]:
    spec, program = translation.spec, translation.program
    values = flatten(spec.settings, with_defaults=True)
    values["model.classes"] = spec.settings.model.classes or len(program.class_names)
    if program.masks is None:
        del values["postprocess.masks.form"]
    for key in vocabulary.all_keys():
        if key.startswith(vocabulary.STAGE_BLOCKS):
            continue
        value = values.get(key)
        if values.get(f"{key}.{OFF}"):
            yield key, Setting(OFF, _origin(translation, f"{key}.{OFF}"))
        elif value is not None and value is not False and (value != [] or key in spec.spans):
            yield (
                key,
                Setting(
                    str(value) if isinstance(value, Formula) else value, _origin(translation, key)
                ),
            )


def _origin(translation: Translation, key: str) -> str:
    if span := translation.spec.spans.get(key):
        return span.source.name if is_override(span) else f"{span.source.name}:{span.line}"
    return "the model" if key in translation.own_keys else "detc's default"


def _steps(model: ir.Model) -> dict[str, list[list[int]]]:
    steps: dict[str, list[list[int]]] = {}
    for node in model.graph:
        step = step_of(node.name) or ""
        for value in node.outputs:
            users = {step_of(user.name) for user in value.consumers()}
            if users - {step} or value.is_graph_output():
                steps.setdefault(step, []).append(list(shape_of(value)))
    return {step: _worth_showing(shapes) for step, shapes in steps.items()}


def _worth_showing(shapes: list[list[int]]) -> list[list[int]]:
    """Flags and sizes, one or two numbers a picture, are left out where a step gives more."""
    distinct = [shape for index, shape in enumerate(shapes) if shape not in shapes[:index]]
    larger = [shape for shape in distinct if math.prod(shape[1:]) > 2]
    return sorted(larger or distinct, key=math.prod, reverse=True)
