"""Which of a network's numbers are which, apart from how the boxes are coded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from detc.compiler.program.described import Activation, Layout
from detc.compiler.reference import Array
from detc.compiler.reference.described.head import Reader
from detc.compiler.search.records.lattice import Lattice

Arrays = Mapping[str, Array]
"""Tensors by name, for one picture and with the batch axis."""
Inputs = tuple[tuple[str, str], ...]
"""What each further input is fed."""


@dataclass(frozen=True)
class Table:
    """Tensors seen as rows and columns."""

    outputs: tuple[str, ...]
    """One, or one for each level."""
    layout: Layout
    width: int

    def of(self, arrays: Arrays) -> Array:
        """[N,width]."""
        levels = [self._level(arrays[name][0]) for name in self.outputs]
        return np.concatenate(levels) if len(levels) > 1 else levels[0]

    def _level(self, array: Array) -> Array:
        if self.layout == "anchor planes":
            array = array.transpose(1, 2, 0, 3)
        elif self.layout != "rows":
            array = np.moveaxis(array, 0, -1)
        return array.reshape(-1, self.width)


@dataclass(frozen=True)
class Span:
    """The columns that one step takes."""

    step: str
    table: Table
    start: int
    count: int
    each: int = 1
    """The bins of a box's number, or the values of a keypoint."""

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.count)


@dataclass(frozen=True)
class Scoring:
    function: Activation = "none"
    background: Literal["none", "first", "last"] = "none"
    of_objectness: Activation = "none"
    of_keypoints: Activation = "none"
    peaks: int | None = None


@dataclass(frozen=True)
class Reading:
    spans: tuple[Span, ...]
    """Those of one table are in the order of their columns."""
    scoring: Scoring = Scoring()
    lattice: Lattice | None = None
    """With no anchors. Rows whose boxes are decoded already may have one too."""
    prototypes: str | None = None
    inputs: Inputs = ()

    def span(self, step: str) -> Span | None:
        return next((span for span in self.spans if span.step == step), None)

    @property
    def bins(self) -> int | None:
        boxes = self.span("boxes")
        return boxes.each if boxes and boxes.each > 1 else None

    @property
    def classes(self) -> int:
        """As far as its columns tell."""
        (scores,) = (span for span in self.spans if span.step == "scores")
        return scores.count - (self.scoring.background != "none")

    @property
    def outputs(self) -> set[str]:
        read = {name for span in self.spans for name in span.table.outputs}
        return read | {self.prototypes} if self.prototypes else read

    def columns(self, arrays: Arrays) -> dict[str, Array]:
        """[N,count] for each step."""
        tables = {table: table.of(arrays) for table in {span.table for span in self.spans}}
        return {span.step: tables[span.table][:, span.columns] for span in self.spans}


@dataclass(frozen=True)
class FunctionReading:
    """A family's own function, which gives corners and scores."""

    function: str
    classes: int
    read: Reader = field(compare=False)
    inputs: Inputs = ()
