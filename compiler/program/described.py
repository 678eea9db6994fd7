"""The steps of a detector that is one network, and a description of what its outputs mean."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.program.geometry import Size
from detc.compiler.program.networks import Network
from detc.compiler.program.step import Data, Step

Activation = Literal["none", "sigmoid", "softmax"]


@dataclass(frozen=True)
class Predict(Step):
    takes, gives = Data.PICTURES, Data.RAW

    network: Network
    outputs: dict[str, tuple[int, ...]]
    """Each result's name, and its shape for one picture."""
    takes_one_picture: bool = False
    """If so, a batch goes through one copy of it for each."""


@dataclass(frozen=True)
class Columns:
    """Some of each row's numbers."""

    output: str
    start: int
    count: int
    transposed: bool = False
    """Whether the output is [B,columns,rows]."""


@dataclass(frozen=True)
class Coordinates:
    """A box that needs no anchor: its corners, or its centre and size."""

    centred: bool
    unit: Size
    """In pixels of the canvas."""


@dataclass(frozen=True)
class Cells:
    """A box as a shift from its cell's corner and the logarithm of its size, in strides."""

    strides: tuple[int, ...]


@dataclass(frozen=True)
class Scores:
    columns: Columns
    activation: Activation
    background: Literal["none", "first", "last"] = "none"


@dataclass(frozen=True)
class ReadColumns(Step):
    takes, gives = Data.RAW, Data.ROWS

    boxes: Columns
    code: Coordinates | Cells
    scores: Scores
    objectness: Scores | None = None
    labels: Columns | None = None
    keypoints: Columns | None = None
    values_per_keypoint: int = 3
    coefficients: Columns | None = None
    prototypes: str | None = None
    """The [B,P,H,W] output that the coefficients blend."""

    @property
    def outputs(self) -> list[str]:
        """Those that it reads."""
        parts = [self.boxes, self.scores.columns, self.labels, self.keypoints, self.coefficients]
        parts.append(self.objectness.columns if self.objectness else None)
        names = [*(part.output for part in parts if part), self.prototypes]
        return list(dict.fromkeys(filter(None, names)))


@dataclass(frozen=True)
class ReadByFunction(Step):
    """The user's own graph, from the outputs to [B,N,4] corners and [B,N,C] scores."""

    takes, gives = Data.RAW, Data.ROWS

    function: Network


@dataclass(frozen=True)
class Select(Step):
    takes, gives = Data.ROWS, Data.PAIRS

    every_class: bool
    """Or else each row's best."""
