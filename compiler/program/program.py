"""The whole detector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

from typing_extensions import Self

from detc.compiler.common.opset import DEFAULT_OPSET
from detc.compiler.common.places import Places
from detc.compiler.program.checking import misfits
from detc.compiler.program.described import ReadColumns, ReadKeypoints
from detc.compiler.program.geometry import Geometry
from detc.compiler.program.kinds import Kind
from detc.compiler.program.layers import KeypointHead, ProposalHead
from detc.compiler.program.network import Network, Shape
from detc.compiler.program.outputs import Masks, Outputs, PrototypeMasks, Restore
from detc.compiler.program.preprocess import Input, Resize
from detc.compiler.program.sizes import Stretch
from detc.compiler.program.stages import RunStage
from detc.compiler.program.step import Ref, Step
from detc.runtime.model.metadata import FixedFit, InputFormat, MaskFormat

S = TypeVar("S", bound=Step)
Precision = Literal["fp32", "fp16", "bf16", "int8"]


@dataclass(frozen=True)
class GraphInput:
    ref: Ref[Kind]
    dtype: str
    shape: Shape
    """For one picture."""
    default: tuple[float, ...] | None = None
    """For one that a host may adjust."""


@dataclass(frozen=True)
class Export:
    """Where the model must run."""

    target: str
    version: str | None = None
    precision: Precision = "fp32"
    """What the passes are to make of the learned layers."""
    opset: int = DEFAULT_OPSET
    forbid: tuple[str, ...] = ()
    calibration: tuple[Path, ...] = ()
    """For int8: the pictures."""
    keep_float: tuple[str, ...] = ()
    """Patterns of the layers that stay in fp32."""
    quantizes_early_layers: bool = False
    chip: str | None = None


@dataclass(frozen=True)
class Program:
    inputs: tuple[GraphInput, ...]
    steps: tuple[Step, ...]
    class_names: tuple[str, ...]
    export: Export
    at: Places
    """For errors that concern a setting, not a step."""
    takes_bars: bool = True
    """False if its boxes are shares of the picture, and training always masked the padding."""
    is_quantised: bool = False
    """Whether its network came with 8-bit layers."""

    def __post_init__(self) -> None:
        for misfit in misfits((given.ref for given in self.inputs), self.steps):
            raise TypeError(misfit)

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
    def controls(self) -> dict[str, tuple[float, ...]]:
        """The adjustable inputs, with the spec's values."""
        return {given.ref.name: given.default for given in self.inputs if given.default}

    @property
    def geometry(self) -> Geometry:
        return self.the(Restore).geometry

    @property
    def precision(self) -> Precision:
        """What the learned layers compute in."""
        return "int8" if self.is_quantised else self.export.precision

    @property
    def masks(self) -> MaskFormat | None:
        step = self.find(Masks) or self.find(PrototypeMasks)
        return None if step is None else step.format

    @property
    def has_keypoints(self) -> bool:
        return self.the(Restore).keypoints is not None

    @property
    def keypoint_count(self) -> int:
        if read := self.find(ReadKeypoints):
            return read.columns.count // read.code.values
        return head.count if (head := self.find(KeypointHead)) else 0

    @property
    def stages(self) -> list[RunStage]:
        return [step for step in self.steps if isinstance(step, RunStage)]

    @property
    def is_one_network(self) -> bool:
        """Whether all its learned layers come before any box is chosen."""
        return not self.stages and self.find(ProposalHead) is None

    @property
    def has_rotated_boxes(self) -> bool:
        columns = self.find(ReadColumns)
        return columns is not None and columns.angle is not None

    @property
    def fit(self) -> FixedFit:
        """How a picture of another size comes nearest to those that the model was trained on."""
        resize = self.the(Resize)
        stretches = isinstance(resize.rule, Stretch) or not self.takes_bars
        stretches = stretches and resize.filter != "owlv2"  # it pads first
        return "stretch" if stretches and not self.has_rotated_boxes else "letterbox"

    def networks(self) -> Iterator[Network]:
        for step in self.steps:
            yield from _networks_of(step).values()

    @property
    def steps_with_a_network(self) -> set[str]:
        return {step.place.key for step in self.steps if _networks_of(step)}

    def for_one_picture(self) -> Self:
        single = replace(self.the(Input), format=self.input.model_copy(update={"batch": 1}))
        return replace(self, steps=(single, *self.steps[1:]))

    def with_a_stage(self, stage: RunStage) -> Self:
        last = self.the(Outputs)
        last = replace(
            last, flags=(*last.flags, stage.flags), carried=(*last.carried, stage.result)
        )
        return replace(self, steps=(*self.steps[:-1], stage, last))

    def with_only_the_stage(self, kept: RunStage | None) -> Self:
        gone = {stage.place.key for stage in self.stages if stage is not kept}
        *steps, last = (step for step in self.steps if step.place.key not in gone)
        assert isinstance(last, Outputs)
        flags = tuple(ref for ref in last.flags if ref.step not in gone)
        carried = tuple(ref for ref in last.carried if ref.step not in gone)
        return replace(self, steps=(*steps, replace(last, flags=flags, carried=carried)))

    def with_networks_of(self, other: "Program") -> Self:
        """For another program of the same model: takes its networks, with what they exported."""
        theirs = {
            (step.place.key, network.signature): network
            for step in other.steps
            for network in _networks_of(step).values()
        }

        def reusing(step: Step) -> Step:
            current = _networks_of(step).items()
            changes = {name: theirs.get((step.place.key, n.signature), n) for name, n in current}
            return replace(step, **changes)  # type: ignore[arg-type]

        return replace(self, steps=tuple(map(reusing, self.steps)))


def _networks_of(step: Step) -> dict[str, Network]:
    return {name: value for name, value in vars(step).items() if isinstance(value, Network)}
