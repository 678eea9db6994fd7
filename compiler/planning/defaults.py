"""Fills in what a spec leaves out: the model's own values, and detc's static bounds."""

from typing import Any

from pydantic import ValidationError

from detc.compiler.families.family import Family
from detc.compiler.planning import knobs
from detc.compiler.spec import vocabulary
from detc.compiler.spec.entries import nest
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF, parent

ROUNDS = 32


def from_transform(spec: Spec, transform: Any) -> dict[str, Any]:
    channels = spec["input.channels"]
    found: dict[str, Any] = {}
    for name, own in (("mean", transform.image_mean), ("std", transform.image_std)):
        values = [float(value) for value in own]
        found[f"preprocess.normalize.{name}"] = values * channels if len(values) == 1 else values
    if transform.fixed_size and not (
        spec["preprocess.resize.min"] or spec["preprocess.resize.max"]
    ):
        found["preprocess.resize.width"], found["preprocess.resize.height"] = transform.fixed_size
    elif not spec["preprocess.resize.height"]:
        found["preprocess.resize.min"] = transform.min_size[-1]
        found["preprocess.resize.max"] = transform.max_size
    if not spec["preprocess.pad.height"]:
        found["preprocess.pad.multiple"] = transform.size_divisible
    return found


def from_family(model: Any, family: Family) -> dict[str, Any]:
    found = {key: knobs.get(model, path) for key, path in family.knobs.items()}
    for key in [key for key in found if key.endswith("threshold.score") and found[key] < 0]:
        found[f"{parent(key)}.{OFF}"] = True
        del found[key]
    return found | {f"{parent(key)}.rounds": ROUNDS for key in found if key.endswith("nms.iou")}


def fill(spec: Spec, defaults: dict[str, Any]) -> Spec:
    """The spec, with each default that it neither overrides nor turns off."""
    given = _flatten(spec.settings.model_dump(exclude_unset=True))
    touched = {parent(key) for key in given}
    values = {
        key: _plain(value)
        for key, value in defaults.items()
        if not given.get(f"{parent(key)}.{OFF}")
        and not (vocabulary.leaf(key) == OFF and parent(key) in touched)
    }
    try:
        return Spec(Settings.model_validate(nest(values | given)), spec.spans)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) + "."
        key = next(key for key in values if place.startswith(f"{key}."))
        hint = f"set it to {vocabulary.expectation(key).description}"
        raise spec.error(key, f"the model's own `{key}` is {values[key]}", hint) from None


def _plain(value: Any) -> Any:
    """Models hold NumPy scalars, and sizes such as 800.0."""
    value = value.item() if hasattr(value, "item") else value
    return int(value) if isinstance(value, float) and value > 1 and value.is_integer() else value


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        flat |= _flatten(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat
