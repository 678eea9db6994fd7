"""What a stage's spec must say, and the stages that a detector's spec names."""

import re
from collections.abc import Collection
from typing import NoReturn

from detc.compiler.common.errors import SpecError
from detc.compiler.spec import resources, vocabulary
from detc.compiler.spec.overrides import is_override
from detc.compiler.spec.reading import parse_spec, read_source
from detc.compiler.spec.rules import RULES, Constraint, Problems, unfit_keys
from detc.compiler.spec.schema.stage import READ_STEPS
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import EACH, OFF
from detc.runtime.errors import DetcError

_THE_DETECTORS = ("input", "head", "proposals", "postprocess", "export", "family")
_NOT_ITS_OWN = (
    *("model.architecture", "model.transformers", "model.processor", "model.picture"),
    "model.prompts",
    *("model.roi_samples", "model.anchors", "preprocess.crop", "preprocess.pad"),
    *(f"preprocess.resize.{name}" for name in ("min", "max", "fit", "round", "multiple")),
    *(key for key in vocabulary.all_keys("verify") if key != "verify.reference"),
)
_NEEDED = {
    "region.limit.n": "`limit(16)` to `region`: the most crops of a picture",
    "preprocess.resize.height": "`resize(height = 256, width = 128)` to `preprocess`",
}
_ARGUMENTS = {
    "region.only": "classes",
    "region.threshold": "score",
    "region.least": "pixels",
    "region.align": "template",
    "read.points": "count",
    "read.text": "alphabet",
}
# `detection_scores` is the detector's own tensor, and `NAME_keypoint_scores` another stage's.
_TAKEN_NAME = re.compile(r"detection(_.*)?|.*_keypoint", re.IGNORECASE)


class Stage:
    """Lets `check` and an editor take a stage's spec by itself."""

    @property
    def rules(self) -> tuple[Constraint, ...]:
        return _STAGE_RULES

    def claims(self, spec: Spec) -> bool:
        return spec.is_a_stage

    def absent_keys(self, spec: Spec) -> Collection[str]:
        return (*_THE_DETECTORS, *_NOT_ITS_OWN)

    def translate(self, spec: Spec, live: object | None) -> NoReturn:
        hint = 'name it in a detector\'s `postprocess`, as in `each(mine = "this.det")`'
        raise spec.at("region").error("this is a stage, which needs a detector", hint)


def stages_of(detector: Spec) -> dict[str, Spec]:
    given = detector.settings.postprocess.each or {}
    return {name: _read(detector, name, path) for name, path in given.items() if path != OFF}


def _read(detector: Spec, name: str, written: object) -> Spec:
    place = detector.at(key := f"{EACH}.{name}")
    if not (name.isascii() and name.isidentifier()) or _TAKEN_NAME.fullmatch(name):
        raise place.error(f"a stage cannot be called `{name}`", "its tensors are named after it")
    if not isinstance(written, str):
        raise place.error(f"`{name}` cannot take this value", "give a spec's path in quotes")
    try:
        source = read_source(detector.path(key, written))
    except DetcError as error:
        raise place.error(str(error), "paths are relative to this file") from None
    channels = [f"input.channels={detector.settings.input.channels}"]
    stage = parse_spec(source, channels, lambda spec: _rules_for(spec) if spec.is_a_stage else ())
    if not stage.is_a_stage:
        raise place.error(f"{written} is no stage", "a stage has the blocks `region` and `read`")
    return stage


def _rules_for(stage: Spec) -> tuple[Constraint, ...]:
    return (*RULES, *_STAGE_RULES)


def _stages(detector: Spec) -> Problems:
    """Reading them raises what is wrong in them."""
    stages, outputs = stages_of(detector), detector.settings.export.outputs
    if stages and outputs != "default":
        message = f"`{outputs}` has no place for a stage's results"
        yield detector.at("export.outputs").problem(message, "remove this, or `each`")
    try:
        names = resources.class_names(detector)
    except SpecError:
        return  # another rule reports it
    if names:
        for stage in stages.values():
            resources.labels(stage, names)


def _keys(spec: Spec) -> Problems:
    for block in _THE_DETECTORS:
        if block in spec.spans and not is_override(spec.spans[block]):
            hint = "it belongs in the detector's spec. `region` and `read` make this one a stage's"
            yield spec.at(block).problem(f"a stage has no `{block}`", hint)
    yield from unfit_keys(spec, _NOT_ITS_OWN, "a stage")
    if spec.settings.preprocess.resize.filter not in (None, "opencv"):
        message = "a crop is cut with OpenCV's bilinear filter"
        yield spec.at("preprocess.resize.filter").problem(message, "write `opencv`, or remove this")


def _needed(spec: Spec) -> Problems:
    for key, what in _NEEDED.items():
        if key not in spec.spans:
            yield spec.at(key).problem(f"a stage needs a `{key.split('.')[1]}`", f"add {what}")
    for step, argument in _ARGUMENTS.items():
        if spec.uses(step) and f"{step}.{argument}" not in spec.spans:
            yield spec.at(step).problem(f"`{vocabulary.leaf(step)}` needs `{argument}`", "add it")
    if not (spec.uses("model.onnx") or spec.uses("model.factory")):
        yield spec.at("model").problem("this names no network", "add `onnx` or `factory`")
    if not (spec.uses("region.box") or spec.uses("region.align")):
        yield spec.at("region").problem(
            "nothing says what to cut out", "add `box()` or `align(...)`"
        )
    if not any(spec.uses(f"read.{step}") for step in READ_STEPS):
        hint = f"add one of {', '.join(f'`{step}`' for step in READ_STEPS)}"
        yield spec.at("read").problem("nothing says what the outputs mean", hint)


def _pointless(spec: Spec) -> Problems:
    box, read = spec.settings.region.box, spec.settings.read
    reasons = {
        "region.box.turn": box.snap != "none" and "a slice is upright",
        "region.box.border": box.snap != "none" and "a slice stays inside the frame",
        "region.box.angle": not box.turn and "there is no `turn`",
        "read.points.third": read.points.values == 2 and "a point has 2 `values`",
        "read.peaks.refine": read.peaks.form == "simcc" and "it is for a `heatmap`",
        "model.classes": not spec.uses("read.classes") and "`read` has no `classes`",
    }
    for key, reason in reasons.items():
        if reason and key in spec.spans:
            yield spec.at(key).problem(f"this has no use here, since {reason}", "remove it")


def _alphabet(spec: Spec) -> Problems:
    """Reading it raises what is wrong."""
    resources.alphabet(spec)
    yield from ()


_STAGE_RULES = (
    Constraint(_keys),
    Constraint(_needed, needs_every_name=True),
    Constraint(_pointless, needs_every_name=True),
    Constraint(_alphabet),
)
EVERY_STAGE_IS_SOUND = Constraint(_stages, needs=("input.channels",))
