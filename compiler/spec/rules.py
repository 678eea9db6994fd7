"""What can be wrong between a spec's settings, as far as its text and its files tell."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from detc.compiler.errors import SpecError
from detc.compiler.spec import references, vocabulary
from detc.compiler.spec.spec import Spec
from detc.compiler.targets.catalog import release
from detc.grammar.diagnostics import Diagnostic, suggest
from detc.grammar.source import Span
from detc.runtime.errors import DetcError

Problems = Iterator[Diagnostic]

_PAIRS = [
    ("input", "height", "width"),
    ("input", "max_height", "max_width"),
    ("preprocess.resize", "height", "width"),
    ("preprocess.pad", "height", "width"),
]

# The steps that only some models have, and how those architectures' names begin.
OPTIONAL_STEPS = {
    "proposals": ("fasterrcnn", "maskrcnn", "keypointrcnn"),
    "postprocess.top": ("retinanet", "fcos", "ssd"),
    "postprocess.masks": ("maskrcnn",),
    "postprocess.keypoints": ("keypointrcnn",),
    "model.anchors": ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet", "fcos"),
}


def check_rules(spec: Spec, refused: set[str], *, misnamed: bool, live: bool) -> list[Diagnostic]:
    """One mistake gets one message: rules that an earlier error would mislead are skipped."""
    rules: list[tuple[Callable[[Spec], Problems], bool]] = [
        (_alternatives, True),
        (_input, not misnamed),
        (_model, not misnamed and not live),
        (_files, not live),
        (_steps, not live),
        (_outputs, not live),
        (_classes, True),
        (_channels, not {"input.channels", "input.dtype"} & refused),
        (_crop, True),
        (_target, "export.target" not in refused),
        (_calibration, not misnamed and "export.calibration" not in refused),
        (_forbid, True),
    ]
    found: list[Diagnostic] = []
    for rule in (rule for rule, applies in rules if applies):
        try:
            found.extend(rule(spec))
        except SpecError as error:
            found.extend(error.diagnostics)
    return found


def _alternatives(spec: Spec) -> Problems:
    for owner in filter(vocabulary.is_section, vocabulary.all_keys()):
        groups = vocabulary.section(owner).alternatives
        given = [[name for name in group if f"{owner}.{name}" in spec.spans] for group in groups]
        if given and all(given):
            message = f"`{given[0][0]}` and `{given[1][0]}` exclude each other"
            yield spec.problem(f"{owner}.{given[1][0]}", message, "keep one of them")


def _input(spec: Spec) -> Problems:
    if not any(f"input.{name}" in spec.spans for pair in _PAIRS[:2] for name in pair[1:]):
        hint = "give `input` a `height` and `width`, or a `max_height` and `max_width`"
        yield spec.problem("input", "the spec does not say how large the pictures are", hint)
    for owner, *pair in _PAIRS:
        for given, missing in (pair, reversed(pair)):
            if f"{owner}.{given}" in spec.spans and f"{owner}.{missing}" not in spec.spans:
                yield spec.problem(f"{owner}.{given}", f"`{given}` needs `{missing}`", "add it")
    if spec.uses("postprocess.only") and "postprocess.only.classes" not in spec.spans:
        yield spec.problem("postprocess.only", "`only` needs its classes", "write `only([1, 2])`")


def _model(spec: Spec) -> Problems:
    if "model.factory" in spec.spans:
        if isinstance(references.weights(spec), references.NamedWeights):
            message = "a torchvision name needs an `architecture`"
            yield spec.problem("model.weights", message, "give a file, or load it in the factory")
    elif "model.architecture" not in spec.spans and not _is_pickled(spec):
        hint = "give `model` an `architecture` or a `factory`"
        yield spec.problem("model", "the spec names no model", hint)
    elif "model.weights" not in spec.spans:
        hint = 'add `weights = "file.pth"`, `weights = DEFAULT` or `weights = random`'
        yield spec.problem("model", "the model has no weights", hint)


def _is_pickled(spec: Spec) -> bool:
    in_a_file = isinstance(references.weights(spec), Path | references.HubFile)
    return spec.settings.model.trust_pickle and in_a_file


def _files(spec: Spec) -> Problems:
    """pathlib's own tests raise on a name that is too long."""
    factory = references.factory(spec) or (None,)
    for key, path in (("model.factory", factory[0]), ("model.weights", references.weights(spec))):
        if isinstance(path, Path) and not os.path.isfile(path):  # noqa: PTH113
            yield spec.problem(key, f"there is no file {path}", "paths are relative to this file")


def _steps(spec: Spec) -> Problems:
    architecture = spec.settings.model.architecture
    for step, owners in OPTIONAL_STEPS.items():
        if architecture and spec.uses(step) and not architecture.startswith(owners):
            yield lacks(spec, step, architecture)


def _outputs(spec: Spec) -> Problems:
    architecture = spec.settings.model.architecture or ""
    own = {step for step, owners in OPTIONAL_STEPS.items() if architecture.startswith(owners)}
    return unfit_heads(spec, own)


def unfit_heads(spec: Spec, steps: set[str]) -> Problems:
    """Only the default outputs have a place for masks and keypoints."""
    form = spec["export.outputs"]
    for step in ("postprocess.masks", "postprocess.keypoints") if form != "default" else ():
        if step in steps and not spec.is_off(step):
            name = vocabulary.leaf(step)
            hint = f"add `{name}(off)` to `postprocess`"
            yield spec.problem("export.outputs", f"`{form}` has no place for {name}", hint)


def lacks(spec: Spec, step: str, model: str) -> Diagnostic:
    return spec.problem(step, f"{model} has no `{step}`", "remove it")


def _classes(spec: Spec) -> Problems:
    if names := references.class_names(spec):
        references.labels(spec, names)
    yield from ()


def _channels(spec: Spec) -> Problems:
    given = spec.settings.input
    for key in ("preprocess.normalize.mean", "preprocess.normalize.std"):
        if spec[key] and len(spec[key]) != given.channels:
            message = f"`{vocabulary.leaf(key)}` has {len(spec[key])} values"
            hint = f"give one for each of the {given.channels} channels"
            commas = has_decimal_comma(spec.span(key))
            yield spec.problem(key, message, "write decimals with a point" if commas else hint)
    if given.color == "bgr" and given.channels < 3:
        yield spec.problem("input.color", "`bgr` needs at least 3 channels", "remove it")
    if given.dtype == "uint8" and given.range == 1:
        hint = "remove it, or add `dtype = float32`"
        yield spec.problem("input.range", "a `uint8` input's white is 255", hint)


def has_decimal_comma(span: Span) -> bool:
    return bool(re.search(r"(?<![\w.])0,[0-9]", span.text)) and "." not in span.text


def _crop(spec: Spec) -> Problems:
    given, crop = spec.settings.input, spec.settings.preprocess.crop
    if spec.uses("preprocess.crop") and given.max_height:
        hint = "use `height` and `width`, or crop before the model"
        yield spec.problem("preprocess.crop", "`crop` does not go with `max_height`", hint)
    for side, start, length, frame in (
        ("height", crop.top, crop.height, given.height),
        ("width", crop.left, crop.width, given.width),
    ):
        if frame and (end := (start or 0) + (length or 1)) > frame:
            message = f"the crop reaches {end}, past the frame's {side} of {frame}"
            yield spec.problem(f"preprocess.crop.{side}", message, "move it, or make it smaller")


def _target(spec: Spec) -> Problems:
    export = spec.settings.export
    try:
        target = release(export.target, export.version)
    except DetcError as error:
        yield spec.problem("export.version", str(error), "change or remove this")
        return
    if export.precision == "int8" and target.lowering.int8 is None:
        hint = "use `fp16`, or `target = tensorrt`"
        yield spec.problem("export.precision", f"{target.target} has no int8 convolutions", hint)
    if export.opset > target.max_opset:
        hint = "lower it, or name a later `version` of a specific `target`"
        yield spec.problem("export.opset", f"{target} takes opsets up to {target.max_opset}", hint)


def _calibration(spec: Spec) -> Problems:
    if spec["export.precision"] != "int8":
        return
    if spec["export.calibration"] is None:
        hint = 'add `calibration = "folder"`, with pictures like those that it will see'
        yield spec.problem("export.precision", "`int8` needs pictures to calibrate on", hint)
    elif not os.path.isdir(folder := spec.path("export.calibration")):  # noqa: PTH112
        hint = "paths are relative to this file"
        yield spec.problem("export.calibration", f"there is no folder {folder}", hint)


def _forbid(spec: Spec) -> Problems:
    if not spec.settings.export.forbid:
        return
    import onnx  # slow, and most specs forbid nothing

    known = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
    for name in spec.settings.export.forbid:
        if name not in known:
            yield spec.problem("export.forbid", f"ONNX has no op `{name}`", suggest(name, known))
