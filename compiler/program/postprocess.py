"""The steps from a head's predictions to the output tensors."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.program.step import Data, Step
from detc.runtime.metadata import MaskFormat


@dataclass(frozen=True)
class SoftmaxScores(Step):
    """Pairs every row with each of these labels."""

    takes, gives = Data.PREDICTIONS, Data.PAIRS

    labels: tuple[int, ...]


@dataclass(frozen=True)
class TopOfLevel(Step):
    """The best `n` pairs of each level, scored by a sigmoid and by any centredness."""

    takes, gives = Data.PREDICTIONS, Data.PAIRS

    n: int


@dataclass(frozen=True)
class TopOfClass(Step):
    takes = gives = Data.PAIRS

    n: int


@dataclass(frozen=True)
class Top(Step):
    takes = gives = Data.PAIRS

    n: int


@dataclass(frozen=True)
class Threshold(Step):
    takes = gives = Data.PAIRS

    score: float | tuple[float, ...] | None
    """One for all classes, or one for each. None drops only NaN."""

    def of(self, label: int) -> float | None:
        return self.score[label] if isinstance(self.score, tuple) else self.score


@dataclass(frozen=True)
class Only(Step):
    takes = gives = Data.PAIRS

    labels: tuple[int, ...]


@dataclass(frozen=True)
class Nms(Step):
    """Decodes the best `candidates`, and suppresses overlaps."""

    takes, gives = Data.PAIRS, Data.DETECTIONS

    iou: float
    agnostic: bool
    """Whether a box suppresses those of other classes too."""
    candidates: int
    rounds: int
    keep: int
    """No survivor past so many can matter."""
    smallest_side: float | None
    clips: bool
    """Whether boxes are first clipped to the picture."""


@dataclass(frozen=True)
class Rank(Step):
    """In place of NMS: decodes the best `keep`."""

    takes, gives = Data.PAIRS, Data.DETECTIONS

    keep: int


@dataclass(frozen=True)
class Limit(Step):
    takes = gives = Data.DETECTIONS

    n: int


@dataclass(frozen=True)
class Nominal:
    """The resize and the pad as they were before rounding, down and across."""

    scale: tuple[float, float]
    offset: tuple[float, float]


@dataclass(frozen=True)
class Restore(Step):
    """Takes boxes and keypoints back through the program's geometry."""

    takes, gives = Data.DETECTIONS, Data.RESULTS

    nominal: Nominal | None
    """None undoes the whole-pixel pad, and each axis's own scale."""
    clips: bool


@dataclass(frozen=True)
class Masks(Step):
    takes = gives = Data.RESULTS

    format: MaskFormat


@dataclass(frozen=True)
class PrototypeMasks(Masks):
    """Each is the sigmoid of a row's blend of the prototypes, within its box."""


BOX_MASK_CELLS = 56
"""For `PrototypeMasks`, which have no size of their own."""

Layout = Literal["default", "packed", "deepstream"]


@dataclass(frozen=True)
class Outputs(Step):
    takes, gives = Data.RESULTS, Data.OUTPUTS

    layout: Layout
