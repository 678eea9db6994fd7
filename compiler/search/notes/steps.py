"""The comments on what comes before a draft's network, and after its `head`."""

from collections.abc import Iterator

from detc.compiler.frontends.interface import MARK
from detc.compiler.frontends.shared import drafts
from detc.compiler.search.experiments.aspects import Aspect, Aspects
from detc.compiler.search.experiments.contest import Standing
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.notes.experiment import FOUND, Experiment, label, strongest
from detc.compiler.search.records.candidate import Candidate
from detc.compiler.search.records.feeding import Scaling

_GUESSED = {
    "colour": "the order that the network was trained on",
    "scaling": "how training scaled the pixels, with any `normalize` below",
    "fitting": "the size, rounding, filter and padding of training",
}


class StepNotes:
    def __init__(
        self, winner: Candidate, expectations: Expectations, tried: Experiment | None
    ) -> None:
        """`tried` is None unless it was convincing."""
        self._winner, self._expectations, self._tried = winner, expectations, tried
        self._is_proof = bool(tried and tried.is_proof)

    def on_the_feeding(self, aspects: Aspects) -> dict[str, str]:
        colour, scaling, fitting = map(self._on_an_aspect, aspects.rough)
        notes = {"model.color": colour, "model.range": scaling, "preprocess.resize": fitting}
        if MARK in scaling:
            notes["preprocess.normalize"] = f"{MARK} as for `range` above."
        if self._winner.feeding.fitting.way == "unscaled":
            notes["preprocess.pad"] = fitting
        elif MARK in fitting:
            notes["preprocess.pad"] = f"{MARK} as for `resize` above."
        return notes

    def on_the_choice(self) -> dict[str, str]:
        threshold, iou, groups, limit = map(
            self._as_stated, ("threshold", "iou", "agnostic", "limit")
        )
        if not (iou or self._is_proof):
            needs_none = self._winner.choice.iou is None
            iou = f"{MARK} {'that it needs no NMS' if needs_none else 'the NMS'} is a guess."
        return {
            "postprocess.threshold": threshold or f"{MARK} the least score that you want.",
            "postprocess.nms": f"{groups if MARK in groups else iou}\n{drafts.BOUNDS}".strip(),
            "postprocess.limit": limit or "The most detections that you want in a picture.",
        }

    def _as_stated(self, field: str) -> str:
        decoder = self._winner.decoder
        if self._is_proof or not (stated := self._expectations.stated(decoder, field)):
            return ""
        if self._winner.setting(field) != self._expectations.of(decoder).setting(field):
            return f"{MARK} the experiment has overruled {stated.source}."
        if field != "limit" and stated.value != self._winner.setting(field):
            return f"{MARK} {stated.source} states something else, which this file cannot take."
        if stated.caveat:
            return f"{MARK} from {stated.source}. {stated.caveat}"
        return f"From {stated.source}."

    def _on_an_aspect(self, aspect: Aspect) -> str:
        if stated := self._as_stated(aspect.field):
            return stated
        if not aspect.rivals(self._winner) and aspect.name != "fitting":
            return ""  # its pixels leave no choice
        rival = strongest(self._rivals_in(aspect))
        if not self._tried or not (rival or self._is_proof):
            return f"{MARK} a guess at {_GUESSED[aspect.name]}."
        note = self._tried.against(rival, label(aspect.of(rival.candidate))) if rival else ""
        if aspect.name != "fitting" or self._is_proof:
            return note
        # What works best is not always what the network's authors do.
        size = "the size, " if self._expectations.subject.multiple else ""
        advice = "" if self._tried.judge.is_exact else " `--reference` can settle them."
        rivalry = note.removeprefix(f"{FOUND} ").removeprefix(f"{MARK} ")
        guesses = f"{MARK} {size}the filter, the rounding and the padding are guesses.{advice}"
        return f"{guesses}\n{rivalry[0].upper()}{rivalry[1:]}"

    def _rivals_in(self, aspect: Aspect) -> Iterator[Standing]:
        """Those that differ from the winner in this and in nothing else."""
        winner = self._winner
        for standing in self._tried.outcome.standings if self._tried else ():
            option = aspect.of(standing.candidate)
            is_alike = isinstance(option, Scaling) and option.is_like(winner.feeding.scaling)
            is_other = option != aspect.of(winner) and (self._is_proof or not is_alike)
            if is_other and aspect.set(winner, option) == standing.candidate:
                yield standing
