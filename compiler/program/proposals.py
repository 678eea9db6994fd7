"""The steps that choose a two-stage detector's proposals. The levels compete only at the limit."""

from dataclasses import dataclass

from detc.compiler.program.step import Data, Step


@dataclass(frozen=True)
class ProposalTop(Step):
    """Decodes the best `n` anchors of each level, and clips them to the picture."""

    takes, gives = Data.OBJECTNESS, Data.PROPOSALS

    n: int


@dataclass(frozen=True)
class ProposalThreshold(Step):
    takes = gives = Data.PROPOSALS

    score: float | None
    smallest_side: float


@dataclass(frozen=True)
class ProposalNms(Step):
    takes = gives = Data.PROPOSALS

    iou: float
    rounds: int
    keep: int
    """No survivor past so many can matter."""


@dataclass(frozen=True)
class ProposalLimit(Step):
    takes = gives = Data.PROPOSALS

    n: int
