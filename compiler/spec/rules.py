"""What can be wrong between a spec's settings, as far as its text and its files tell."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from detc.compiler.common.errors import SpecError
from detc.compiler.spec import resources, vocabulary
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic, respelt
from detc.grammar.source import Span

Problems = Iterator[Diagnostic]

ONE_SIZE = "give `input` a `height` and `width`: `run` fits pictures of other sizes"

_PAIRS = [
    ("input", "height", "width"),
    ("input", "max_height", "max_width"),
    ("preprocess.resize", "height", "width"),
    ("preprocess.pad", "height", "width"),
]


@dataclass(frozen=True)
class Constraint:
    """One mistake gets one message, so a rule that an earlier error would mislead is skipped."""

    check: Callable[[Spec], Iterable[Diagnostic]]
    needs: tuple[str, ...] = ()
    """The keys whose values must have been accepted."""
    needs_every_name: bool = False
    """Whether it misses things, which a misspelt name may have been meant for."""
    about_the_model: bool = False
    """Whether it is moot when the caller brings the model."""


def check_rules(
    spec: Spec, rules: Iterable[Constraint], refused: set[str], *, misnamed: bool
) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for rule in rules:
        if refused.intersection(rule.needs) or (misnamed and rule.needs_every_name):
            continue
        try:
            found.extend(rule.check(spec))
        except SpecError as error:
            found.extend(error.diagnostics)
    return found


def _alternatives(spec: Spec) -> Problems:
    for owner in filter(vocabulary.is_section, vocabulary.all_keys()):
        groups = vocabulary.section(owner).alternatives
        given = [[name for name in group if f"{owner}.{name}" in spec.spans] for group in groups]
        if len(given := list(filter(None, given))) > 1:
            message = f"`{given[0][0]}` and `{given[1][0]}` exclude each other"
            yield spec.at(f"{owner}.{given[1][0]}").problem(message, "keep one of them")


def _order(spec: Spec) -> Problems:
    """Within one file. Across files, a step takes the place of the one that it changes."""
    for name, block in spec.settings:
        for before, after in block.ordered():
            if spec.uses(f"{name}.{before}") and spec.uses(f"{name}.{after}"):
                first, second = spec.spans[f"{name}.{before}"], spec.spans[f"{name}.{after}"]
                if first.source is second.source and first.start > second.start:
                    hint = f"move it above line {second.line}"
                    yield Diagnostic(f"`{before}` runs before `{after}`", first, hint)


def _resize(spec: Spec) -> Problems:
    resize, pad = spec.settings.preprocess.resize, spec.settings.preprocess.pad
    if resize.round and (resize.height or (resize.fit and resize.round == "detr")):
        hint = "a stretch is whole already" if resize.height else "it goes with `min` and `max`"
        yield spec.at("preprocess.resize.round").problem(f"`{resize.round}` has no use here", hint)
    if resize.filter == "owlv2" and not spec.settings.model.transformers:
        message = "this filter is only for transformers' OWLv2"
        yield spec.at("preprocess.resize.filter").problem(message, "choose another")
    if not spec.settings.input.max_height:
        return
    is_for_one_size = resize.filter in ("area", "bicubic", "owlv2")
    needs_one_size = {"round": resize.round == "detr", "filter": is_for_one_size}
    for name in (name for name, is_given in needs_one_size.items() if is_given):
        message = f"this `{name}` does not go with `max_height`"
        yield spec.at(f"preprocess.resize.{name}").problem(message, ONE_SIZE)
    if (resize.fit or pad.place == "center") and not (pad.height or resize.height):
        message = "with `max_height`, each picture would have a canvas of its own"
        key = "preprocess.resize.fit" if resize.fit else "preprocess.pad.place"
        yield spec.at(key).problem(message, "give `pad` a `height` and a `width`")


def _format(spec: Spec) -> Problems:
    given = spec.settings.input
    is_yuv = given.format not in ("pixels", "rgba", "bgra")
    for key in () if is_yuv else ("input.matrix", "input.levels"):
        if key in spec.spans:
            yield spec.at(key).problem("this is only for a YUV `format`", "remove it")
    if given.format == "pixels":
        return
    for name, required in {
        "channels": 3,
        "dtype": "uint8",
        "layout": "nhwc",
        "color": "rgb",
    }.items():
        if getattr(given, name) != required:
            message = f"`format = {given.format}` says how the bytes lie already"
            yield spec.at(f"input.{name}").problem(message, f"remove `{name}`")
    sides = ("width",) if given.format in ("yuyv", "uyvy") else ("height", "width")
    for name in (f"{start}{side}" for side in sides for start in ("", "max_")):
        if is_yuv and (getattr(given, name) or 0) % 2:
            message = f"in {given.format}, neighbouring pixels share their colour"
            yield spec.at(f"input.{name}").problem(message, "give an even number")


def _input(spec: Spec) -> Problems:
    sides = ("height", "width", "max_height", "max_width")
    if not (spec.is_a_stage or any(f"input.{name}" in spec.spans for name in sides)):
        hint = "give `input` a `height` and `width`, or a `max_height` and `max_width`"
        yield spec.at("input").problem("the spec does not say how large the pictures are", hint)
    for owner, *pair in _PAIRS:
        for given, missing in (pair, reversed(pair)):
            if f"{owner}.{given}" in spec.spans and f"{owner}.{missing}" not in spec.spans:
                yield spec.at(f"{owner}.{given}").problem(f"`{given}` needs `{missing}`", "add it")
    if spec.uses("postprocess.only") and "postprocess.only.classes" not in spec.spans:
        yield spec.at("postprocess.only").problem(
            "`only` needs its classes", "write `only([1, 2])`"
        )


def _files(spec: Spec) -> Problems:
    """pathlib's own tests raise on a name that is too long."""
    for key, path in resources.model_files(spec).items():
        is_distributed = os.path.isfile(path / ".metadata")  # noqa: PTH113
        if not os.path.isfile(path) and not is_distributed:  # noqa: PTH113
            yield spec.at(key).problem(
                f"there is no file {path}", "paths are relative to this file"
            )


def _arguments(spec: Spec) -> Problems:
    if vocabulary.ARGUMENTS in spec.spans and "model.factory" not in spec.spans:
        yield spec.at(vocabulary.ARGUMENTS).problem("`arguments` need a `factory`", "remove them")


def _further_numbers(spec: Spec) -> Problems:
    export = spec.settings.export
    for name, is_on in (
        ("values", spec.uses("head.values")),
        ("class_scores", export.class_scores),
    ):
        if is_on and export.outputs != "default":
            message = f"`{export.outputs}` has no place for `{name}`"
            yield spec.at("export.outputs").problem(message, "remove one of the two")
    if export.class_scores and spec.uses("head.labels"):
        message = "this network gives only the score of each row's own class"
        yield spec.at("export.class_scores").problem(message, "remove this")


def unfit_heads(spec: Spec, *, masks: bool, keypoints: bool) -> Problems:
    """Only the default outputs have a place for these, where the model has them."""
    steps, outputs = spec.settings.postprocess, spec.settings.export.outputs
    heads = {
        "masks": masks and not steps.masks.off,
        "keypoints": keypoints and not steps.keypoints.off,
    }
    for name, is_on in heads.items():
        if is_on and outputs != "default":
            hint = f"add `{name}(off)` to `postprocess`"
            yield spec.at("export.outputs").problem(f"`{outputs}` has no place for {name}", hint)


def unfit_keys(spec: Spec, keys: Iterable[str], model: str) -> Problems:
    """Those that mean nothing for this kind of model."""
    return (lacks(spec, key, model) for key in keys if spec.uses(key))


def lacks(spec: Spec, step: str, model: str) -> Diagnostic:
    return spec.at(step).problem(f"{model} has no `{step}`", "remove it")


def _classes(spec: Spec) -> list[Diagnostic]:
    """These calls raise what they find."""
    if not spec.is_a_stage and (names := resources.class_names(spec)):
        resources.labels(spec, names)
        resources.thresholds(spec, names)
    return []


def _channels(spec: Spec) -> Problems:
    given = spec.settings.input
    for name, values in spec.settings.preprocess.normalize.statistics.items():
        if len(values) != given.channels:
            place = spec.at(f"preprocess.normalize.{name}")
            hint = f"give one for each of the {given.channels} channels"
            if has_decimal_comma(place.span):
                hint = "write decimals with a point"
            yield place.problem(f"`{name}` has {len(values)} values", hint)
    if given.color == "bgr" and given.channels < 3:
        yield spec.at("input.color").problem("`bgr` needs at least 3 channels", "remove it")
    if given.dtype == "uint8" and given.range == 1:
        hint = "remove it, or add `dtype = float32`"
        yield spec.at("input.range").problem("a `uint8` input's white is 255", hint)


def has_decimal_comma(span: Span) -> bool:
    return bool(re.search(r"(?<![\w.])0,[0-9]", span.text)) and "." not in span.text


def _crop(spec: Spec) -> Problems:
    given, crop = spec.settings.input, spec.settings.preprocess.crop
    if spec.uses("preprocess.crop") and given.max_height:
        hint = "use `height` and `width`, or crop before the model"
        yield spec.at("preprocess.crop").problem("`crop` does not go with `max_height`", hint)
    for side, start, length, frame in (
        ("height", crop.top, crop.height, given.height),
        ("width", crop.left, crop.width, given.width),
    ):
        if frame and (end := (start or 0) + (length or 1)) > frame:
            message = f"the crop reaches {end}, past the frame's {side} of {frame}"
            yield spec.at(f"preprocess.crop.{side}").problem(message, "move it, or make it smaller")


def _calibration(spec: Spec) -> Problems:
    if spec.settings.export.precision != "int8":
        return
    if (folder := resources.calibration(spec)) is None:
        hint = 'add `calibration = "folder"`, with pictures like those that it will see'
        if spec.settings.model.onnx:
            hint += ". If the file is quantised already, remove this: its 8-bit layers stay"
        yield spec.at("export.precision").problem("`int8` needs pictures to calibrate on", hint)
    elif not os.path.isdir(folder):  # noqa: PTH112
        hint = "paths are relative to this file"
        yield spec.at("export.calibration").problem(f"there is no folder {folder}", hint)


def _forbid(spec: Spec) -> Problems:
    if not spec.settings.export.forbid:
        return
    import onnx  # slow, and most specs forbid nothing

    known = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
    for name in spec.settings.export.forbid:
        if name not in known:
            yield respelt(spec.at("export.forbid").problem(f"ONNX has no op `{name}`"), name, known)


RULES = (
    Constraint(_alternatives),
    Constraint(_order, needs=("preprocess.resize.filter", "preprocess.pad.fill")),
    Constraint(_resize),
    Constraint(_format, needs=("input.format",)),
    Constraint(_input, needs_every_name=True),
    Constraint(_files, about_the_model=True),
    Constraint(_arguments, needs_every_name=True, about_the_model=True),
    Constraint(_classes),
    Constraint(_channels, needs=("input.channels", "input.dtype")),
    Constraint(_crop),
    Constraint(_further_numbers),
    Constraint(_calibration, needs=("export.calibration",), needs_every_name=True),
    Constraint(_forbid),
)
