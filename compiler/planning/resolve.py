"""Spec and model to plan."""

import torch
from torch import nn

from detc.compiler.errors import SpecError
from detc.compiler.families import family_of
from detc.compiler.loading.model import Loaded
from detc.compiler.planning import defaults
from detc.compiler.planning.geometry import input_format, resolve_geometry
from detc.compiler.planning.plan import Plan
from detc.compiler.planning.probe import probe
from detc.compiler.spec import references
from detc.compiler.spec.cautions import cautions
from detc.compiler.spec.rules import OPTIONAL_STEPS, lacks, unfit_heads
from detc.compiler.spec.spec import Spec
from detc.compiler.targets.catalog import release
from detc.runtime.progress import announce


def resolve(written: Spec, loaded: Loaded) -> Plan:
    announce("Planning")
    model, family = loaded.model, family_of(loaded.model)
    _check_steps(written, family.steps(model), type(model).__name__)
    _check_weights(written, model)

    form = input_format(written)
    own = defaults.from_transform(written, model.transform) | defaults.from_family(model, family)
    spec = defaults.fill(written, own)
    geometry = resolve_geometry(spec, form)
    shapes = probe(spec, model, family, geometry.canvas)
    _check_statistics(spec)
    names = _class_names(spec, loaded.class_names, shapes.classes)
    only = references.labels(spec, names)
    if only and only[0] < family.first_label:
        message = "label 0 is this model's background, which it never reports"
        raise spec.error("postprocess.only.classes", message, "remove it")
    spec = defaults.fill(spec, family.settle(spec, model, geometry, shapes))
    target = release(spec["export.target"], spec["export.version"])
    warnings = loaded.warnings + cautions(spec)
    return Plan(written, spec, model, family, form, geometry, shapes, names, only, target, warnings)


def _check_steps(spec: Spec, steps: set[str], model: str) -> None:
    missing = (step for step in OPTIONAL_STEPS if spec.uses(step) and step not in steps)
    if problems := [*(lacks(spec, step, model) for step in missing), *unfit_heads(spec, steps)]:
        raise SpecError(*problems)


def _check_weights(spec: Spec, model: nn.Module) -> None:
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor) and tensor.isnan().any():
            hint = "training diverged: use an earlier checkpoint"
            raise spec.error("model.weights", f"`{name}` holds NaN", hint)


def _check_statistics(spec: Spec) -> None:
    channels = spec["input.channels"]
    for name in ("mean", "std"):
        values = spec[f"preprocess.normalize.{name}"]
        if values and len(values) != channels:
            message = f"the model's `{name}` has {len(values)} values, for {channels} channels"
            hint = "give the `normalize(mean = [...], std = [...])` used in training"
            raise spec.error("input.channels", message, hint)


def _class_names(spec: Spec, published: list[str] | None, count: int) -> list[str]:
    given = references.class_count(spec)
    if given is not None and given != count:
        hint = "background counts, at index 0" if given == count - 1 else "index = label"
        raise spec.error("model.classes", f"the model has {count} classes, not {given}", hint)
    return references.class_names(spec) or published or [str(label) for label in range(count)]
