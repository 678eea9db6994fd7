"""What the experiments have shown, in words."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from detc.compiler.common.words import count, table
from detc.compiler.frontends.interface import MARK
from detc.compiler.search.experiments.contest import Standing
from detc.compiler.search.experiments.judges import Judge
from detc.compiler.search.experiments.rounds import PROOF, Conclusion
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.records.candidate import Decoder
from detc.compiler.search.records.feeding import Fitting, Scaling
from detc.compiler.search.records.reading import Reading

FOUND = "Found by experiment."
_CLOSE, _CLOSE_WHERE_EXACT = 0.75, 0.998
_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Experiment:
    outcome: Conclusion
    judge: Judge
    pictures: int

    @property
    def is_convincing(self) -> bool:
        return self.outcome.measure.is_convincing

    @property
    def is_proof(self) -> bool:
        return self.judge.is_exact and self.outcome.measure.value >= PROOF

    @property
    def summary(self) -> str:
        tried = count(len(self.outcome.standings), "candidate")
        how = f"{tried} on {count(self.pictures, 'picture')}, judged by {self.judge.basis}"
        if not self.is_convincing:
            return f"{MARK} tried {how}. None was convincing, so this is only the likeliest."
        if self.judge.is_exact and not self.is_proof:
            return f"{MARK} tried {how}. The best is near, but does not give the very same."
        return f"Tried {how}."

    def against(self, rival: Standing, label: str) -> str:
        """Whether the winner has beaten this rival clearly."""
        score = f"scored {rival.share:.0%} as much"
        if rival.pictures < self.pictures:
            score += f" on the first {count(rival.pictures, 'picture')}"
        if round(rival.share, 2) > 1 and not self.judge.is_exact:
            return (
                f"{MARK} {label} {score}.\n"
                "That score is rough, so the usual choice was kept. Judge it by the drawn boxes."
            )
        scored = f"{label}, {score}"
        if rival.share >= (_CLOSE_WHERE_EXACT if self.is_proof else _CLOSE):
            return f"{MARK} a close call. The runner-up, {scored}."
        if self.outcome.measure.is_thin and not self.is_proof:
            return f"{MARK} the pictures show too few objects to be sure. The next best, {scored}."
        return f"{FOUND} The next best, {scored}."

    def twins(self) -> set[Decoder]:
        """The heads that are only another way to write the winner's."""
        equals = (s for s in self.outcome.standings if math.isclose(s.share, 1, abs_tol=1e-5))
        return {standing.candidate.decoder for standing in equals} - {self.outcome.winner.decoder}

    def table(self, expectations: Expectations) -> list[str]:
        if not self.is_convincing:
            return []
        rows: dict[tuple[str, ...], tuple[str, str]] = {}
        twins, has_any_size = self.twins(), expectations.subject.multiple
        for standing in self.outcome.standings:
            decoder, feeding = standing.candidate.decoder, standing.candidate.feeding
            fitting = label(feeding.fitting) if has_any_size else str(feeding.fitting)
            labels = name_of(decoder, expectations), feeding.colour, str(feeding.scaling), fitting
            if decoder not in twins:
                rows.setdefault(labels, (f"{standing.share:.0%}", str(standing.pictures)))
        heading = ("", "head", "colour", "pixels", "fitting", "score", "pictures")
        lines = [("" if n else "*", *labels, *rows[labels]) for n, labels in enumerate(rows)]
        return table([heading, *lines[:_ROWS_SHOWN]])


def strongest(rivals: Iterable[Standing]) -> Standing | None:
    return max(rivals, key=lambda standing: standing.share, default=None)


def name_of(decoder: Decoder, expectations: Expectations) -> str:
    """Its family's, or else its steps with their counts of columns."""
    kin, reading = expectations.kin(decoder), decoder.reading
    if isinstance(reading, Reading) and not (kin and kin.belongs):
        return ", ".join(f"{span.step} {span.count}" for span in reading.spans)
    return kin.family.name if kin else "a function"


def label(option: object) -> str:
    if isinstance(option, Scaling):
        return option.as_written()
    if isinstance(option, Fitting) and option.size:
        return f"{option} at {option.size[0]}x{option.size[1]}"
    return str(option)
