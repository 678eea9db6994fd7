"""The steps from the input tensors to the canvas."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.program.geometry import Size
from detc.compiler.program.sizes import SizeRule
from detc.compiler.program.step import Data, Step
from detc.runtime.metadata import InputFormat, Region

Filter = Literal["linear", "opencv", "antialias"]


@dataclass(frozen=True)
class Input(Step):
    takes, gives = Data.INPUT, Data.PICTURES

    format: InputFormat


@dataclass(frozen=True)
class Crop(Step):
    takes = gives = Data.PICTURES

    region: Region


@dataclass(frozen=True)
class Resize(Step):
    takes = gives = Data.PICTURES

    rule: SizeRule | None
    """None keeps each picture's size."""
    extent: Size
    filter: Filter


@dataclass(frozen=True)
class Normalize(Step):
    """Also takes the input's range and channel order to the networks'."""

    takes = gives = Data.PICTURES

    mean: tuple[float, ...]
    std: tuple[float, ...]
    color: Literal["rgb", "bgr"]
    gain: int
    """What the result is multiplied by."""


@dataclass(frozen=True)
class Pad(Step):
    takes = gives = Data.PICTURES

    canvas: Size
    offset: Size
    fill: int | None
    """A pixel value, before `Normalize`. None is zeros, after it."""
