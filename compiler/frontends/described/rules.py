"""What a described model's spec must say, since there is no model to ask."""

from detc.compiler.common.formulas import Formula
from detc.compiler.common.words import count
from detc.compiler.spec import resources
from detc.compiler.spec.entries import flatten
from detc.compiler.spec.rules import ONE_SIZE, Constraint, Problems, lacks, unfit_heads, unfit_keys
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import ARGUMENTS, INPUTS

_NOT_ITS_OWN = (
    "model.prompts",
    *("model.architecture", "model.processor", "model.roi_samples", "model.anchors", "proposals"),
    "postprocess.restore.fractions",
)
_NOT_FOR_A_FILE = (
    *("model.weights", "model.weights_key", "model.trust_pickle"),
    *("model.detector", "model.norm_eps"),
)
_ONLY_FOR_A_FILE = (INPUTS, "model.picture")
# Each step that must be written, the arguments that will do, and an example.
_NEEDED = {
    "postprocess.threshold": (("score", "off"), "`threshold(0.25)` or `threshold(off)`"),
    "postprocess.nms": (("iou", "off"), "`nms(iou = 0.45)`, or `nms(off)` if it needs none"),
    "postprocess.limit": (("n",), "`limit(100)`, the rows in each output"),
}


def absent_keys(spec: Spec) -> list[str]:
    is_a_file = "model.onnx" in spec.spans
    of_the_source = (*_NOT_FOR_A_FILE, ARGUMENTS) if is_a_file else _ONLY_FOR_A_FILE
    lacking = (name for name, has in _extras(spec).items() if not has)
    return [*_NOT_ITS_OWN, *of_the_source, *(f"postprocess.{name}" for name in lacking)]


def _extras(spec: Spec) -> dict[str, bool]:
    """Whether a function gives keypoints is known only once it has run."""
    may_have_keypoints = spec.uses("head.keypoints") or spec.uses("head.function")
    return {"masks": spec.uses("head.masks"), "keypoints": may_have_keypoints}


def unfit_extras(spec: Spec, *, masks: bool, keypoints: bool) -> Problems:
    for name, has in (("masks", masks), ("keypoints", keypoints)):
        if spec.uses(f"postprocess.{name}") and not has:
            yield lacks(spec, f"postprocess.{name}", "this `head`")
    yield from unfit_heads(spec, masks=masks, keypoints=keypoints)


def _keys(spec: Spec) -> Problems:
    yield from unfit_keys(spec, _NOT_ITS_OWN, "a described model")
    if "model.onnx" in spec.spans:
        yield from unfit_keys(spec, _NOT_FOR_A_FILE, "an ONNX network")
    else:
        yield from unfit_keys(spec, _ONLY_FOR_A_FILE, "a torch module")
    has = _extras(spec)
    if not spec.uses("head.function"):
        yield from unfit_extras(spec, **has)
    if spec.settings.model.color == "bgr" and spec.settings.input.channels < 3:
        yield spec.at("model.color").problem("`bgr` needs at least 3 channels", "remove it")
    if spec.settings.input.max_height and has["masks"]:
        yield spec.at("head.masks").problem("this does not go with `max_height`", ONE_SIZE)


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
    for step, argument in (("keypoints", "count"), ("values", "count")):
        if spec.uses(f"head.{step}") and f"head.{step}.{argument}" not in spec.spans:
            yield spec.at(f"head.{step}").problem(f"`{step}` needs `{argument}`", "add it")
    has_one_output = head.masks.output is not None and not isinstance(head.masks.output, list)
    if spec.uses("head.masks") and head.masks.prototypes is None and not has_one_output:
        hint = "add it, or name the one output that has a plane for each row"
        yield spec.at("head.masks").problem("`masks` needs `prototypes`", hint)
    is_centred = head.boxes.center or head.boxes.size or head.boxes.format == "cxcywh"
    if spec.uses("head.sides") and not is_centred:
        hint = "give `boxes` a `center` and a `size`, or `format = cxcywh`"
        yield spec.at("head.sides").problem("these go with a centre", hint)
    if spec.uses("head.sides") and head.boxes.bins:
        yield spec.at("head.boxes.bins").problem("this does not go with `sides`", "remove it")
    if head.scores.peaks and not spec.uses("head.grid"):
        hint = "add `grid(strides = [4])`"
        yield spec.at("head.scores.peaks").problem("nothing here says which cells are near", hint)
    if spec.uses("head.labels") and (
        head.scores.function == "softmax" or head.scores.background != "none"
    ):
        message = "beside `labels`, `scores` is one column"
        yield spec.at("head.scores").problem(message, "it can have no softmax and no background")
    if head.keypoints.function != "none" and head.keypoints.values == 2:
        message = "with `values = 2`, a keypoint has no score"
        yield spec.at("head.keypoints.function").problem(message, "remove this")


def _grid(spec: Spec) -> Problems:
    if not spec.uses("head.grid"):
        return
    grid = spec.settings.head.grid
    if not grid.strides:
        yield spec.at("head.grid").problem("`grid` needs `strides`", "add them")
        return
    for name in ("anchors", "per_cell", "offsets"):
        lists = getattr(grid, name)
        if isinstance(lists, list) and len(lists) != len(grid.strides):
            message = f"`strides` has {len(grid.strides)} levels, and `{name}` has {len(lists)}"
            yield spec.at(f"head.grid.{name}").problem(message, "give one for each level")
            return
    counts = list(map(len, grid.anchors)) if grid.anchors else grid.per_cell
    for number, offsets in enumerate(grid.offsets or []):
        rows = counts[number] if isinstance(counts, list) else counts
        if rows and len(offsets) != rows:
            message = f"a cell of stride {grid.strides[number]} has {count(rows, 'row')}"
            hint = f"give an offset for each, not {len(offsets)}"
            yield spec.at("head.grid.offsets").problem(message, hint)


def _formulas(spec: Spec) -> Problems:
    head = spec.settings.head
    has_cells = spec.uses("head.grid")
    sources = {
        "cell": (has_cells, "`grid(strides = [8, 16, 32])`"),
        "stride": (has_cells, "`grid(strides = [8, 16, 32])`"),
        "anchor": ("head.grid.anchors" in spec.spans, "`anchors` to `grid`"),
        "offset": ("head.grid.offsets" in spec.spans, "`offsets` to `grid`"),
        "objectness": (spec.uses("head.objectness"), "`objectness(...)`"),
    }
    for key, formula in flatten(head).items():
        names = formula.names() if isinstance(formula, Formula) else set()
        unknown = [
            name for name, (is_given, _) in sources.items() if name in names and not is_given
        ]
        for name in unknown[:1]:
            message = f"nothing here says what `{name}` is"
            yield spec.at(f"head.{key}").problem(message, f"add {sources[name][1]}")


def _rotation(spec: Spec) -> Problems:
    if not spec.uses("head.angle"):
        return
    steps = spec.settings.postprocess
    unfit = {
        "head.keypoints": spec.uses("head.keypoints") and not steps.keypoints.off,
        "head.masks": spec.uses("head.masks") and not steps.masks.off,
        "postprocess.nms.merge": steps.nms.merge != "none",
        "postprocess.nms.rounds": steps.nms.rounds,
        "postprocess.restore.clip": steps.restore.clip,
        "export.outputs": spec.settings.export.outputs != "default",
    }
    for key in (key for key, is_unfit in unfit.items() if is_unfit):
        yield spec.at(key).problem("this does not go with rotated boxes", "remove it")


RULES = (
    Constraint(_keys),
    Constraint(_model, needs_every_name=True, about_the_model=True),
    Constraint(_complete, needs_every_name=True),
    Constraint(_head, needs=("head.boxes.format", "head.boxes.units"), needs_every_name=True),
    Constraint(_grid, needs=("head.grid.strides",), needs_every_name=True),
    Constraint(_formulas, needs_every_name=True),
    Constraint(_rotation),
)
