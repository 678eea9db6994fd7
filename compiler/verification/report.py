"""What a verification found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from detc.compiler.verification.tolerances import Distances

Verdict = Literal["verified", "failed", "inconclusive"]

_SHOWN = 5


@dataclass(frozen=True)
class Failure:
    picture: str
    problems: list[str]


@dataclass
class Padding:
    """For any-size input: how torchvision on the shared canvas compares with each picture alone."""

    detections: int = 0
    unchanged: int = 0


@dataclass
class Report:
    """True only when verified, so that `assert verify(...)` means what it says."""

    backend: str
    tolerances: Distances
    pictures: int = 0
    detections: int = 0
    """How many torchvision found."""
    matched: int = 0
    worst: Distances = field(default_factory=Distances)
    limits_hit: int = 0
    """The bits that any picture set."""
    ties: dict[str, int] = field(default_factory=dict)
    """Each proven cause of a difference, and in how many pictures."""
    failures: list[Failure] = field(default_factory=list)
    padding: Padding | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return "failed" if self.failures else "verified" if self.matched else "inconclusive"

    def __bool__(self) -> bool:
        return self.verdict == "verified"

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict} | asdict(self)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        where = f"in {self.pictures} picture{'s' * (self.pictures != 1)}, on {self.backend}"
        if self.verdict == "inconclusive":
            yield f"inconclusive: there were no detections to compare {where}"
            yield "  use pictures that show the model's objects, or lower `postprocess.threshold`"
        else:
            counts = f"{self.matched} of torchvision's {self.detections} detections match"
            yield f"{self.verdict}: {counts} {where}"
            yield from self._distances()
        yield from (f"  tie: {cause} ({count}x)" for cause, count in self.ties.items())
        if self.padding:
            changed = (
                f"{self.padding.detections - self.padding.unchanged} of {self.padding.detections}"
            )
            yield f"  padding: the canvas changes {changed} detections, against each picture alone"
        yield from (f"  note: {note}" for note in self.notes)
        for failure in self.failures[:_SHOWN]:
            yield f"{failure.picture}:"
            yield from (f"  {problem}" for problem in failure.problems)
        if len(self.failures) > _SHOWN:
            yield f"and {len(self.failures) - _SHOWN} more pictures, which `--json` lists"

    def _distances(self) -> Iterator[str]:
        for name in (f.name for f in fields(Distances)):
            worst, allowed = getattr(self.worst, name), getattr(self.tolerances, name)
            if worst or name in ("box", "score"):
                unit = " px" if name in ("box", "keypoint") else ""
                yield f"  largest {name} difference: {worst:.2g}{unit} (tolerance {allowed:g})"
