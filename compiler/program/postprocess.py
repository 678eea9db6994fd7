"""The steps from a head's predictions to the detections on the canvas."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from detc.compiler.program import kinds
from detc.compiler.program.step import MAIN, Ref, Result, Step

P = TypeVar("P", bound=kinds.Pairs)


@dataclass(frozen=True)
class ReadControls(Step):
    """Holds the adjustable inputs to their range. They stand in for the steps' own values."""

    thresholds: Ref[kinds.Control] | None
    iou: Ref[kinds.Control] | None

    result = Result(kinds.Controls)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class SoftmaxScores(Step):
    """Pairs every row with each of these labels."""

    logits: Ref[kinds.Logits]
    labels: tuple[int, ...]

    result = Result(kinds.ClassTable)


@dataclass(frozen=True)
class TopOfLevel(Step):
    """The best `n` pairs of each level, scored by a sigmoid and by any centredness."""

    logits: Ref[kinds.Logits]
    n: int

    result = Result(kinds.Pairs)


@dataclass(frozen=True)
class TopOfClass(Step):
    table: Ref[kinds.ClassTable]
    n: int

    result = Result(kinds.Pairs)


@dataclass(frozen=True)
class Top(Step):
    pairs: Ref[kinds.Pairs]
    n: int

    result = Result(kinds.Pairs)


@dataclass(frozen=True)
class Threshold(Step, Generic[P]):
    """It changes only scores, so a table stays a table."""

    pairs: Ref[P]
    score: float | tuple[float, ...] | None
    """One for all classes, or one for each. None drops only NaN."""
    controls: Ref[kinds.Controls] | None = None

    @property
    def result(self) -> Ref[P]:
        return Ref(self.place.key, MAIN, self.pairs.kind)

    @property
    def results(self) -> tuple[Ref[kinds.Kind], ...]:
        return (self.result,)


@dataclass(frozen=True)
class Only(Step):
    pairs: Ref[kinds.Pairs]
    labels: tuple[int, ...]

    result = Result(kinds.Pairs)


@dataclass(frozen=True)
class Nms(Step):
    """Decodes the best `candidates`, and suppresses overlaps."""

    pairs: Ref[kinds.Pairs]
    boxes: Ref[kinds.EncodedBoxes]
    resized: Ref[kinds.Sizes]
    iou: float
    agnostic: bool
    """Whether a box suppresses those of other classes too."""
    candidates: int
    rounds: int | None
    """None for the matrix rule, by which a suppressed box still suppresses. It needs no rounds."""
    keep: int
    """No survivor past so many can matter."""
    smallest_side: float | None
    clips: bool
    """Whether boxes are first clipped to the picture."""
    controls: Ref[kinds.Controls] | None = None

    result = Result(kinds.Detections)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class Merge(Step):
    """Moves each detection to the mean, by score, of itself and the boxes that it suppressed."""

    detections: Ref[kinds.Detections]
    pairs: Ref[kinds.Pairs]
    boxes: Ref[kinds.EncodedBoxes]
    iou: float
    agnostic: bool
    candidates: int
    controls: Ref[kinds.Controls] | None = None

    result = Result(kinds.Detections)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class Rank(Step):
    """In place of NMS: decodes the best `keep`."""

    pairs: Ref[kinds.Pairs]
    boxes: Ref[kinds.EncodedBoxes]
    keep: int

    result = Result(kinds.Detections)


@dataclass(frozen=True)
class Limit(Step):
    detections: Ref[kinds.Detections]
    n: int

    result = Result(kinds.Detections)
    taps = Result(kinds.Taps)
