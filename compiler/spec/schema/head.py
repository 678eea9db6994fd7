"""The `head` block."""

from typing import Annotated, Literal

from annotated_types import MinLen

from detc.compiler.spec.schema.sections import Block, Step, part, setting
from detc.compiler.spec.values import AnyCase, Between, Expect, Output, PythonFunction, Side

_Strides = Annotated[list[Side], MinLen(1), Expect("a list of strides: [8, 16, 32]")]
_APPLIED = "What turns the numbers into scores."


class Columns(Step):
    output: Output | None = setting("Whose columns to take.", unset="the only output")


class Boxes(Columns):
    format: Annotated[Literal["xyxy", "cxcywh"], AnyCase] = setting(
        "Two corners, or a centre and a size.", "xyxy"
    )
    units: Annotated[Literal["pixels", "fraction"], AnyCase] = setting("Of the canvas.", "pixels")
    strides: _Strides | None = setting(
        "The rows are cells of these grids, with an offset and the logarithm of a size."
    )


class Objectness(Columns):
    function: Annotated[Literal["none", "sigmoid"], AnyCase] = setting(_APPLIED, "none")


class Scores(Columns):
    function: Annotated[Literal["none", "sigmoid", "softmax"], AnyCase] = setting(_APPLIED, "none")
    background: Annotated[Literal["none", "first", "last"], AnyCase] = setting(
        "One more column, which is dropped.", "none"
    )


class Keypoints(Columns):
    count: Annotated[int, Between(1, 1_000)] | None = setting("The keypoints of each detection.")
    values: Literal[3, 2] = setting("Of each keypoint. The third is its score.", 3)


class Masks(Columns):
    prototypes: Output | None = setting(
        "The [B,P,H,W] planes that the columns [blend](other-detectors.md#masks)."
    )


class Head(Block):
    alternatives = (
        ("function",),
        ("boxes", "objectness", "scores", "labels", "keypoints", "masks"),
    )

    function: PythonFunction | None = setting(
        "In place of the steps: [your own](other-detectors.md#your-own-function). "
        "**This runs your code.**"
    )
    select: Annotated[Literal["best", "all"], AnyCase] | None = setting(
        "Each row's best class, or every pair of a row and a class.", unset="`best`"
    )
    layout: Annotated[Literal["rows", "columns"], AnyCase] | None = setting(
        "What a detection is, where either axis of an output fits.", unset="the one that fits"
    )
    boxes: Boxes = part(Boxes, "Takes 4 columns.")
    objectness: Objectness = part(Objectness, "Takes 1 column, which multiplies the scores.")
    scores: Scores = part(Scores, "Takes a column for each class, or 1 beside `labels`.")
    labels: Columns = part(
        Columns, "Takes 1 column, where the network has chosen each row's class."
    )
    keypoints: Keypoints = part(
        Keypoints, "Takes `count` times `values` columns, in pixels of the canvas."
    )
    masks: Masks = part(Masks, "Takes a column for each prototype.")
