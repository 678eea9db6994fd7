"""A whole spec, but for the file and the frames."""

from dataclasses import dataclass, field

from detc.compiler.common.formulas import Formula
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.feeding import Feeding
from detc.compiler.search.records.lattice import Lattice
from detc.compiler.search.records.reading import FunctionReading, Reading
from detc.compiler.spec.schema import Settings


@dataclass(frozen=True)
class Points:
    at: Formula
    y_first: bool = False


@dataclass(frozen=True)
class Decoder:
    """A `head`."""

    reading: Reading | FunctionReading
    coding: Coding
    lattice: Lattice | None = None
    """With the anchors that the coding needs."""
    points: Points | None = None
    score: Formula | None = None
    doubt: float = field(default=0, compare=False)
    """How unlikely it is before any experiment, in points."""

    def has(self, step: str) -> bool:
        return isinstance(self.reading, Reading) and self.reading.span(step) is not None


@dataclass(frozen=True)
class Choice:
    """How the scored boxes become detections."""

    threshold: float = 0.3
    every_class: bool = False
    top: int | None = None
    iou: float | None = 0.5
    """None for no NMS."""
    agnostic: bool = False
    merges: bool = False
    limit: int = 300
    restore: str = "actual"
    clips: bool = True

    @classmethod
    def of(cls, settings: Settings) -> "Choice":
        steps, usual = settings.postprocess, cls()
        cut = steps.threshold.score
        return cls(
            cut if isinstance(cut, float) else usual.threshold,
            settings.head.select == "all",
            steps.top.n,
            None if steps.nms.off else steps.nms.iou,
            steps.nms.agnostic,
            steps.nms.merge == "average",
            steps.limit.n or usual.limit,
            steps.restore.scale or usual.restore,
            steps.restore.clip is not False,
        )


@dataclass(frozen=True)
class Candidate:
    feeding: Feeding
    decoder: Decoder
    choice: Choice

    def setting(self, name: str) -> object:
        """A field of its feeding or of its choice."""
        return (vars(self.feeding) | vars(self.choice))[name]
