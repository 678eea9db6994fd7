"""Says how sure a draft is: a comment above each setting, and a table of the best candidates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from detc.compiler.common.words import count, table
from detc.compiler.frontends.interface import MARK
from detc.compiler.search.experiments.aspects import Aspect, Aspects
from detc.compiler.search.experiments.contest import Standing
from detc.compiler.search.experiments.judges import Judge
from detc.compiler.search.experiments.rounds import PROOF, Outcome
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.records.candidate import Candidate, Decoder
from detc.compiler.search.records.feeding import Fitting, Scaling
from detc.compiler.search.records.reading import Reading

FOUND = "Found by experiment."
_CLOSE, _CLOSE_WHERE_EXACT = 0.75, 0.998
_CLEARLY_WORSE = 1.15
_AMPLE_PAIRS = 300
_ROWS_SHOWN = 5
_KEYS = {
    "colour": ("model.color",),
    "scaling": ("model.range", "preprocess.normalize"),
    "fitting": ("preprocess.resize", "preprocess.pad"),
}
_GUESSED = {
    "colour": "the order that the network was trained on",
    "scaling": "how training scaled the pixels, with any `normalize` below",
    "fitting": "the size, rounding, filter and padding of training",
}
_ANCHORS = {
    "family": "these are its family's anchors, which agree with the pictures",
    "published": "these anchors are a published set, which agrees with the pictures",
    "centres": "these anchors were measured on the pictures, and then rounded",
    "edges": "these anchors were measured roughly, on objects at a picture's edge",
    "ratios": "only the ratios of these anchors were measured, and their size is a guess",
}


@dataclass(frozen=True)
class Experiment:
    outcome: Outcome
    judge: Judge
    pictures: int

    @property
    def is_proof(self) -> bool:
        return self.judge.is_exact and self.outcome.measure.value >= PROOF

    @property
    def summary(self) -> str:
        tried = count(len(self.outcome.standings), "candidate")
        how = f"{tried} on {count(self.pictures, 'picture')}, judged by {self.judge.basis}"
        if not self.outcome.measure.is_convincing:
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


class Notes:
    def __init__(
        self,
        winner: Candidate,
        expectations: Expectations,
        aspects: Aspects,
        tried: Experiment | None,
    ) -> None:
        self._winner, self._decoder = winner, winner.decoder
        self._expectations, self._aspects = expectations, aspects
        self._tried = tried if tried and tried.outcome.measure.is_convincing else None
        self._is_proof = bool(tried and tried.is_proof)
        self._is_recorded = expectations.is_recorded(winner.decoder)

    def by_key(self) -> dict[str, str]:
        notes = self._on_the_choice() | self._on_the_head()
        for aspect in self._aspects.rough:
            first, second = (*_KEYS[aspect.name], "")[:2]
            notes[first] = note = self._on_a_feeding(aspect)
            if aspect.name == "fitting" and self._winner.feeding.fitting.way == "unscaled":
                notes[second] = note
            elif MARK in note and second:
                notes[second] = f"{MARK} as for `{first.rpartition('.')[2]}` above."
        return notes

    def _as_stated(self, field: str, value: object) -> str | None:
        stated = self._expectations.stated(self._decoder, field)
        if stated is None or self._is_proof:
            return None
        usual = self._expectations.of(self._decoder)
        if value != getattr(
            usual.feeding if hasattr(usual.feeding, field) else usual.choice, field
        ):
            return f"{MARK} the experiment has overruled {stated.source}."
        return (
            f"{MARK} from {stated.source}. {stated.caveat}"
            if stated.caveat
            else f"From {stated.source}."
        )

    def _on_a_feeding(self, aspect: Aspect) -> str:
        if stated := self._as_stated(aspect.field, aspect.of(self._winner)):
            return stated
        if not aspect.rivals(self._winner) and aspect.name != "fitting":
            return ""  # its pixels leave no choice
        rival = max(self._rivals_in(aspect), key=lambda standing: standing.share, default=None)
        if not self._tried or (rival is None and not self._is_proof):
            return f"{MARK} a guess at {_GUESSED[aspect.name]}."
        note = self._tried.against(rival, _label(aspect.of(rival.candidate))) if rival else ""
        if aspect.name != "fitting" or self._is_proof:
            return note
        guessed = "the size, the filter" if self._expectations.subject.multiple else "the filter"
        advice = "" if self._tried.judge.is_exact else " `--reference` can settle them."
        # What works best is not always what the network's authors do.
        note = note.removeprefix(f"{FOUND} ")
        return f"{MARK} {guessed}, the rounding and the padding are guesses.{advice}\n{note}"

    def _rivals_in(self, aspect: Aspect) -> Iterator[Standing]:
        """Those that differ from the winner in this and in nothing else."""
        winner = self._winner
        for standing in self._tried.outcome.standings if self._tried else ():
            option = aspect.of(standing.candidate)
            is_alike = isinstance(option, Scaling) and option.is_like(winner.feeding.scaling)
            is_other = option != aspect.of(winner) and not (is_alike and not self._is_proof)
            if is_other and aspect.set(winner, option) == standing.candidate:
                yield standing

    def _on_the_choice(self) -> dict[str, str]:
        choice = self._winner.choice
        threshold = self._as_stated("threshold", choice.threshold)
        notes = {"postprocess.threshold": threshold or f"{MARK} the least score that you want."}
        if self._is_proof:
            return notes
        iou, groups = (
            self._as_stated("iou", choice.iou),
            self._as_stated("agnostic", choice.agnostic),
        )
        if not iou:
            guessed = (
                "that it needs no NMS is a guess" if choice.iou is None else "the NMS is a guess"
            )
            iou = f"{MARK} {guessed}."
        notes["postprocess.nms"] = groups if groups and MARK in groups else iou
        notes["postprocess.limit"] = self._as_stated("limit", choice.limit) or ""
        return notes

    def _on_the_head(self) -> dict[str, str]:
        decoder, reading = self._decoder, self._decoder.reading
        if not isinstance(reading, Reading):
            return {"head.function": self._on_the_columns()}
        notes = {"head.scores": self._on_the_columns(), "head.boxes": self._on_the_coding()}
        notes["head.grid"] = self._on_the_grid(reading)
        if self._is_recorded:
            return notes
        if not (self._is_proof or self._expectations.belongs(decoder)):
            notes["head.objectness"] = (
                f"{MARK} how this goes into the score is a guess. `score` sets that."
            )
            notes["head.score"] = f"{MARK} a guess. Without it, the score is `objectness * class`."
        for step in ("keypoints", "masks", "angle"):
            notes[f"head.{step}"] = (
                f"{MARK} no experiment has confirmed the {step}. Look with `--draw`."
            )
        return notes

    def _other_heads(self) -> Iterator[Standing]:
        """Without those that are only another way to write the winner's boxes."""
        for standing in self._tried.outcome.standings if self._tried else ():
            is_a_twin = math.isclose(standing.share, 1, abs_tol=1e-5)
            other = standing.candidate
            if (
                other.feeding == self._winner.feeding
                and other.decoder != self._decoder
                and not is_a_twin
            ):
                yield standing

    def _on_the_columns(self) -> str:
        if self._is_recorded or self._is_proof:
            return ""
        if not self._tried:
            return f"{MARK} a guess at which columns are which."
        rivals = (
            s
            for s in self._other_heads()
            if _scored_by(s.candidate.decoder) != _scored_by(self._decoder)
        )
        rival = max(rivals, key=lambda standing: standing.share, default=None)
        return self._tried.against(rival, self._name(rival.candidate.decoder)) if rival else ""

    def _on_the_coding(self) -> str:
        outcome, coding = self._tried.outcome if self._tried else None, self._decoder.coding
        if self._is_proof and outcome:
            return "Its constants are fitted to your boxes." if outcome.is_fitted else ""
        if self._is_recorded:
            return ""
        if not (outcome and self._tried):
            return f"{MARK} a guess at how the boxes are coded."
        if not coding.needs_a_grid:
            rivals = (s for s in self._other_heads() if s.candidate.decoder.coding != coding)
            rival = max(rivals, key=lambda standing: standing.share, default=None)
            return (
                self._tried.against(rival, f"`{rival.candidate.decoder.coding}`") if rival else ""
            )
        if outcome.is_fitted:
            return f"{MARK} its constants are fitted to your boxes, but do not give the very same."
        if not (finding := outcome.finding):
            return f"{MARK} a guess at how the boxes are coded."
        if finding.pairs < _AMPLE_PAIRS:
            return f"{MARK} only {count(finding.pairs, 'pair')} of rows saw one object, too few to be sure."
        if not self._decoder.has("boxes"):
            return f"{MARK} with no shift, a box's centre may be its cell's corner, `cell * stride`."
        ratio = finding.rival.error / finding.best.error if finding.rival else math.inf
        if finding.rival and ratio < _CLEARLY_WORSE:
            other = finding.rival.decoder.coding
            label = "other anchors" if other == coding else f"`{other}`"
            return (
                f"{MARK} a close call. Rows that see one object agree nearly as well with\n{label}."
            )
        return f"{FOUND} With the next best coding, rows that see one object differ {ratio:.1f} times as much."

    def _on_the_grid(self, reading: Reading) -> str:
        if self._is_recorded or not reading.lattice:
            return ""
        is_read = self._expectations.proposer.is_read_off_the_graph(reading)
        levels = (
            "The levels are read off the graph."
            if is_read
            else f"{MARK} the levels are a guess, from the count of rows."
        )
        if "anchor" not in self._decoder.coding.names:
            return "" if self._is_proof and not is_read else levels
        outcome = self._tried.outcome if self._tried else None
        if outcome and (self._is_proof or outcome.is_fitted):
            return f"{levels}\n{MARK} your boxes can confirm only the anchors that have made one."
        finding = outcome.finding if outcome else None
        source = _ANCHORS.get(finding.best.anchors) if finding else None
        unseen = (
            f"\nNo object was seen by {finding.unseen} of them."
            if finding and finding.unseen
            else ""
        )
        return f"{levels}\n{MARK} {source or 'these anchors are a guess'}. Use those of training.{unseen}"

    def _name(self, decoder: Decoder) -> str:
        kin = self._expectations.kin(decoder)
        if kin and kin.belongs or not isinstance(decoder.reading, Reading):
            return kin.family.name if kin else "a function"
        return ", ".join(f"{span.step} {span.count}" for span in decoder.reading.spans)

    def table(self) -> list[str]:
        if not self._tried:
            return []
        rows = {}
        twins = [
            s for s in self._tried.outcome.standings[1:] if math.isclose(s.share, 1, abs_tol=1e-5)
        ]
        others = {s.candidate.decoder for s in twins} - {self._decoder}
        for standing in self._tried.outcome.standings:
            candidate, feeding = standing.candidate, standing.candidate.feeding
            fitting = (
                _label(feeding.fitting)
                if self._expectations.subject.multiple
                else str(feeding.fitting)
            )
            labels = self._name(candidate.decoder), feeding.colour, str(feeding.scaling), fitting
            if candidate.decoder not in others:
                rows.setdefault(labels, (f"{standing.share:.0%}", str(standing.pictures)))
        heading = ("", "head", "colour", "pixels", "fitting", "score", "pictures")
        lines = [
            ("" if n else "*", *labels, *rest) for n, (labels, rest) in enumerate(rows.items())
        ]
        return table([heading, *lines[:_ROWS_SHOWN]])


def _scored_by(decoder: Decoder) -> object:
    reading = decoder.reading
    if not isinstance(reading, Reading):
        return reading
    return [reading.span(step) for step in ("objectness", "scores", "labels")], replace(
        reading.scoring, of_keypoints="none"
    )


def _label(option: object) -> str:
    if isinstance(option, Scaling):
        return option.as_written()
    if isinstance(option, Fitting) and option.size:
        return f"{option} at {option.size[0]}x{option.size[1]}"
    return str(option)
