"""What one comparison found."""

from dataclasses import dataclass, field, fields
from enum import Enum, auto

from typing_extensions import Self

from detc.compiler.verification.measures.tolerances import Distances


class Fate(Enum):
    MATCHED = auto()
    TIED = auto()
    MOVED = auto()
    """Both sides have the object, but it is past a tolerance."""
    LOST = auto()


@dataclass(frozen=True)
class Grade:
    score: float
    label: int
    fate: Fate


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    ties: list[str] = field(default_factory=list)
    """Differences that evidence explains."""
    matched: int = 0
    lone: int = 0
    """Unexplained detections with no counterpart, which no wider tolerance would match."""
    samples: list[tuple[str, float]] = field(default_factory=list)
    """Each difference that was measured, by its name in `Distances`."""
    grades: list[Grade] = field(default_factory=list)
    """For each detection of either side, where they are judged by their shares."""

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def measure(self, off: Distances, *names: str) -> Self:
        self.samples += [(name, getattr(off, name)) for name in names]
        return self

    @property
    def worst(self) -> Distances:
        return _largest(self.samples)

    def worst_within(self, tolerances: Distances) -> Distances:
        return _largest([(k, off) for k, off in self.samples if off <= getattr(tolerances, k)])


def _largest(samples: list[tuple[str, float]]) -> Distances:
    worst: dict[str, float] = {}
    for name, difference in samples:
        worst[name] = max(difference, worst.get(name, 0.0))
    return Distances(**worst)
