"""What a described model's spec must say, since there is no model to ask."""

from detc.compiler.spec import resources
from detc.compiler.spec.rules import ONE_SIZE, Problems, Rule, lacks, unfit_heads, unfit_keys
from detc.compiler.spec.spec import Spec

_NOT_ITS_OWN = ("model.architecture", "model.roi_samples", "model.anchors", "proposals")
_NOT_FOR_A_FILE = (
    *("model.weights", "model.weights_key", "model.trust_pickle"),
    *("model.detector", "model.norm_eps"),
)
# Each step that must be written, the arguments that will do, and an example.
_NEEDED = {
    "postprocess.threshold": (("score", "off"), "`threshold(0.25)` or `threshold(off)`"),
    "postprocess.nms": (("iou", "off"), "`nms(iou = 0.45)`, or `nms(off)` if it needs none"),
    "postprocess.limit": (("n",), "`limit(100)`, the rows in each output"),
}


def absent_keys(spec: Spec) -> list[str]:
    for_a_file = (*_NOT_FOR_A_FILE, "model.arguments") if "model.onnx" in spec.spans else ()
    heads = (name for name in ("masks", "keypoints") if not spec.uses(f"head.{name}"))
    return [*_NOT_ITS_OWN, *for_a_file, *(f"postprocess.{name}" for name in heads)]


def _keys(spec: Spec) -> Problems:
    yield from unfit_keys(spec, _NOT_ITS_OWN, "a described model")
    if "model.onnx" in spec.spans:
        yield from unfit_keys(spec, _NOT_FOR_A_FILE, "an ONNX network")
    has = {name: spec.uses(f"head.{name}") for name in ("masks", "keypoints")}
    for name in (name for name in has if spec.uses(f"postprocess.{name}") and not has[name]):
        yield lacks(spec, f"postprocess.{name}", "this `head`")
    yield from unfit_heads(spec, **has)
    if spec.settings.model.color == "bgr" and spec.settings.input.channels < 3:
        yield spec.at("model.color").problem("`bgr` needs at least 3 channels", "remove it")
    if spec.settings.input.max_height:
        nominal = spec.settings.postprocess.restore.scale == "nominal"
        for key, is_used in (("head.masks", has["masks"]), ("postprocess.restore.scale", nominal)):
            if is_used:
                yield spec.at(key).problem("this does not go with `max_height`", ONE_SIZE)


def _model(spec: Spec) -> Problems:
    is_pickled = spec.settings.model.trust_pickle and "model.weights" in spec.spans
    if not (is_pickled or {"model.onnx", "model.factory", "model.architecture"} & set(spec.spans)):
        yield spec.at("model").problem("the spec names no model", "give it `onnx` or a `factory`")
    if isinstance(resources.weights(spec), resources.NamedWeights):
        hint = "give a file, or load it in the factory"
        yield spec.at("model.weights").problem("this is a name of torchvision's", hint)


def _complete(spec: Spec) -> Problems:
    if "model.classes" not in spec.spans:
        hint = 'add `classes = 80` or `classes = "names.txt"`, without a background'
        yield spec.at("model").problem("a described model needs `classes`", hint)
    for step, (arguments, example) in _NEEDED.items():
        if not any(f"{step}.{name}" in spec.spans for name in arguments):
            message = f"a described model has no `{step.partition('.')[2]}` of its own"
            yield spec.at(step).problem(message, f"in `postprocess`, write {example}")
    given = {
        name
        for name in ("min", "max", "height", "fit")
        if f"preprocess.resize.{name}" in spec.spans
    }
    if spec.uses("preprocess.resize") and given in (set(), {"min"}, {"max"}):
        hint = "give `fit = [h, w]`, `height` and `width`, or `min` and `max`"
        yield spec.at("preprocess.resize").problem("`resize` needs its whole size", hint)


def _head(spec: Spec) -> Problems:
    head = spec.settings.head
    if "head.function" in spec.spans:
        return
    if missing := [name for name in ("boxes", "scores") if not spec.uses(f"head.{name}")]:
        message = f"the spec does not say where the network gives its {' and '.join(missing)}"
        hint = "write `head { boxes(format = cxcywh) scores() }`, or let `detc init` draft it"
        yield spec.at("head").problem(message, hint)
    for step, argument in (("keypoints", "count"), ("masks", "prototypes")):
        if spec.uses(f"head.{step}") and f"head.{step}.{argument}" not in spec.spans:
            yield spec.at(f"head.{step}").problem(f"`{step}` needs `{argument}`", "add it")
    if head.boxes.strides and (head.boxes.format, head.boxes.units) != ("cxcywh", "pixels"):
        hint = "write `format = cxcywh`, and no `units`"
        yield spec.at("head.boxes.strides").problem("`strides` decode a centre and a size", hint)
    if spec.uses("head.labels") and (
        head.scores.function == "softmax" or head.scores.background != "none"
    ):
        message = "beside `labels`, `scores` is one column"
        yield spec.at("head.scores").problem(message, "it can have no softmax and no background")


RULES = (
    Rule(_keys),
    Rule(_model, needs_every_name=True, about_the_model=True),
    Rule(_complete, needs_every_name=True),
    Rule(_head, needs=("head.boxes.format", "head.boxes.units"), needs_every_name=True),
)
