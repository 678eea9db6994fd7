"""The whole detector."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

from typing_extensions import Self

from detc.compiler.common.places import Places
from detc.compiler.program.described import ReadColumns
from detc.compiler.program.geometry import Geometry
from detc.compiler.program.networks import KeypointHead
from detc.compiler.program.postprocess import Masks
from detc.compiler.program.preprocess import Input, Resize
from detc.compiler.program.sizes import Stretch
from detc.compiler.program.step import Data, Step
from detc.runtime.metadata import FixedFit, InputFormat, MaskFormat

S = TypeVar("S", bound=Step)
Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class Export:
    """Where the model must run."""

    target: str
    version: str | None = None
    precision: Precision = "fp32"
    opset: int = 17
    forbid: tuple[str, ...] = ()
    calibration: tuple[Path, ...] = ()
    """For int8: the pictures."""


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    geometry: Geometry
    class_names: tuple[str, ...]
    export: Export
    at: Places
    """For errors that concern a setting, not a step."""
    takes_bars: bool = True
    """False if its boxes are shares of the picture, and training always masked the padding."""

    def __post_init__(self) -> None:
        flowing = Data.INPUT
        for step in self.steps:
            if step.takes is not flowing:
                raise TypeError(f"`{step.place.key}` takes {step.takes.value}, not {flowing.value}")
            flowing = step.gives
        if flowing is not Data.OUTPUTS:
            raise TypeError(f"the program ends with {flowing.value}")
        if len({step.place.key for step in self.steps}) < len(self.steps):
            raise TypeError("two steps share a key")

    def find(self, kind: type[S]) -> S | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def the(self, kind: type[S]) -> S:
        """A step that every program has."""
        (step,) = (step for step in self.steps if isinstance(step, kind))
        return step

    @property
    def input(self) -> InputFormat:
        return self.the(Input).format

    @property
    def masks(self) -> MaskFormat | None:
        step = self.find(Masks)
        return None if step is None else step.format

    @property
    def has_keypoints(self) -> bool:
        columns = self.find(ReadColumns)
        return bool(self.find(KeypointHead) or (columns and columns.keypoints))

    @property
    def fit(self) -> FixedFit:
        """How a picture of another size comes nearest to those that the model was trained on."""
        stretches = isinstance(self.the(Resize).rule, Stretch)
        return "stretch" if stretches or not self.takes_bars else "letterbox"

    def for_one_picture(self) -> Self:
        single = replace(self.the(Input), format=self.input.model_copy(update={"batch": 1}))
        return replace(self, steps=(single, *self.steps[1:]))
