"""The comments on a draft's `head`."""

import math
from collections.abc import Iterator
from dataclasses import replace

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import MARK
from detc.compiler.search.experiments.contest import Standing
from detc.compiler.search.experiments.study import Finding
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.notes.experiment import FOUND, Experiment, name_of, strongest
from detc.compiler.search.records.candidate import Decoder
from detc.compiler.search.records.reading import Reading

_CLEARLY_WORSE = 1.15
_AMPLE_PAIRS = 300
_GUESSED_CODING = f"{MARK} a guess at how the boxes are coded."
_ANCHORS = {
    "family": "these are a family's anchors, which fit the pictures best",
    "published": "these anchors are a published set, which fits the pictures best",
    "centres": "these anchors were measured on the pictures, and then rounded",
    "edges": "these anchors were measured roughly, on objects at a picture's edge",
    "ratios": "only the ratios of these anchors were measured, and their size is a guess",
}


class HeadNotes:
    def __init__(
        self, decoder: Decoder, expectations: Expectations, tried: Experiment | None
    ) -> None:
        """`tried` is None unless it was convincing."""
        self._decoder, self._expectations, self._tried = decoder, expectations, tried
        self._is_proof = bool(tried and tried.is_proof)

    def by_key(self) -> dict[str, str]:
        decoder, reading = self._decoder, self._decoder.reading
        if self._expectations.is_recorded(decoder):
            return {}
        if not isinstance(reading, Reading):
            return {"head.function": self._on_the_columns()}
        notes = {
            "head.scores": self._on_the_columns(),
            "head.boxes": self._on_the_coding(),
            "head.grid": self._on_the_grid(reading),
        }
        if not (self._is_proof or self._expectations.belongs(decoder)):
            notes["head.objectness"] = f"{MARK} how this goes into the `score` is a guess."
            notes["head.score"] = f"{MARK} a guess. Without it, the score is `objectness * class`."
        for step in ("keypoints", "masks", "angle"):
            notes[f"head.{step}"] = f"{MARK} nothing has confirmed the {step}. Look with `--draw`."
        return notes

    def _on_the_columns(self) -> str:
        if not self._tried:
            return f"{MARK} a guess at which columns are which."
        ours, others = _scored_by(self._decoder), _other_heads(self._tried)
        rival = strongest(each for each in others if _scored_by(each.candidate.decoder) != ours)
        if self._is_proof or not rival:
            return ""
        return self._tried.against(rival, name_of(rival.candidate.decoder, self._expectations))

    def _on_the_coding(self) -> str:
        if not self._tried:
            return _GUESSED_CODING
        outcome, coding = self._tried.outcome, self._decoder.coding
        if self._is_proof:
            return "Its constants are fitted to your boxes." if outcome.is_fitted else ""
        if outcome.is_fitted:
            return f"{MARK} its constants are fitted to your boxes, but do not give the very same."
        if coding.needs_a_grid and outcome.measure.is_thin:
            return f"{MARK} the pictures show too few objects to be sure how the boxes are coded."
        if coding.needs_a_grid:
            return _on_a_study(outcome.finding) if outcome.finding else _GUESSED_CODING
        others = _other_heads(self._tried)
        rival = strongest(each for each in others if each.candidate.decoder.coding != coding)
        return self._tried.against(rival, f"`{rival.candidate.decoder.coding}`") if rival else ""

    def _on_the_grid(self, reading: Reading) -> str:
        if reading.lattice and self._expectations.proposer.is_read_off_the_graph(reading):
            levels = "The levels are read off the graph."
        else:
            levels = "" if self._is_proof else f"{MARK} a guess at the levels, by their rows."
        has_anchors = "anchor" in self._decoder.coding.names
        return f"{levels}\n{self._on_the_anchors()}".strip() if has_anchors else levels

    def _on_the_anchors(self) -> str:
        outcome = self._tried.outcome if self._tried else None
        if outcome and (self._is_proof or outcome.is_fitted):
            return f"{MARK} your boxes can confirm only the anchors that have made one."
        if not (outcome and (finding := outcome.finding)):
            return f"{MARK} these anchors are a guess. Use those of training."
        unseen = f" No object was seen by {finding.unseen} of them." if finding.unseen else ""
        return f"{MARK} {_ANCHORS[finding.best.anchors]}.{unseen} Use those of training."


def _on_a_study(finding: Finding) -> str:
    best, rival = finding.best, finding.rival
    if finding.pairs < _AMPLE_PAIRS:
        return f"{MARK} only {count(finding.pairs, 'pair')} of rows saw one object, which is few."
    if not finding.is_sound:
        return f"{MARK} a guess. Rows that see one object agree under no coding that was tried."
    if not best.decoder.has("boxes"):
        return f"{MARK} with no shift, a box's centre may be its cell's corner, `cell * stride`."
    ratio = rival.error / best.error if rival else math.inf
    if rival and ratio < _CLEARLY_WORSE:
        coding = rival.decoder.coding
        other = "other anchors" if coding == best.decoder.coding else f"`{coding}`"
        return f"{MARK} a close call. Rows that see one object agree nearly as well with {other}."
    if not (finding.shows_the_scale or "anchor" in best.decoder.coding.names):
        return (
            f"{MARK} the pictures show this formula, but not whether every box is too large or too "
            "small by one factor. Look with `--draw`."
        )
    differ = f" With the next best, rows that see one object differ {ratio:.1f} times as much."
    return FOUND + (differ if rival else "")


def _other_heads(tried: Experiment) -> Iterator[Standing]:
    """Those that were fed as the winner was."""
    winner = tried.outcome.winner
    same = {winner.decoder, *tried.twins()}
    for standing in tried.outcome.standings:
        if standing.candidate.feeding == winner.feeding and standing.candidate.decoder not in same:
            yield standing


def _scored_by(decoder: Decoder) -> object:
    reading = decoder.reading
    if not isinstance(reading, Reading):
        return reading
    spans = [reading.span(step) for step in ("objectness", "scores", "labels")]
    return spans, replace(reading.scoring, of_keypoints="none")
