"""A spec and its model to a program, in which nothing is left to a default."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.building.assembly import Assembly
from detc.compiler.frontends.building.geometry import resolve_geometry
from detc.compiler.frontends.interface import Translation
from detc.compiler.frontends.pytorch.networks import network
from detc.compiler.frontends.pytorch.weights import (
    require_float_layers,
    require_numbers,
    weights_hash,
)
from detc.compiler.frontends.shared.defaults import fill
from detc.compiler.frontends.torchvision import defaults
from detc.compiler.frontends.torchvision.families import family_of
from detc.compiler.frontends.torchvision.families.family import Family, Measured
from detc.compiler.frontends.torchvision.loading.model import load_model
from detc.compiler.frontends.torchvision.own_code.twin import make_twins
from detc.compiler.frontends.torchvision.probe import named_features, probe
from detc.compiler.frontends.torchvision.rules import unfit_steps
from detc.compiler.frontends.torchvision.traits import traits
from detc.compiler.frontends.torchvision.trial import judge_own_code
from detc.compiler.program import Program
from detc.compiler.program.layers import Backbone
from detc.compiler.reference.torchvision.model import TorchvisionReference
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.model.contract import is_background
from detc.runtime.system.progress import announce

_SUSPECTS = (
    "check its weights, `norm_eps`, `anchors`, `normalize`, `resize`, `threshold`, `nms` and "
    "`limit`"
)


def translate(written: Spec, live: object | None = None) -> Translation:
    loaded = load_model(written, live)
    announce("Planning")
    twins = make_twins(written, loaded.held)
    model, family = twins.stock, family_of(twins.stock)
    if problems := list(
        unfit_steps(written, family.optional_steps(model), type(loaded.held.detector).__name__)
    ):
        raise SpecError(*problems)
    require_numbers(written, model)
    require_float_layers(written, model)

    of_the_model = defaults.from_transform(written, model.transform)
    of_the_model |= defaults.from_attributes(model, family)
    spec = fill(written, of_the_model)
    geometry = resolve_geometry(spec)
    shapes, code = probe(spec, model, family, geometry.canvas)
    _require_statistics(spec)
    names = _class_names(spec, loaded.class_names, shapes.head.classes)
    only = _only(spec, names, family)
    resources.thresholds(spec, names)
    measured = Measured(model, geometry, shapes, only)
    spec = fill(spec, family.bounds(spec, measured))
    program = _program(spec, family, measured, names)
    reference = TorchvisionReference(written, spec, twins, names)
    return Translation(
        program=program,
        reference=reference,
        spec=spec,
        own_keys=frozenset({*of_the_model, "model.classes"}),
        weights_sha256=weights_hash(model),
        traits=traits(program, model, code),
        suspects=_SUSPECTS,
        libraries=("torch", "torchvision"),
        warnings=(
            *loaded.warnings,
            *_misplaced_background(spec, names, family),
            *judge_own_code(spec, program, twins, reference),
        ),
    )


def _program(spec: Spec, family: Family, measured: Measured, names: list[str]) -> Program:
    steps, layers = (
        Assembly(spec, measured.geometry, len(names)),
        network(measured.model.backbone, _features),
    )
    backbone = Backbone(spec.at("model.backbone"), steps.canvas, layers, measured.shapes.features)
    family.add_steps(steps, measured, steps.add(backbone).result)
    return steps.program(names)


def _features(backbone: Any, canvas: Tensor) -> list[Tensor]:
    return list(named_features(backbone(canvas)).values())


def _require_statistics(spec: Spec) -> None:
    channels = spec.settings.input.channels
    for name, values in spec.settings.preprocess.normalize.statistics.items():
        if len(values) != channels:
            message = f"the model's `{name}` has {len(values)} values, for {channels} channels"
            hint = "give the `normalize(mean = [...], std = [...])` used in training"
            raise spec.at("input.channels").error(message, hint)


def _class_names(spec: Spec, published: list[str] | None, count: int) -> list[str]:
    given = resources.class_count(spec)
    if given is not None and given != count:
        hint = "background counts, at index 0" if given == count - 1 else "index = label"
        raise spec.at("model.classes").error(f"the model has {count} classes, not {given}", hint)
    return resources.class_names(spec) or published or [str(label) for label in range(count)]


def _misplaced_background(spec: Spec, names: list[str], family: Family) -> Iterator[Diagnostic]:
    backgrounds = [label for label, name in enumerate(names) if is_background(name)]
    if family.first_label and backgrounds and backgrounds[0]:
        label = backgrounds[0]
        place = "last" if label == len(names) - 1 else f"label {label}"
        message = f"`{names[label]}` is {place}, but this model's background is label 0"
        hint = f"put it first, or else `{names[0]}` is never reported and other names are one off"
        yield spec.at("model.classes").warning(message, hint)


def _only(spec: Spec, names: list[str], family: Family) -> list[int] | None:
    labels = resources.labels(spec, names)
    if labels and labels[0] < family.first_label:
        message = "label 0 is this model's background, which it never reports"
        raise spec.at("postprocess.only.classes").error(message, "remove it")
    return labels
