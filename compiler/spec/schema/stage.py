"""The `region` and `read` blocks, which only a stage's spec has."""

from typing import Annotated, Literal

from annotated_types import Ge, Len, MinLen

from detc.compiler.spec.schema.postprocess import Labels
from detc.compiler.spec.schema.sections import Block, Step, part, setting
from detc.compiler.spec.values import (
    AnyCase,
    AnyFormula,
    Between,
    Expect,
    Flag,
    Fraction,
    Knows,
    Name,
    Output,
    Positive,
)

READ_STEPS = ("vector", "classes", "values", "points", "peaks", "text")

_Pair = Annotated[list[float], Len(2, 2)]
_Keypoints = Annotated[
    list[Annotated[int, Ge(0)]], Len(2, 2), Expect("the numbers of two keypoints: [0, 1]")
]
_Scale = Annotated[
    Positive | Annotated[list[Positive], Len(2, 2)],
    Expect("a number above 0, or one for the width and one for the height: [1.4, 1.2]"),
]
_Template = Annotated[
    Annotated[Literal["arcface"], AnyCase] | Annotated[list[_Pair], MinLen(2)],
    Expect("`arcface`, or an [x, y] in the crop for each keypoint"),
]
_Outputs = Annotated[
    Output | Annotated[list[Output], MinLen(1)], Expect("an output's name or index, or a list")
]
_Function = Annotated[Literal["none", "sigmoid", "softmax"], AnyCase]
_Alphabet = Annotated[
    Name | Annotated[list[Name], MinLen(1)],
    Expect('its characters in quotes, a list, or a ".txt" file with one symbol a line', "text"),
]
_Blank = Annotated[
    Annotated[int, Ge(0)] | Annotated[Literal["first", "last"], AnyCase],
    Expect("`first`, `last` or a column's number"),
]
_APPLIED = "What is applied to its numbers first."


class Only(Step):
    classes: Labels | None = setting("The detector's classes that it runs on.")


class Threshold(Step):
    score: Fraction | None = setting("It runs only on detections that score above this.")


class Least(Step):
    pixels: Positive | None = setting("The shortest side that a box may have.")


class Limit(Step):
    n: Annotated[int, Between(1, 1_000)] | None = setting("How many, for each picture.")


class Box(Step):
    turn: _Keypoints | None = setting("Turns it by the line from the first to the second.")
    angle: Annotated[float, Expect("a number of degrees")] | None = setting(
        "Where that line points in the crop: 0 is to the right, and 90 is up.", unset="`0`"
    )
    shift: Annotated[_Pair, Expect("shares of its width and its height: [0, -0.5]")] | None = (
        setting("Then moves it, to its own right and down.")
    )
    aspect: Annotated[Literal["stretch", "grow"], AnyCase] = setting(
        "`grow` then lengthens one side, until it has the crop's shape.", "stretch"
    )
    scale: _Scale | None = setting("Then multiplies its sides.", unset="`1`")
    snap: Annotated[Literal["none", "round", "down"], AnyCase] = setting(
        "How its corners become whole. It is then clipped, sliced and resized. With `none` it is "
        "warped.",
        "none",
    )
    border: Annotated[Literal["black", "repeat"], AnyCase] = setting(
        "What a warp finds beyond the frame.", "black"
    )


class Align(Step):
    template: _Template | None = setting("Where the detection's keypoints should come to lie.")


class Region(Block):
    alternatives = (("box",), ("align",))

    only: Only = part(Only, "Leaves out the other classes.")
    threshold: Threshold = part(Threshold, "Leaves out weak detections.")
    least: Least = part(Least, "Leaves out small detections.")
    limit: Limit = part(Limit, "Takes the best of those that are left. It is required.")
    box: Box = part(Box, "Cuts out the detection's box, which is rotated if the detector's are.")
    align: Align = part(
        Align, "In place of `box`: turns, scales and shifts the frame, to fit the keypoints."
    )


class Reading(Step):
    output: Output | None = setting("The output that it takes whole.", unset="the only one")


class Vector(Reading):
    unit: Flag = setting("Whether it is scaled to a length of 1.", False)


class Classes(Reading):
    function: _Function = setting(_APPLIED, "none")


class Values(Step):
    output: _Outputs | None = setting("Those of a list are joined.", unset="the only one")
    function: _Function = setting(_APPLIED, "none")


class Points(Reading):
    count: Annotated[int, Between(1, 10_000)] | None = setting("How many. It is required.")
    values: Literal[2, 3] = setting("The numbers of each.", 2)
    at: Annotated[AnyFormula, Knows("xy", "canvas")] | None = setting(
        "A point in the crop's pixels. `canvas` is the crop's size.", unset="`xy`"
    )
    third: Annotated[Literal["score", "depth"], AnyCase] = setting(
        "What a third number is. A depth is scaled as x is.", "score"
    )


class Peaks(Step):
    output: _Outputs | None = setting(
        "One with a plane for each keypoint. For `simcc`, a list of x's and y's.",
        unset="the only one, or for `simcc` the only two",
    )
    form: Annotated[Literal["heatmap", "simcc"], AnyCase] = setting(
        "A plane for each keypoint, or a line for each of its axes.", "heatmap"
    )
    refine: Annotated[Literal["none", "quarter"], AnyCase] = setting(
        "`quarter` moves a peak by a quarter of a cell towards its higher neighbour.", "none"
    )


class Text(Reading):
    alphabet: _Alphabet | None = setting("The symbols, without the blank. It is required.")
    blank: _Blank = setting("The column of CTC's blank.", "first")


class Read(Block):
    alternatives = (("points",), ("peaks",))

    vector: Vector = part(Vector, "An embedding.")
    classes: Classes = part(Classes, "The best class, and its score.")
    values: Values = part(Values, "Plain numbers.")
    points: Points = part(Points, "Keypoints that the network gives as numbers.")
    peaks: Peaks = part(Peaks, "In place of `points`: keypoints at the maxima of maps.")
    text: Text = part(Text, "A line of text, by greedy CTC from one row of scores for each step.")
