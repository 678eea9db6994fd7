"""The `model` block."""

from typing import Annotated, Literal

from annotated_types import Ge, MinLen
from pydantic import StringConstraints

from detc.compiler.spec.schema.sections import (
    BY_CONTRACT,
    BY_TRAIT,
    BY_WEIGHTS,
    Block,
    Step,
    override,
    part,
    setting,
)
from detc.compiler.spec.values import (
    AnyCase,
    Arguments,
    Between,
    Color,
    Expect,
    Flag,
    Name,
    Positives,
    PythonFunction,
)

Architecture = Literal[
    "fasterrcnn_resnet50_fpn",
    "fasterrcnn_resnet50_fpn_v2",
    "fasterrcnn_mobilenet_v3_large_fpn",
    "fasterrcnn_mobilenet_v3_large_320_fpn",
    "maskrcnn_resnet50_fpn",
    "maskrcnn_resnet50_fpn_v2",
    "keypointrcnn_resnet50_fpn",
    "retinanet_resnet50_fpn",
    "retinanet_resnet50_fpn_v2",
    "fcos_resnet50_fpn",
    "ssd300_vgg16",
    "ssdlite320_mobilenet_v3_large",
]
_Builder = Annotated[Architecture, AnyCase, Expect("a builder's name")]
_HubName = Annotated[
    Name, Expect('"owner/name", "owner/name@revision" or a folder in quotes', "text")
]
_OnnxPath = Annotated[Name, Expect("an ONNX file's path in quotes", "text")]
_Tensor = Annotated[Name, Expect("a tensor's name in quotes", "text")]
_Weights = Annotated[Name, Expect("a path in quotes, a torchvision name or `random`", "text")]
_Key = Annotated[str, Expect("a key of the checkpoint, in quotes", "text")]
_Attribute = Annotated[
    str,
    StringConstraints(pattern=r"^\w+(\.\w+)*$"),
    Expect('an attribute path in quotes, such as "ema.module"', "text"),
]
_Classes = Annotated[
    Annotated[int, Between(1, 100_000)] | Annotated[list[Name], MinLen(1)] | Name,
    Expect("a count, a list of names, or a file's path in quotes", "path"),
]
_Prompts = Annotated[list[Name], MinLen(1), Expect('a list of texts, such as ["a cat", "a dog"]')]
_Eps = Annotated[float, Ge(0), Expect("a number, 0 or above")]
_Sizes = Annotated[
    list[Positives], MinLen(1), Expect("a list of sizes for each level: [[32], [64]]")
]
_Ratios = Annotated[
    Positives | list[Positives], Expect("a list of ratios, or such a list for each level")
]


class Anchors(Step):
    sizes: _Sizes | None = override("In pixels of the canvas.")
    ratios: _Ratios | None = override("Height to width.")


class Model(Block):
    alternatives = (("architecture",), ("factory",), ("transformers",), ("onnx",))

    architecture: Annotated[_Builder | None, BY_WEIGHTS] = setting(
        "One of torchvision's [12 builders](models.md#torchvisions-builders)."
    )
    transformers: Annotated[_HubName | None, BY_WEIGHTS] = setting(
        "In place of `architecture`: [a DETR](detrs.md)."
    )
    processor: Annotated[_HubName | None, BY_WEIGHTS] = setting(
        "Where the image processor of a `transformers` model is.", unset="beside the model"
    )
    prompts: _Prompts | None = setting(
        "What an [open-vocabulary](detrs.md#text-prompts) `transformers` model looks for. Each is "
        "a class."
    )
    onnx: Annotated[_OnnxPath | None, BY_WEIGHTS] = setting(
        "In place of `architecture`: a network that is already exported. Needs `head`."
    )
    factory: Annotated[PythonFunction | None, BY_WEIGHTS] = setting(
        "In place of `architecture`: a function that returns a torchvision detector, or with "
        "`head` any module. **This runs your code**, except in `check`, `fmt` and `lsp`."
    )
    arguments: Annotated[Arguments | None, BY_TRAIT] = setting(
        "Passed to the factory, as in `arguments(num_classes = 3, weights = none)`. A bare `none` "
        "is Python's `None`. For `--set`, one is `model.arguments.num_classes`."
    )
    picture: _Tensor | None = setting(
        "The inner tensor of an ONNX network that gets the canvas. All that leads to it is "
        "[cut off](describing.md#files-as-they-come).",
        unset="its input",
    )
    inputs: Arguments | None = setting(
        "What an ONNX network's [further inputs](describing.md#files-as-they-come) are fed, "
        "as in `inputs(orig_target_sizes = width_height)`. Each is a number, a list, `ones`, or "
        "the canvas's `width_height` or `height_width`."
    )
    weights: Annotated[_Weights | None, BY_WEIGHTS] = setting(
        'A [checkpoint](models.md#checkpoints), `COCO_V1`, `DEFAULT`, `"hf://owner/repo/file"`, '
        "or `random` (seed 0). Optional with `factory` and `transformers`."
    )
    weights_key: Annotated[_Key | None, BY_WEIGHTS] = setting(
        "Which model to take, where a checkpoint holds several."
    )
    trust_pickle: Annotated[Flag, BY_WEIGHTS] = setting(
        "Loads a whole pickled model. **This runs the file's code.**", False
    )
    detector: Annotated[_Attribute | None, BY_WEIGHTS] = setting(
        "The detector inside what was loaded. [The wrapper's own code](models.md#your-own-code) "
        "is left out."
    )
    classes: Annotated[_Classes | None, BY_CONTRACT] = setting(
        "Labels count from 0, with the background where the model has one. Names may also come "
        "from [a file](language.md#class-lists).",
        unset="from the weights",
    )
    color: Color | None = setting("The order that a described network is fed.", unset="`rgb`")
    range: Literal[1, 255] | None = setting(
        "What a described network's pictures are multiplied by, after `normalize`.",
        unset="`1`, or `255` if it takes uint8",
    )
    norm_eps: _Eps | None = override(
        "[BatchNorm's eps](models.md#what-a-checkpoint-cannot-tell), which a checkpoint does not "
        "record."
    )
    roi_samples: Annotated[int, Between(1, 64)] | None = setting(
        "A [static bound](outputs.md#static-bounds) on the samples per bin and axis, for a pooler "
        "with an adaptive `sampling_ratio`.",
        unset="what the largest box needs, up to 8",
    )
    anchors: Anchors = part(Anchors, "For weights that were trained with other anchors.")
