"""A second network, which runs on a crop of each detection."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.common.formulas import Formula
from detc.compiler.program import kinds
from detc.compiler.program.described import Activation
from detc.compiler.program.geometry import Size
from detc.compiler.program.network import Network, Shape
from detc.compiler.program.preprocess import Scaling
from detc.compiler.program.step import Ref, Result, Step

Pair = tuple[float, float]


@dataclass(frozen=True)
class Choice:
    """The best `limit` of the detections that meet all of these."""

    labels: tuple[int, ...] | None
    threshold: float | None
    least_side: float | None
    limit: int


@dataclass(frozen=True)
class AroundTheBox:
    turn: tuple[int, int] | None
    """Two keypoints."""
    degrees: float
    shift: Pair
    grows: bool
    scale: Pair
    snap: Literal["none", "round", "down"]
    border: Literal["black", "repeat"]

    @property
    def is_the_box(self) -> bool:
        return not (self.turn or any(self.shift) or self.grows) and self.scale == (1, 1)


@dataclass(frozen=True)
class Aligned:
    template: tuple[Pair, ...]


@dataclass(frozen=True)
class Read:
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Vector(Read):
    is_unit: bool


@dataclass(frozen=True)
class BestClass(Read):
    activation: Activation


@dataclass(frozen=True)
class Values(Read):
    activation: Activation


@dataclass(frozen=True)
class Points(Read):
    count: int
    at: Formula
    third: Literal["none", "score", "depth"]


@dataclass(frozen=True)
class HeatPeaks(Read):
    refines: bool


@dataclass(frozen=True)
class AxisPeaks(Read):
    """SimCC: one output for x, and one for y."""


@dataclass(frozen=True)
class Text(Read):
    columns: int
    blank: int


@dataclass(frozen=True)
class RunStage(Step):
    frame: Ref[kinds.Pictures]
    size: Ref[kinds.Sizes]
    restored: Ref[kinds.Results]
    name: str
    choice: Choice
    region: AroundTheBox | Aligned
    crop: Size
    scaling: Scaling
    network: Network
    outputs: dict[str, Shape]
    """For one crop, and without the batch axis."""
    takes_one_crop: bool
    reads: tuple[Read, ...]

    result = Result(kinds.Carried)
    flags = Result(kinds.Flags)
    taps = Result(kinds.Taps)
