"""The steps from the input tensors to the canvas."""

import math
from dataclasses import dataclass

from detc.compiler.program.geometry import Size
from detc.compiler.program.step import Data, Step
from detc.runtime.metadata import InputFormat, Region


@dataclass(frozen=True)
class Input(Step):
    takes, gives = Data.INPUT, Data.PICTURES

    format: InputFormat


@dataclass(frozen=True)
class Crop(Step):
    takes = gives = Data.PICTURES

    region: Region


@dataclass(frozen=True)
class Stretch:
    size: Size

    def __call__(self, source: Size) -> Size:
        return self.size

    def largest(self, bound: Size) -> Size:
        return self.size


@dataclass(frozen=True)
class Scale:
    """The shorter side becomes `short`, unless the longer would then pass `long`."""

    short: int
    long: int

    def __call__(self, source: Size) -> Size:
        scale = min(self.short / min(source), self.long / max(source))
        return math.floor(source[0] * scale), math.floor(source[1] * scale)

    def largest(self, bound: Size) -> Size:
        """Over all pictures within the bound. A side grows most when the other is one pixel."""
        return min(self.long, self.short * bound[0]), min(self.long, self.short * bound[1])


SizeRule = Stretch | Scale


@dataclass(frozen=True)
class Resize(Step):
    takes = gives = Data.PICTURES

    rule: SizeRule | None
    """None keeps each picture's size."""
    extent: Size


@dataclass(frozen=True)
class Normalize(Step):
    """Also takes the input's range and channel order to the networks'."""

    takes = gives = Data.PICTURES

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class Pad(Step):
    takes = gives = Data.PICTURES

    canvas: Size
