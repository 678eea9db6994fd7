"""How a compiled model differs from what its spec would give today. Pictures may not show it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from detc.compiler.frontends.interface import CODE_TRAIT, Translation
from detc.compiler.program.preprocess import Crop
from detc.compiler.spec import vocabulary
from detc.compiler.spec.entries import flatten
from detc.compiler.spec.portable import portable
from detc.compiler.spec.reading import parse_stored
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.writing import write_value
from detc.compiler.targets.catalog import release
from detc.compiler.verification.verdict import Check, Result
from detc.runtime.model.metadata import Metadata, Region

# A trait says what such a key came to, whether or not it was written.
_KEYS_OF_TRAITS = {
    "norm_eps": "model.norm_eps",
    "anchors": "model.anchors.",
    "calibration pictures": "export.calibration",
}
_LONGEST_SHOWN = 40


def judge(wanted: Translation, model: Metadata) -> Result:
    found, notes = differences(wanted, model), []
    # A setting changes the calls that a model makes too, and is the better thing to name.
    if not found and wanted.traits.get(CODE_TRAIT) not in (None, model.traits.get(CODE_TRAIT)):
        if obstacle := _why_code_is_not_comparable(wanted, model):
            notes.append(f"only these pictures could show a change in the model's code: {obstacle}")
        else:
            found.append("other code")
    reason = f"the model is stale: it was compiled with {'; '.join(found)}" if found else None
    return replace(Result.of(Check.FRESH, reasons=[reason]), notes=notes)


def _why_code_is_not_comparable(wanted: Translation, model: Metadata) -> str | None:
    """Another release of a library may make other calls for the same layers."""
    if CODE_TRAIT not in model.traits:
        return "the file has no record of it"
    others = (name for name in wanted.libraries if model.versions.get(name) != version(name))
    return next(
        (f"it was compiled with {name} {model.versions.get(name)}" for name in others), None
    )


def differences(wanted: Translation, model: Metadata) -> list[str]:
    return [
        *_in_the_model(wanted, model),
        *_in_the_program(wanted, model),
        *_in_the_settings(wanted, model),
        *_in_the_stages(wanted, model),
    ]


def _in_the_model(wanted: Translation, model: Metadata) -> Iterator[str]:
    if wanted.weights_sha256 != model.weights_sha256:
        yield "other weights"
    for name, ours in wanted.all_traits().items():
        if name != CODE_TRAIT and (theirs := model.traits.get(name, ours)) != ours:
            is_digest = max(len(ours), len(theirs)) > _LONGEST_SHOWN
            yield f"other {name}" if is_digest else f"`{name}` = {theirs}, not {ours}"


def _in_the_program(wanted: Translation, model: Metadata) -> Iterator[str]:
    export, crop = wanted.program.export, wanted.program.find(Crop)
    theirs = f"{model.target} {model.target_version or ''}".strip()
    if theirs != (ours := str(release(export.target, export.version))):
        yield f"`export.target` = {theirs}, not {ours}"
    if model.crop != (region := None if crop is None else crop.region):
        yield f"`preprocess.crop` = {_crop(model.crop)}, not {_crop(region)}"


def _crop(region: Region | None) -> str:
    return "off" if region is None else f"({', '.join(f'{k} = {v}' for k, v in region)})"


def _in_the_settings(wanted: Translation, model: Metadata) -> Iterator[str]:
    names = wanted.program.class_names
    ours = _comparable(portable(wanted.spec.settings, names), names)
    theirs = _comparable(parse_stored(model.spec), names)
    known = tuple(key for trait, key in _KEYS_OF_TRAITS.items() if trait in model.traits)
    for key in ours:
        if ours[key] != theirs[key] and vocabulary.is_compared(key) and not key.startswith(known):
            yield f"`{key}` = {_text(key, theirs[key])}, not {_text(key, ours[key])}"


def _in_the_stages(wanted: Translation, model: Metadata) -> Iterator[str]:
    for stored, stage in zip(model.stages, wanted.stages, strict=False):
        where, abouts = f"in the stage `{stored.name}`", (stored, stage.about)
        theirs, ours = (flatten(parse_stored(each.spec), with_defaults=True) for each in abouts)
        for key in (
            key for key in ours if ours[key] != theirs[key] and vocabulary.is_compared(key)
        ):
            yield f"`{key}` = {_text(key, theirs[key])}, not {_text(key, ours[key])}, {where}"
        if (stored.class_names, stored.alphabet) != (stage.about.class_names, stage.about.alphabet):
            yield f"other classes or another alphabet {where}"


def _comparable(settings: Settings, names: Sequence[str]) -> dict[str, Any]:
    """Two ways to write one thing become one."""
    only, export = settings.postprocess.only.classes, settings.export
    labels = only and [n for n, name in enumerate(names) if n in only or name in only]
    return flatten(settings, with_defaults=True) | {
        "postprocess.only.classes": labels,
        "postprocess.only.off": False,
        "export.keep_float": sorted(set(export.keep_float)) if export.precision != "fp32" else [],
        "export.forbid": sorted(set(export.forbid)),
        "export.calibration": export.calibration if export.precision == "int8" else None,
        "export.early_layers": export.early_layers if export.precision == "int8" else None,
    }


def _text(key: str, value: Any) -> str:
    return "nothing" if value is None else " ".join(write_value(key, value).split())
