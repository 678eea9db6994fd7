"""The steps of a detector that is one network, and a description of what its outputs mean."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.common.formulas import Formula, Operation, Variable
from detc.compiler.program import kinds
from detc.compiler.program.geometry import Size
from detc.compiler.program.network import Network, Shape
from detc.compiler.program.step import Ref, Result, Step

Activation = Literal["none", "sigmoid", "softmax"]
Layout = Literal["rows", "columns", "planes", "anchor planes"]
"""[B,...,C], [B,C,N], [B,A*C,h,w] or [B,A,h,w,C], for C columns and A rows in each cell."""


@dataclass(frozen=True)
class Part:
    """Where some columns begin in one output."""

    output: str
    layout: Layout
    width: int
    """All of the output's columns."""
    start: int = 0


@dataclass(frozen=True)
class Columns:
    """Some of each row's numbers."""

    parts: tuple[Part, ...]
    """Their rows follow each other."""
    count: int

    @property
    def outputs(self) -> set[str]:
        return {part.output for part in self.parts}


def whole_rows(output: str, count: int) -> Columns:
    return Columns((Part(output, "rows", count),), count)


@dataclass(frozen=True)
class Level:
    stride: int
    cells: Size
    per_cell: int = 1
    anchors: tuple[tuple[float, float], ...] = ()
    """A width and a height for each of a cell's rows, or none."""
    offsets: tuple[tuple[float, float], ...] = ()

    @property
    def rows(self) -> int:
        return self.cells[0] * self.cells[1] * self.per_cell


@dataclass(frozen=True)
class Grid:
    """What a formula knows beside a row's own numbers."""

    canvas: tuple[float, float]
    levels: tuple[Level, ...] = ()
    by_anchor: bool = False
    """Whether a level's rows run by anchor and then by cell, and not the other way round."""


@dataclass(frozen=True)
class BoxFormulas:
    """From a row's two pairs of numbers to pixels of the canvas."""

    centred: bool
    """Whether they give a centre and a size from `xy` and `wh`, or corners from `lt` and `rb`."""
    first: Formula
    second: Formula
    grid: Grid
    bins: int | None = None
    y_first: bool = False


def plain_boxes(grid: Grid, *, centred: bool, fractions: bool = False) -> BoxFormulas:
    """For columns that are a box already, in pixels or in fractions of the canvas."""

    def pixels(name: str) -> Formula:
        variable = Variable(name)
        return Operation("*", (variable, Variable("canvas"))) if fractions else variable

    first, second = ("xy", "wh") if centred else ("lt", "rb")
    return BoxFormulas(centred, pixels(first), pixels(second), grid)


@dataclass(frozen=True)
class Scores:
    columns: Columns
    activation: Activation
    background: Literal["none", "first", "last"] = "none"


@dataclass(frozen=True)
class Predict(Step):
    pictures: Ref[kinds.Pictures]
    network: Network
    outputs: dict[str, Shape]
    """Each result's name, and its shape for one picture."""
    takes_one_picture: bool = False
    """If so, a batch goes through one copy of it for each."""

    result = Result(kinds.Raw)
    flags = Result(kinds.Flags)
    taps = Result(kinds.Taps)

    def given_names(self) -> set[str]:
        return set(self.outputs)


@dataclass(frozen=True)
class ReadByFunction(Step):
    """The user's own graph, from all of the network's outputs to plain columns."""

    raw: Ref[kinds.Raw]
    function: Network
    outputs: tuple[str, ...]

    result = Result(kinds.Raw)
    flags = Result(kinds.Flags)

    def given_names(self) -> set[str]:
        return set(self.outputs)


@dataclass(frozen=True)
class ReadColumns(Step):
    raw: Ref[kinds.Raw]
    boxes: Columns | None
    """Beside `sides`, these are only the first pair, and there may be none."""
    code: BoxFormulas
    scores: Scores
    objectness: Scores | None = None
    score: Formula | None = None
    """Of `objectness` and `class`. None is their product."""
    labels: Columns | None = None
    angle: Columns | None = None
    sides: Columns | None = None
    least_objectness: float | None = None
    peaks: int | None = None
    """The side of the square of cells of which a score must be the best."""

    result = Result(kinds.RowScores)
    encoded = Result(kinds.EncodedBoxes)
    flags = Result(kinds.Flags)

    def needed_names(self) -> dict[Ref[kinds.Kind], set[str]]:
        objectness = self.objectness.columns if self.objectness else None
        of_boxes = self.boxes, self.sides, self.angle
        read = filter(None, (*of_boxes, self.scores.columns, objectness, self.labels))
        return {self.raw: {output for columns in read for output in columns.outputs}}


@dataclass(frozen=True)
class Select(Step):
    scores: Ref[kinds.RowScores]
    every_class: bool
    """Or else each row's best."""

    result = Result(kinds.Pairs)


@dataclass(frozen=True)
class PointFormula:
    """From a keypoint's numbers to pixels of the canvas."""

    at: Formula
    grid: Grid
    values: int
    """2, or 3 with a score."""
    activation: Activation = "none"
    y_first: bool = False


@dataclass(frozen=True)
class ReadKeypoints(Step):
    raw: Ref[kinds.Raw]
    detections: Ref[kinds.Detections]
    columns: Columns
    code: PointFormula

    result = Result(kinds.Keypoints)

    def needed_names(self) -> dict[Ref[kinds.Kind], set[str]]:
        return {self.raw: self.columns.outputs}


@dataclass(frozen=True)
class ReadValues(Step):
    raw: Ref[kinds.Raw]
    detections: Ref[kinds.Detections]
    restored: Ref[kinds.Results]
    columns: Columns

    result = Result(kinds.Carried)

    def needed_names(self) -> dict[Ref[kinds.Kind], set[str]]:
        return {self.raw: self.columns.outputs}


@dataclass(frozen=True)
class ClassScores(Step):
    scores: Ref[kinds.RowScores]
    detections: Ref[kinds.Detections]
    restored: Ref[kinds.Results]

    result = Result(kinds.Carried)
