"""The `head` block."""

from typing import Annotated, Literal

from annotated_types import Len, MinLen

from detc.compiler.spec.schema.sections import BY_TRAIT, Block, Step, part, setting
from detc.compiler.spec.values import (
    AnyCase,
    AnyFormula,
    Between,
    Expect,
    Fraction,
    Knows,
    Output,
    Positive,
    PythonFunction,
    Side,
)

COLUMN_STEPS = (
    "boxes",
    "sides",
    "objectness",
    "scores",
    "labels",
    "angle",
    "keypoints",
    "masks",
    "values",
)
PLACE = ("cell", "stride", "anchor", "offset", "canvas")
"""What every formula of a position knows."""

_Strides = Annotated[list[Side], MinLen(1), Expect("a list of strides: [8, 16, 32]")]
_Outputs = Annotated[
    Output | Annotated[list[Output], MinLen(1)],
    Expect("an output's name or index, an inner tensor's name, or a list of them"),
]
_Anchor = Positive | Annotated[list[Positive], Len(2, 2)]
_Anchors = Annotated[
    list[Annotated[list[_Anchor], MinLen(1)]],
    MinLen(1),
    Expect("for each level, a list of sides or of [width, height]: [[16, 32], [64, 128]]"),
]
_Offsets = Annotated[
    list[Annotated[list[Annotated[list[float], Len(2, 2)]], MinLen(1)]],
    MinLen(1),
    Expect("for each level, an [x, y] for each of a cell's rows: [[[0.25, 0.5], [0.75, 0.5]]]"),
]
_Count = Annotated[int, Between(1, 1_000)]
_PerCell = Annotated[
    _Count | Annotated[list[_Count], MinLen(1)],
    Expect("a count, or a list with one for each level"),
]
_Order = Annotated[Literal["xy", "yx"], AnyCase]
_Sigmoid = Annotated[Literal["none", "sigmoid"], AnyCase]
_OfCentre = Annotated[AnyFormula, Knows("xy", "wh", *PLACE)]
_OfCorners = Annotated[AnyFormula, Knows("lt", "rb", *PLACE)]
_OfPoint = Annotated[AnyFormula, Knows("xy", *PLACE)]
_OfScores = Annotated[AnyFormula, Knows("objectness", "class")]

_APPLIED = "What turns the numbers into scores."
_FIRST_OF_A_PAIR = "Which comes first in each pair of columns."


class Grid(Step):
    alternatives = (("anchors",), ("per_cell",))

    strides: _Strides | None = setting("One for each level: the side of its cells, in pixels.")
    round: Annotated[Literal["up", "down"], AnyCase] = setting(
        "Whether a last cell that the canvas cuts off is counted, or left out.", "up"
    )
    order: Annotated[Literal["cell", "anchor"], AnyCase] = setting(
        "Which runs outermost within a level. With `anchor`, all cells of the first anchor come "
        "before any of the second.",
        "cell",
    )
    anchors: _Anchors | None = setting("In pixels of the canvas. Each cell has a row for each.")
    per_cell: _PerCell | None = setting("In place of `anchors`: each cell's rows.", unset="`1`")
    offsets: _Offsets | None = setting("What formulas know as `offset`, for each of a cell's rows.")


class Columns(Step):
    output: Annotated[_Outputs | None, BY_TRAIT] = setting(
        "Whose columns to take. A list has an output for each level.", unset="the only output"
    )


class Boxes(Columns):
    alternatives = (
        ("format", "units", "strides"),
        ("center", "size"),
        ("top_left", "bottom_right"),
    )

    format: Annotated[Literal["xyxy", "cxcywh"], AnyCase] = setting(
        "Two corners, or a centre and a size.", "xyxy"
    )
    units: Annotated[Literal["pixels", "fraction"], AnyCase] = setting("Of the canvas.", "pixels")
    strides: _Strides | None = setting(
        "Short for YOLOX's `grid` and formulas: a shift from a cell, and the logarithm of a size."
    )
    bins: Annotated[int, Between(2, 1_000)] | None = setting(
        "Each of the 4 numbers takes so many columns, and is the mean of their softmax."
    )
    order: _Order = setting(_FIRST_OF_A_PAIR, "xy")
    center: _OfCentre | None = setting(
        "In place of `format`: the centre, in pixels of the canvas.", unset="`xy` beside `size`"
    )
    size: _OfCentre | None = setting("The width and the height.", unset="`wh` beside `center`")
    top_left: _OfCorners | None = setting(
        "In place of `center`: one corner.", unset="`lt` beside `bottom_right`"
    )
    bottom_right: _OfCorners | None = setting("The other corner.", unset="`rb` beside `top_left`")

    @property
    def reads_xy(self) -> bool:
        return not self.center or "xy" in self.center.names() | (self.size or self.center).names()


class Sides(Columns):
    count: Literal[2, 1] = setting("A width and a height, or one number for both.", 2)


class Objectness(Columns):
    function: _Sigmoid = setting(_APPLIED, "none")
    threshold: Fraction | None = setting("A row counts only if its objectness is above this.")


class Scores(Columns):
    function: Annotated[Literal["none", "sigmoid", "softmax"], AnyCase] = setting(_APPLIED, "none")
    background: Annotated[Literal["none", "first", "last"], AnyCase] = setting(
        "One more column, which is dropped.", "none"
    )
    peaks: Literal[3, 5, 7] | None = setting(
        "A cell counts for a class only if it is the best of the square of this side around it."
    )


class Keypoints(Columns):
    count: _Count | None = setting("The keypoints of each detection.")
    values: Literal[3, 2] = setting("Of each keypoint. The third is its score.", 3)
    order: _Order = setting(_FIRST_OF_A_PAIR, "xy")
    at: _OfPoint | None = setting("The position, in pixels of the canvas.", unset="`xy`")
    function: _Sigmoid = setting("What turns the third number into a score.", "none")


class Values(Columns):
    count: _Count | None = setting("How many. It is required.")


class Masks(Columns):
    prototypes: Annotated[Output | None, BY_TRAIT] = setting(
        "The [B,P,H,W] planes that the columns [blend](describing.md#masks).",
        unset="`output` has a plane for each row",
    )


class Head(Block):
    alternatives = (("function",), (*COLUMN_STEPS, "grid", "score"))

    function: Annotated[PythonFunction | None, BY_TRAIT] = setting(
        "In place of the steps: [your own](describing.md#your-own-function). "
        "**This runs your code.**"
    )
    select: Annotated[Literal["best", "all"], AnyCase] | None = setting(
        "Each row's best class, or every pair of a row and a class.", unset="`best`"
    )
    layout: Annotated[Annotated[Literal["rows", "columns"], AnyCase] | None, BY_TRAIT] = setting(
        "Where an output fits either way: `rows` if a detection's numbers lie along its last axis.",
        unset="the one that fits",
    )
    grid: Grid = part(
        Grid,
        "Gives each row its place, for [formulas](describing.md#formulas). Levels follow each "
        "other, and a level's cells run across, line by line.",
    )
    boxes: Boxes = part(Boxes, "Takes 4 columns, or 4 times `bins`.")
    sides: Sides = part(
        Sides,
        "Takes the columns of `wh`, where they [lie apart](describing.md#heat-maps). `boxes` then "
        "takes only the 2 of `xy`, or none if its formulas have no `xy`.",
    )
    objectness: Objectness = part(Objectness, "Takes 1 column, which multiplies the scores.")
    scores: Scores = part(Scores, "Takes a column for each class, or 1 beside `labels`.")
    labels: Columns = part(
        Columns, "Takes 1 column, where the network has chosen each row's class."
    )
    angle: Columns = part(
        Columns,
        "Takes 1 column, in radians and clockwise on screen, which makes the boxes "
        "[rotated](describing.md#rotated-boxes).",
    )
    keypoints: Keypoints = part(Keypoints, "Takes `count` times `values` columns.")
    masks: Masks = part(Masks, "Takes a column for each prototype.")
    values: Values = part(
        Values, "Takes `count` columns, which [each detection keeps](outputs.md#further-numbers)."
    )
    score: _OfScores | None = setting("A row's score for a class.", unset="`objectness * class`")
