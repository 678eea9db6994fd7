"""What one comparison found."""

from dataclasses import dataclass, field, fields
from typing import Self

from detc.compiler.verification.measures.tolerances import Distances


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

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def measure(self, off: Distances, *names: str) -> Self:
        self.samples += [(name, getattr(off, name)) for name in names]
        return self

    @property
    def worst(self) -> Distances:
        worst: dict[str, float] = {}
        for name, difference in self.samples:
            worst[name] = max(difference, worst.get(name, 0.0))
        return Distances(**worst)
