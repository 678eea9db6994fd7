"""The model's own values, for what a spec leaves out."""

from typing import Any

from detc.compiler.frontends.shared.defaults import Defaults
from detc.compiler.frontends.torchvision.families.family import Family
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF


def from_transform(spec: Spec, transform: Any) -> Defaults:
    channels, steps = spec.settings.input.channels, spec.settings.preprocess
    found: Defaults = {}
    for name, own in (("mean", transform.image_mean), ("std", transform.image_std)):
        values = [float(value) for value in own]
        found[f"preprocess.normalize.{name}"] = values * channels if len(values) == 1 else values
    if transform.fixed_size and not (steps.resize.min or steps.resize.max):
        found["preprocess.resize.width"], found["preprocess.resize.height"] = transform.fixed_size
    elif not steps.resize.height:
        found["preprocess.resize.min"] = transform.min_size[-1]
        found["preprocess.resize.max"] = transform.max_size
    if not steps.pad.height:
        found["preprocess.pad.multiple"] = transform.size_divisible
    return found


def from_attributes(model: Any, family: Family) -> Defaults:
    found: Defaults = {}
    for attribute in family.attributes:
        value = attribute.read(model)
        if attribute.off_below_zero and value < 0:
            found[f"{attribute.step}.{OFF}"] = True
        else:
            found[attribute.key] = value
    return found
