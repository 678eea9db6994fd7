"""All that a verification found, before it is put into words."""

from dataclasses import dataclass, field

from detc.compiler.verification.measures.failures import MOST_PICTURES, Failure
from detc.compiler.verification.measures.tolerances import Distances
from detc.compiler.verification.reporting.exhibits import Exhibits
from detc.compiler.verification.reporting.parts import Divergence, Figures, StageTotals, Totals
from detc.compiler.verification.verdict import Decision, Status, Verdict


@dataclass(frozen=True, kw_only=True)
class Gathered(Totals, Figures):
    decision: Decision
    model: str
    """What was verified, and against which spec."""
    reference: str
    """What it was compared with."""
    backend: str
    simulated: bool
    """Whether an NPU's simulator stood in for the device."""
    precision: str
    tolerances: Distances
    mismatch_tolerance: float
    is_described: bool
    is_narrowed_by_detc: bool
    divergence: Divergence | None
    stages: dict[str, StageTotals]
    skipped: list[str]
    general_notes: list[str]
    """Those that belong to no check."""
    exhibits: Exhibits = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.verdict in ("verified", "faithful")

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def reasons(self) -> list[str]:
        """Why it failed."""
        return self.decision.causes(Status.FAILED)

    @property
    def doubts(self) -> list[str]:
        """Why it is inconclusive."""
        return self.decision.causes(Status.DOUBTFUL)

    @property
    def would_pass(self) -> dict[str, float]:
        return self.decision.would_pass

    @property
    def notes(self) -> list[str]:
        return self.general_notes + [n for result in self.decision.results for n in result.notes]

    @property
    def failures(self) -> list[Failure]:
        """The first pictures that differ."""
        return [f for result in self.decision.results for f in result.failures][:MOST_PICTURES]

    @property
    def description_checked(self) -> bool | None:
        """For a described model: whether anything from outside the spec confirms its boxes."""
        return "boxes" not in self.decision.unconfirmed if self.is_described else None

    @property
    def parts_not_checked(self) -> list[str]:
        """Of all else that its detections carry, where their boxes are confirmed."""
        return [] if "boxes" in self.decision.unconfirmed else sorted(self.decision.unconfirmed)
