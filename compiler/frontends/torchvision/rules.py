"""What a spec's text can show to be wrong for one of torchvision's builders."""

from collections.abc import Collection
from pathlib import Path

from detc.compiler.spec import resources
from detc.compiler.spec.rules import Constraint, Problems, lacks, unfit_heads, unfit_keys
from detc.compiler.spec.schema import Architecture
from detc.compiler.spec.spec import Spec

ANCHORS, PROPOSALS, TOP = "model.anchors", "proposals", "postprocess.top"
MASKS, KEYPOINTS = "postprocess.masks", "postprocess.keypoints"
OPTIONAL_STEPS = (PROPOSALS, TOP, MASKS, KEYPOINTS, ANCHORS)
_NOT_ITS_OWN = (
    *(
        "model.processor",
        "model.prompts",
        "model.color",
        "model.range",
        "preprocess.pad.place",
        "preprocess.pad.fill",
    ),
    *("model.inputs", "model.picture", "postprocess.nms.merge", "postprocess.restore"),
    "export.class_scores",
)

_STEPS_OF: dict[Architecture, set[str]] = {
    "fasterrcnn_resnet50_fpn": {ANCHORS, PROPOSALS},
    "fasterrcnn_resnet50_fpn_v2": {ANCHORS, PROPOSALS},
    "fasterrcnn_mobilenet_v3_large_fpn": {ANCHORS, PROPOSALS},
    "fasterrcnn_mobilenet_v3_large_320_fpn": {ANCHORS, PROPOSALS},
    "maskrcnn_resnet50_fpn": {ANCHORS, PROPOSALS, MASKS},
    "maskrcnn_resnet50_fpn_v2": {ANCHORS, PROPOSALS, MASKS},
    "keypointrcnn_resnet50_fpn": {ANCHORS, PROPOSALS, KEYPOINTS},
    "retinanet_resnet50_fpn": {ANCHORS, TOP},
    "retinanet_resnet50_fpn_v2": {ANCHORS, TOP},
    "fcos_resnet50_fpn": {ANCHORS, TOP},
    "ssd300_vgg16": {TOP},
    "ssdlite320_mobilenet_v3_large": {TOP},
}


def absent_keys(spec: Spec) -> Collection[str]:
    """Without a builder's name, a `head` may yet make this a described model."""
    if (architecture := spec.settings.model.architecture) is None:
        return ()
    steps = set(OPTIONAL_STEPS) - _STEPS_OF[architecture]
    builders_lack = ("head", "model.arguments", "model.detector", "postprocess.nms.off")
    return {*_NOT_ITS_OWN, *steps, *builders_lack}


def unfit_steps(spec: Spec, known_steps: Collection[str], model: str) -> Problems:
    """`own` are the optional steps that the model has."""
    for step in OPTIONAL_STEPS:
        if spec.uses(step) and step not in known_steps:
            yield lacks(spec, step, model)
    yield from unfit_heads(spec, masks=MASKS in known_steps, keypoints=KEYPOINTS in known_steps)


def _steps(spec: Spec) -> Problems:
    if architecture := spec.settings.model.architecture:
        yield from unfit_steps(spec, _STEPS_OF[architecture], architecture)


def _model(spec: Spec) -> Problems:
    if "model.factory" in spec.spans:
        if isinstance(resources.weights(spec), resources.NamedWeights):
            message = "a torchvision name needs an `architecture`"
            hint = "give a file, or load it in the factory"
            yield spec.at("model.weights").problem(message, hint)
    elif "model.architecture" not in spec.spans and not _is_pickled(spec):
        hint = "give `model` an `architecture`, `transformers`, `onnx` or a `factory`"
        yield spec.at("model").problem("the spec names no model", hint)
    elif "model.architecture" in spec.spans and "model.detector" in spec.spans:
        hint = "remove it. `weights_key` chooses among a checkpoint's models"
        yield spec.at("model.detector").problem("a builder's model has no wrapper", hint)
    elif "model.weights" not in spec.spans:
        hint = 'add `weights = "file.pth"`, `weights = DEFAULT` or `weights = random`'
        yield spec.at("model").problem("the model has no weights", hint)


def _own_steps(spec: Spec) -> Problems:
    """torchvision's own code does these, in its one way."""
    yield from unfit_keys(spec, _NOT_ITS_OWN, "a torchvision model")
    if spec.settings.postprocess.nms.off:
        hint = "leave it out to keep the model's own"
        yield spec.at("postprocess.nms.off").problem("`nms` cannot be turned off", hint)


def _is_pickled(spec: Spec) -> bool:
    in_a_file = isinstance(resources.weights(spec), Path | resources.HubFile)
    return spec.settings.model.trust_pickle and in_a_file


RULES = (
    Constraint(_own_steps),
    Constraint(_model, needs_every_name=True, about_the_model=True),
    Constraint(_steps, about_the_model=True),
)
