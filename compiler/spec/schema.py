"""The vocabulary of the language. `None` means that the model's own value stands."""

from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Len, MinLen
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from detc.compiler.spec.values import (
    AnyCase,
    Arguments,
    Between,
    Candidates,
    Color,
    Expect,
    Flag,
    Folder,
    Fraction,
    Name,
    Numbers,
    Offset,
    Output,
    Positive,
    Positives,
    PythonFunction,
    Rounds,
    Rows,
    Side,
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
TargetName = Literal["portable", "onnxruntime", "cuda", "tensorrt", "tensorrt_rtx", "openvino"]


class Section(BaseModel):
    model_config = ConfigDict(
        defer_build=True, frozen=True, strict=True, extra="forbid", allow_inf_nan=False
    )

    alternatives: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Groups of keys that exclude each other."""


Pairs = tuple[tuple[str, str], ...]


class Block(Section):
    def ordered(self) -> Pairs:
        """Steps that would mean something else the other way round."""
        return ()


class Step(Section):
    pass


class Removable(Step):
    off: bool = False


class Anchors(Step):
    sizes: Annotated[
        list[Positives] | None, MinLen(1), Expect("a list of sizes for each level: [[32], [64]]")
    ] = None
    ratios: Annotated[
        Positives | list[Positives] | None,
        Expect("a list of ratios, or such a list for each level"),
    ] = None


class Model(Block):
    alternatives = (("architecture",), ("factory",), ("transformers",), ("onnx",))

    architecture: Annotated[Architecture, AnyCase] | None = None
    transformers: Annotated[
        Name | None, Expect('"owner/name", "owner/name@revision" or a folder in quotes', "text")
    ] = None
    onnx: Annotated[Name | None, Expect("an ONNX file's path in quotes", "text")] = None
    factory: PythonFunction | None = None
    arguments: Arguments | None = None
    weights: Annotated[
        Name | None, Expect("a path in quotes, a torchvision name or `random`", "text")
    ] = None
    weights_key: Annotated[str | None, Expect("a key of the checkpoint, in quotes", "text")] = None
    trust_pickle: Flag = False
    detector: Annotated[
        str | None,
        StringConstraints(pattern=r"^\w+(\.\w+)*$"),
        Expect('an attribute path in quotes, such as "ema.module"', "text"),
    ] = None
    classes: Annotated[
        Annotated[int, Between(1, 100_000)] | Annotated[list[Name], MinLen(1)] | Name | None,
        Expect("a count, a list of names, or a text file's path in quotes", "path"),
    ] = None
    color: Color | None = None
    range: Literal[1, 255] | None = None
    norm_eps: Annotated[float, Ge(0), Expect("a number, 0 or above")] | None = None
    roi_samples: Annotated[int, Between(1, 64)] | None = None
    anchors: Anchors = Field(default_factory=Anchors)


class Input(Block):
    alternatives = (("height", "width"), ("max_height", "max_width"))

    height: Side | None = None
    width: Side | None = None
    max_height: Side | None = None
    max_width: Side | None = None
    batch: Annotated[int, Between(1, 256)] = 1
    channels: Annotated[int, Between(1, 256)] = 3
    dtype: Annotated[Literal["uint8", "float32"], AnyCase] = "uint8"
    range: Literal[1, 255] | None = None
    layout: Annotated[Literal["nhwc", "nchw"], AnyCase] = "nhwc"
    color: Color = "rgb"


class Crop(Removable):
    top: Offset | None = None
    left: Offset | None = None
    height: Side | None = None
    width: Side | None = None


class Normalize(Removable):
    mean: Numbers | None = None
    std: Positives | None = None

    @property
    def statistics(self) -> dict[str, list[float]]:
        """Those that are set, by name."""
        return {name: given for name, given in (("mean", self.mean), ("std", self.std)) if given}


class Resize(Removable):
    alternatives = (("min", "max"), ("height", "width"), ("fit",))

    min: Side | None = None
    max: Annotated[int, Between(1, 1_000_000)] | None = None
    height: Side | None = None
    width: Side | None = None
    fit: Annotated[list[Side] | None, Len(2, 2), Expect("a height and a width: [640, 640]")] = None
    round: Annotated[Literal["down", "nearest", "detr"], AnyCase] | None = None
    multiple: Side | None = None
    filter: Annotated[Literal["linear", "opencv", "antialias"], AnyCase] | None = None


class Pad(Removable):
    alternatives = (("multiple",), ("height", "width"))

    multiple: Side | None = None
    height: Side | None = None
    width: Side | None = None
    place: Annotated[Literal["corner", "center"], AnyCase] | None = None
    fill: Annotated[int, Between(0, 255)] | None = None


class Preprocess(Block):
    crop: Crop = Field(default_factory=Crop)
    normalize: Normalize = Field(default_factory=Normalize)
    resize: Resize = Field(default_factory=Resize)
    pad: Pad = Field(default_factory=Pad)

    @property
    def works_on_pixels(self) -> bool:
        """Whether `resize` or `pad` needs the raw pixels, so that `normalize` comes last."""
        return self.resize.filter in ("opencv", "antialias") or self.pad.fill is not None

    def ordered(self) -> Pairs:
        late = (("resize", "normalize"), ("pad", "normalize"))
        normalizing = late if self.works_on_pixels else (("normalize", "pad"),)
        return (("crop", "resize"), ("crop", "pad"), *normalizing, ("resize", "pad"))


class Columns(Step):
    output: Output | None = None


class HeadBoxes(Columns):
    format: Annotated[Literal["xyxy", "cxcywh"], AnyCase] = "xyxy"
    units: Annotated[Literal["pixels", "fraction"], AnyCase] = "pixels"
    strides: Annotated[list[Side] | None, MinLen(1), Expect("a list of strides: [8, 16, 32]")] = (
        None
    )


class HeadObjectness(Columns):
    function: Annotated[Literal["none", "sigmoid"], AnyCase] = "none"


class HeadScores(Columns):
    function: Annotated[Literal["none", "sigmoid", "softmax"], AnyCase] = "none"
    background: Annotated[Literal["none", "first", "last"], AnyCase] = "none"


class HeadKeypoints(Columns):
    count: Annotated[int, Between(1, 1_000)] | None = None
    values: Literal[3, 2] = 3


class HeadMasks(Columns):
    prototypes: Output | None = None


class Head(Block):
    alternatives = (
        ("function",),
        ("boxes", "objectness", "scores", "labels", "keypoints", "masks"),
    )

    function: PythonFunction | None = None
    select: Annotated[Literal["best", "all"], AnyCase] | None = None
    layout: Annotated[Literal["rows", "columns"], AnyCase] | None = None
    boxes: HeadBoxes = Field(default_factory=HeadBoxes)
    objectness: HeadObjectness = Field(default_factory=HeadObjectness)
    scores: HeadScores = Field(default_factory=HeadScores)
    labels: Columns = Field(default_factory=Columns)
    keypoints: HeadKeypoints = Field(default_factory=HeadKeypoints)
    masks: HeadMasks = Field(default_factory=HeadMasks)


class Top(Step):
    n: Candidates | None = None


class ProposalThreshold(Removable):
    score: Fraction | None = None


class Threshold(Removable):
    score: Annotated[
        Fraction | Annotated[list[Fraction], MinLen(1)] | None,
        Expect("a number from 0 to 1, or a list with one for each class"),
    ] = None


class Limit(Step):
    n: Rows | None = None


class ProposalNms(Step):
    iou: Fraction | None = None
    rounds: Rounds | None = None


_SELECTING = (("top", "nms"), ("top", "limit"), ("nms", "limit"))


class Proposals(Block):
    top: Top = Field(default_factory=Top)
    threshold: ProposalThreshold = Field(default_factory=ProposalThreshold)
    nms: ProposalNms = Field(default_factory=ProposalNms)
    limit: Limit = Field(default_factory=Limit)

    def ordered(self) -> Pairs:
        return _SELECTING


class Only(Removable):
    classes: Annotated[
        list[Annotated[int, Ge(0)] | Name] | None, MinLen(1), Expect("a list of labels or names")
    ] = None


class Nms(Removable):
    iou: Fraction | None = None
    agnostic: Flag = False
    candidates: Candidates | None = None
    rounds: Rounds | None = None


class Restore(Step):
    scale: Annotated[Literal["actual", "nominal"], AnyCase] | None = None
    clip: Flag | None = None


class Masks(Removable):
    form: Annotated[Literal["box", "image"], AnyCase] = "box"
    threshold: Fraction | None = None


class Keypoints(Removable):
    pass


class Postprocess(Block):
    threshold: Threshold = Field(default_factory=Threshold)
    top: Top = Field(default_factory=Top)
    only: Only = Field(default_factory=Only)
    nms: Nms = Field(default_factory=Nms)
    limit: Limit = Field(default_factory=Limit)
    restore: Restore = Field(default_factory=Restore)
    masks: Masks = Field(default_factory=Masks)
    keypoints: Keypoints = Field(default_factory=Keypoints)

    def ordered(self) -> Pairs:
        return (*_SELECTING, ("top", "only"), ("only", "limit"), ("nms", "restore"))


class Export(Block):
    target: Annotated[TargetName, AnyCase] = "portable"
    version: Annotated[
        str | None,
        StringConstraints(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$"),
        Expect('a release number in quotes, such as "10.3"', "text"),
    ] = None
    precision: Annotated[Literal["fp32", "fp16", "int8"], AnyCase] = "fp32"
    calibration: Folder | None = None
    opset: Annotated[int, Between(17, 99)] = 17
    outputs: Annotated[Literal["default", "packed", "deepstream"], AnyCase] = "default"
    forbid: Annotated[list[Name], Expect("a list of ONNX op types")] = []


class Verify(Block):
    images: Folder | None = None
    box_tolerance: Positive | None = None
    score_tolerance: Positive | None = None
    mask_tolerance: Positive | None = None
    keypoint_tolerance: Positive | None = None
    mismatch_tolerance: Fraction | None = None
    ap_tolerance: Positive | None = None


class Settings(Section):
    model: Model = Field(default_factory=Model)
    input: Input = Field(default_factory=Input)
    preprocess: Preprocess = Field(default_factory=Preprocess)
    head: Head = Field(default_factory=Head)
    proposals: Proposals = Field(default_factory=Proposals)
    postprocess: Postprocess = Field(default_factory=Postprocess)
    export: Export = Field(default_factory=Export)
    verify: Verify = Field(default_factory=Verify)
