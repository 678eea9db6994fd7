"""The `export` and `verify` blocks."""

from typing import Annotated, Literal

from pydantic import StringConstraints

from detc.compiler.spec.schema.sections import Block, setting
from detc.compiler.spec.values import AnyCase, Between, Expect, Folder, Fraction, Name, Positive

TargetName = Literal["portable", "onnxruntime", "cuda", "tensorrt", "tensorrt_rtx", "openvino"]
_Version = Annotated[
    str,
    StringConstraints(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$"),
    Expect('a release number in quotes, such as "10.3"', "text"),
]
_BY_PRECISION = "by the precision"


class Export(Block):
    target: Annotated[TargetName, AnyCase] = setting(
        "[Where it must run](targets.md). On a CPU, `onnxruntime` is faster than `portable`.",
        "portable",
    )
    version: _Version | None = setting(
        "The oldest release of the target that must take the model. Not with `portable`.",
        unset="the oldest that detc knows",
    )
    precision: Annotated[Literal["fp32", "fp16", "int8"], AnyCase] = setting(
        "[What the learned layers compute in](targets.md#precision).", "fp32"
    )
    calibration: Folder | None = setting("Typical pictures, for `int8`.")
    opset: Annotated[int, Between(17, 99)] = setting("Each target has its own highest.", 17)
    outputs: Annotated[Literal["default", "packed", "deepstream"], AnyCase] = setting(
        "[The form of the outputs](outputs.md#other-forms).", "default"
    )
    forbid: Annotated[list[Name], Expect("a list of ONNX op types")] = setting(
        "detc lowers around these ops, or names the step that needs one.", []
    )


class Verify(Block):
    images: Folder | None = setting("The pictures to verify on.")
    box_tolerance: Positive | None = setting(
        "How far a box's side may be off, in the frame's pixels.", unset=_BY_PRECISION
    )
    score_tolerance: Positive | None = setting("How far a score may be off.", unset=_BY_PRECISION)
    mask_tolerance: Positive | None = setting("How far a mask may be off.", unset=_BY_PRECISION)
    keypoint_tolerance: Positive | None = setting(
        "How far a keypoint may be off, in the frame's pixels.", unset=_BY_PRECISION
    )
    mismatch_tolerance: Fraction | None = setting(
        "The share of detections that may differ without an explanation.", unset=_BY_PRECISION
    )
    ap_tolerance: Positive | None = setting(
        "The points of AP, of 100, that may be lost.", unset=_BY_PRECISION
    )
