"""The `export` and `verify` blocks."""

from typing import Annotated, Literal

from annotated_types import Ge, Le
from pydantic import StringConstraints

from detc.compiler.common.opset import DEFAULT_OPSET
from detc.compiler.spec.schema.sections import BY_CONTRACT, Block, setting
from detc.compiler.spec.values import (
    AnyCase,
    Between,
    Expect,
    Flag,
    Folder,
    Fraction,
    Name,
    Positive,
    PythonFunction,
)

TargetName = Literal[
    "portable", "onnxruntime", "cuda", "tensorrt", "tensorrt_rtx", "openvino", "qnn", "rknn"
]
_Version = Annotated[
    str,
    StringConstraints(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$"),
    Expect('a release number in quotes, such as "10.3"', "text"),
]
_Labels = Annotated[Name, Expect("a COCO file or a folder of YOLO labels, in quotes", "path")]
_Points = Annotated[float, Ge(0), Le(100), Expect("a number from 0 to 100")]
_Adjustable = Annotated[
    list[Annotated[Literal["threshold", "iou"], AnyCase]], Expect("[threshold], [iou] or both")
]
_BY_PRECISION = "by the precision"


class Export(Block):
    target: Annotated[Annotated[TargetName, AnyCase], BY_CONTRACT] = setting(
        "[Where it must run](targets.md). On a CPU, `onnxruntime` is faster than `portable`.",
        "portable",
    )
    version: Annotated[_Version | None, BY_CONTRACT] = setting(
        "The oldest release of the target that must take the model. Not with `portable`.",
        unset="the oldest that detc knows",
    )
    chip: Annotated[Name | None, Expect('a chip in quotes, such as "rk3588"', "text")] = setting(
        "[The NPU's chip](npus.md#chips), for `qnn` and `rknn`."
    )
    precision: Annotated[
        Annotated[Literal["fp32", "fp16", "bf16", "int8"], AnyCase], BY_CONTRACT
    ] = setting("[What the learned layers compute in](targets.md#precision).", "fp32")
    keep_float: Annotated[list[Name], Expect('a list of layers\' names: ["/model.23/*"]')] = (
        setting(
            "[Layers that stay in fp32](targets.md#sparing-layers). In a name, `*` is any text.", []
        )
    )
    calibration: Folder | None = setting("Typical pictures, for `int8`.")
    early_layers: Annotated[Literal["float", "int8"], AnyCase] = setting(
        "In an `int8` model, [the layers up to stride 4](targets.md#int8).", "float"
    )
    opset: Annotated[int, Between(DEFAULT_OPSET, 99)] = setting(
        "Each target has its own highest. `bf16` raises it to 22.", DEFAULT_OPSET
    )
    outputs: Annotated[
        Annotated[Literal["default", "packed", "deepstream"], AnyCase], BY_CONTRACT
    ] = setting("[The form of the outputs](outputs.md#other-forms).", "default")
    class_scores: Annotated[Flag, BY_CONTRACT] = setting(
        "Gives each detection [its score for every class](outputs.md#further-numbers). Not for "
        "torchvision's detectors.",
        False,
    )
    adjustable: Annotated[_Adjustable, BY_CONTRACT] = setting(
        "These become [inputs of the model](cameras.md#controls-at-run-time).", []
    )
    forbid: Annotated[list[Name], Expect("a list of ONNX op types")] = setting(
        "detc lowers around these ops, or names the step that needs one.", []
    )


class Verify(Block):
    images: Folder | None = setting("The pictures to verify on.")
    reference: PythonFunction | None = setting(
        "[Your own code](verification.md#your-own-code), from an RGB picture to boxes, scores and "
        "labels, which the spec must then agree with. **This runs your code.**"
    )
    annotations: _Labels | None = setting("For [AP](verification.md#a-gate-for-ci).")
    min_ap: _Points | None = setting(
        "The least box AP at the spec's threshold, in points of 100. It needs annotations."
    )
    description: Annotated[Literal["tested", "trusted"], AnyCase] = setting(
        "`trusted` skips [the test](verification.md#a-description-that-nothing-confirms) that a "
        "described model's detections behave like objects, as for random weights.",
        "tested",
    )
    box_tolerance: Positive | None = setting(
        "How far a box's side may be off, in the frame's pixels.", unset=_BY_PRECISION
    )
    score_tolerance: Positive | None = setting("How far a score may be off.", unset=_BY_PRECISION)
    mask_tolerance: Positive | None = setting("How far a mask may be off.", unset=_BY_PRECISION)
    keypoint_tolerance: Positive | None = setting(
        "How far a keypoint may be off, in the frame's pixels.", unset=_BY_PRECISION
    )
    vector_tolerance: Positive | None = setting(
        "How far a stage's vector may be off, as a share of its length.", unset=_BY_PRECISION
    )
    mismatch_tolerance: Fraction | None = setting(
        "The share of detections that may differ without an explanation.", unset=_BY_PRECISION
    )
    ap_tolerance: Positive | None = setting(
        "The points of AP, of 100, that may be lost, against a baseline too.", unset=_BY_PRECISION
    )
