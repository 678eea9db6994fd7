"""The steps from the detections on the canvas to the output tensors."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.program import kinds
from detc.compiler.program.described import Columns
from detc.compiler.program.geometry import Geometry, Size
from detc.compiler.program.step import Ref, Result, Step
from detc.runtime.model.metadata import MaskFormat, Region

Layout = Literal["default", "packed", "deepstream"]


@dataclass(frozen=True)
class Nominal:
    """The resize and the pad as a library undoes them, down and across."""

    scale: tuple[float, float]
    offset: tuple[float, float]


@dataclass(frozen=True)
class Restore(Step):
    """Takes boxes and keypoints back through the geometry."""

    detections: Ref[kinds.Detections]
    keypoints: Ref[kinds.Keypoints] | None
    source: Ref[kinds.Sizes]
    resized: Ref[kinds.Sizes]
    geometry: Geometry
    nominal: Nominal | None
    """None undoes the whole-pixel pad, and each axis's own scale."""
    clips: bool
    varying: Literal["actual", "nominal", "ratio"] = "actual"
    """In place of `nominal`, where sizes vary."""
    is_centred: bool = False

    result = Result(kinds.Results)


@dataclass(frozen=True)
class Masks(Step):
    masks: Ref[kinds.BoxMasks]
    restored: Ref[kinds.Results]
    source: Ref[kinds.Sizes]
    format: MaskFormat
    frame: Size
    region: Region

    result = Result(kinds.OutputMasks)


@dataclass(frozen=True)
class PrototypeMasks(Step):
    """Each is the sigmoid of a row's blend of the prototypes, within its box.

    With no coefficients, each row has a plane of its own, which is not cut to its box.
    """

    raw: Ref[kinds.Raw]
    detections: Ref[kinds.Detections]
    restored: Ref[kinds.Results]
    coefficients: Columns | None
    prototypes: str
    """The [B,P,H,W] output that the coefficients blend."""
    format: MaskFormat
    frame: Size
    geometry: Geometry

    result = Result(kinds.OutputMasks)

    def needed_names(self) -> dict[Ref[kinds.Kind], set[str]]:
        blended = self.coefficients.outputs if self.coefficients else set()
        return {self.raw: {*blended, self.prototypes}}


@dataclass(frozen=True)
class Outputs(Step):
    restored: Ref[kinds.Results]
    masks: Ref[kinds.OutputMasks] | None
    flags: tuple[Ref[kinds.Flags], ...]
    layout: Layout
    carried: tuple[Ref[kinds.Carried], ...] = ()

    result = Result(kinds.Tensors)
