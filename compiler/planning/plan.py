"""What the lowering and the verifier are given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from torch import nn

from detc.compiler.spec.spec import Spec
from detc.compiler.targets.target import Release
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.metadata import InputFormat, MaskFormat, Region

if TYPE_CHECKING:
    from detc.compiler.families.family import Family
    from detc.compiler.lowering.int8.observed import Observed

Size = tuple[int, int]
"""Height, width."""


@dataclass(frozen=True)
class Geometry:
    region: Region
    """The part of the input that the model sees."""
    resized: Size | None
    """None when it varies from picture to picture."""
    extent: Size
    """The most that a resized picture covers."""
    canvas: Size


@dataclass(frozen=True)
class Shapes:
    """What the learned layers make of one canvas."""

    features: dict[str, tuple[int, ...]]
    anchors: NDArray[np.float32]
    """[N,4], level after level."""
    anchors_per_level: list[int]
    classes: int


@dataclass(frozen=True)
class Plan:
    written: Spec
    spec: Spec
    """`written`, with the model's own values and detc's defaults filled in."""
    model: nn.Module
    family: Family
    input: InputFormat
    geometry: Geometry
    shapes: Shapes
    class_names: list[str]
    only: list[int] | None
    target: Release
    warnings: list[Diagnostic]
    observed: dict[str, list[Observed]] | None = None
    """For int8, once calibrated: each step's tensors that will be rounded."""

    def has(self, step: str) -> bool:
        """Whether the model has this optional step, and the spec leaves it on."""
        return step in self.family.steps(self.model) and not self.spec.is_off(step)

    @property
    def mask_format(self) -> MaskFormat | None:
        step = self.spec.settings.postprocess.masks
        form = MaskFormat(form=step.form, threshold=step.threshold)
        return form if self.has("postprocess.masks") else None
