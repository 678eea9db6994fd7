"""The model's own values, for what a spec leaves out."""

from typing import Any

from detc.compiler.frontends.shared.defaults import Defaults
from detc.compiler.frontends.torchvision.families.family import Family
from detc.compiler.frontends.torchvision.own_code.twin import UNNORMALIZED
from detc.compiler.reference.torchvision.settings import unresized
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF


def from_transform(spec: Spec, transform: Any) -> Defaults:
    found = _normalize(spec, transform) | _resize(spec, transform)
    if not spec.settings.preprocess.pad.height:
        found["preprocess.pad.multiple"] = transform.size_divisible
    return found


def _normalize(spec: Spec, transform: Any) -> Defaults:
    if transform.image_mean is UNNORMALIZED and not spec.uses("preprocess.normalize"):
        return {f"preprocess.normalize.{OFF}": True}
    channels, found = spec.settings.input.channels, {}
    for name, numbers in (("mean", transform.image_mean), ("std", transform.image_std)):
        values = [float(value) for value in numbers]
        found[f"preprocess.normalize.{name}"] = values * channels if len(values) == 1 else values
    return found


def _resize(spec: Spec, transform: Any) -> Defaults:
    given = spec.settings.preprocess.resize
    if transform.resize is unresized and not spec.uses("preprocess.resize"):
        return {f"preprocess.resize.{OFF}": True}
    if given.fit:
        return {}
    if transform.fixed_size and not (given.min or given.max):
        width, height = transform.fixed_size
        return {"preprocess.resize.height": height, "preprocess.resize.width": width}
    if given.height:
        return {}
    return {
        "preprocess.resize.min": transform.min_size[-1],
        "preprocess.resize.max": transform.max_size,
    }


def from_attributes(model: Any, family: Family) -> Defaults:
    found: Defaults = {}
    for attribute in family.attributes:
        value = attribute.read(model)
        if attribute.off_below_zero and value < 0:
            found[f"{attribute.step}.{OFF}"] = True
        else:
            found[attribute.key] = value
    return found
