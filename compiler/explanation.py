"""A plan in full: where each value came from, and what each step hands on."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import onnx_ir as ir

from detc.compiler.graph.builder import step_of
from detc.compiler.planning.plan import Plan
from detc.compiler.spec import vocabulary
from detc.compiler.spec.writing import write_value

_SHAPES_SHOWN, _VALUE_WIDTH = 6, 44


@dataclass(frozen=True)
class Setting:
    value: Any
    origin: str


@dataclass(frozen=True)
class Explanation:
    settings: dict[str, Setting]
    steps: dict[str, list[list[int]]]
    """The shapes of the tensors that leave each step, largest first."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"{'setting':30}{'value':{_VALUE_WIDTH}}from"]
        for key, setting in self.settings.items():
            text = " ".join(write_value(key, setting.value).split())
            text = text if len(text) < _VALUE_WIDTH else f"{text[: _VALUE_WIDTH - 5]}..."
            lines.append(f"{key:30}{text:{_VALUE_WIDTH}}{setting.origin}")
        lines.append(f"\n{'step':30}gives")
        for step, shapes in self.steps.items():
            shown = " ".join(str(shape).replace(" ", "") for shape in shapes[:_SHAPES_SHOWN])
            lines.append(f"{step:30}{shown}{' ...' * (len(shapes) > _SHAPES_SHOWN)}")
        return "\n".join(lines)


def explain(plan: Plan, model: ir.Model) -> Explanation:
    return Explanation(dict(_settings(plan)), _steps(model))


def _settings(plan: Plan) -> Iterator[tuple[str, Setting]]:
    spec = plan.spec
    for key in vocabulary.all_keys():
        step = vocabulary.parent(key)
        if vocabulary.is_section(key):
            if spec.is_off(key):
                yield key, Setting(vocabulary.OFF, _origin(plan, f"{key}.{vocabulary.OFF}"))
        elif key == "model.classes":
            yield key, Setting(spec[key] or len(plan.class_names), _origin(plan, key))
        elif spec[key] not in (None, []) or key in spec.spans:
            present = step != "postprocess.masks" or plan.has(step)
            if present and spec[key] is not False:
                yield key, Setting(spec[key], _origin(plan, key))


def _origin(plan: Plan, key: str) -> str:
    if span := plan.written.spans.get(key):
        name = span.source.name
        return name if name == "--set" else f"{name}:{span.line}"
    own = key in plan.family.knobs or key.startswith("preprocess.")
    return "the model" if own or key.endswith(("classes", ".off")) else "detc's default"


def _steps(model: ir.Model) -> dict[str, list[list[int]]]:
    steps: dict[str, list[list[int]]] = {}
    for node in model.graph:
        step = step_of(node.name or "")
        for value in node.outputs:
            users = {step_of(user.name or "") for user in value.consumers()}
            if value.shape is not None and (users - {step} or value.is_graph_output()):
                steps.setdefault(step, []).append(list(value.shape.numpy()))
    return {step: _worth_showing(shapes) for step, shapes in steps.items()}


def _worth_showing(shapes: list[list[int]]) -> list[list[int]]:
    """Flags and sizes, one or two numbers a picture, are left out where a step gives more."""
    distinct = [shape for index, shape in enumerate(shapes) if shape not in shapes[:index]]
    larger = [shape for shape in distinct if math.prod(shape[1:]) > 2]
    return sorted(larger or distinct, key=math.prod, reverse=True)
