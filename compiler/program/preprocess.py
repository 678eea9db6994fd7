"""The steps from the input tensors to the canvas."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.program import kinds
from detc.compiler.program.geometry import Size
from detc.compiler.program.sizes import SizeRule
from detc.compiler.program.step import Ref, Result, Step
from detc.runtime.model.metadata import InputFormat, Region

Filter = Literal["linear", "opencv", "area", "antialias", "bicubic", "pillow", "owlv2"]


@dataclass(frozen=True)
class Input(Step):
    images: Ref[kinds.Images]
    sizes: Ref[kinds.ImageSizes] | None
    format: InputFormat

    result = Result(kinds.Pictures)
    size = Result(kinds.Sizes)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class Crop(Step):
    pictures: Ref[kinds.Pictures]
    region: Region

    result = Result(kinds.Pictures)
    size = Result(kinds.Sizes)


@dataclass(frozen=True)
class Resize(Step):
    pictures: Ref[kinds.Pictures]
    source: Ref[kinds.Sizes]
    rule: SizeRule | None
    """None keeps each picture's size."""
    extent: Size
    filter: Filter

    result = Result(kinds.Pictures)
    size = Result(kinds.Sizes)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class Scaling:
    """From the input's range and channel order to a network's."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    color: Literal["rgb", "bgr"]
    gain: int
    """What the result is multiplied by."""


@dataclass(frozen=True)
class Normalize(Scaling, Step):
    pictures: Ref[kinds.Pictures]

    result = Result(kinds.Pictures)


@dataclass(frozen=True)
class Pad(Step):
    pictures: Ref[kinds.Pictures]
    resized: Ref[kinds.Sizes]
    canvas: Size
    offset: Size
    fill: int | None
    """A pixel value, before `Normalize`. None is zeros, after it."""
    is_centred: bool = False
    """Where sizes vary, each picture then has an offset of its own."""

    result = Result(kinds.Pictures)
