"""What average precision says about the verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from detc.compiler.verification.data.dataset import Dataset, Labels
from detc.compiler.verification.evaluation.accuracy import Accuracy, Found
from detc.compiler.verification.evaluation.low_scores import below_the_threshold
from detc.compiler.verification.measures.tolerances import round_up
from detc.compiler.verification.reporting.parts import AveragePrecisions, Precision
from detc.compiler.verification.sides import Answers, Sides
from detc.compiler.verification.variants import Variants
from detc.compiler.verification.verdict import Check, Part, Result
from detc.runtime.errors import DetcError, first_line
from detc.runtime.jobs.finder import Finder
from detc.runtime.jobs.session import Session
from detc.runtime.results.detections import Detections
from detc.runtime.system.progress import announce

# Boxes that are decoded wrongly still hit an object now and then.
CHANCE = 1.0
_NEVER_BY_CHANCE = 2.0
"""In points. A larger loss never passes by default, however few the pictures."""
_STANDARD_ERRORS = 2
_PARTS: dict[str, Part] = {"box": "boxes", "mask": "masks", "keypoint": "keypoints"}


@dataclass(frozen=True)
class _Loss:
    name: str
    points: float
    error: Callable[[], float]
    """Slow, and seldom needed."""


class Gate:
    def __init__(self, sides: Sides, dataset: Dataset, labels: Labels) -> None:
        self._sides, self._dataset, baseline = sides, dataset, dataset.baseline
        self._given, self._tolerance = sides.wanted.spec.settings.verify, sides.allowed.ap
        self._finder = None
        if baseline:
            options = sides.options if baseline.model.metadata.device == "npu" else None
            self._finder = Finder(Session(baseline.model, None, options), dataset.fit)
        self._baseline = baseline.name if baseline else None
        self._accuracy = Accuracy(
            labels, sides.metadata, baseline.model.metadata if baseline else None
        )
        self._detections = 0
        self._notes: list[str] = []

    def add(self, answers: Answers, as_it_is: Detections | None) -> None:
        picture = answers.picture
        found: Found = {"reference": answers.theirs, "compiled": answers.ours}
        found["unfitted"] = answers.theirs if as_it_is is None else as_it_is
        if finder := self._finder:
            (found["baseline"],) = finder([finder.prepare(picture.original)])
        self._accuracy.add(Path(picture.name), picture.fitted.original, found)
        self._detections += len(answers.theirs)

    def conclude(
        self, variants: Variants | None, *, fitted: bool
    ) -> tuple[list[Result], AveragePrecisions]:
        announce("Computing average precision")
        ap, by_class = self._accuracy.results(fitted=fitted)
        losses = list(_losses(self._accuracy, ap, "{} AP at the threshold"))
        coco_ap: dict[str, Precision] = {}
        if whole := variants and self._with_low_scores(variants):
            coco_ap, _ = whole.results(fitted=False)
            # In fp32 the detections are exact, and the lowest ones tie for the last rows.
            if self._sides.metadata.precision != "fp32":
                losses += _losses(whole, coco_ap, "COCO's {} AP")
        results = [self._judge_losses(losses, self._uselessness(ap["box"], bool(by_class)))]
        if self._given.min_ap is not None or self._baseline:
            results.append(self._judge_the_goal(ap))
        return results, AveragePrecisions(
            ap=ap, ap_by_class=by_class, coco_ap=coco_ap, baseline=self._baseline
        )

    def _with_low_scores(self, variants: Variants) -> Accuracy | None:
        """A model's own code may stand in the way of another threshold."""
        try:
            return self._accuracy.joined(below_the_threshold(self._sides, self._dataset, variants))
        except DetcError as error:
            self._notes.append(f"AP was not measured below the threshold: {first_line(error)}")
            return None

    def _judge_losses(self, losses: list[_Loss], of_the_labels: Result) -> Result:
        """On few pictures, one box that moves by a rounding error can cost half a point."""
        is_hard = self._sides.metadata.precision == "fp32" or self._given.ap_tolerance is not None
        reasons, doubts, notes = [], [], [*self._accuracy.notes(), *self._notes]
        over = [loss for loss in losses if loss.points > self._tolerance]
        for loss in over:
            falls = f"{loss.name} falls by {loss.points:.3g} points (tolerance {self._tolerance:g})"
            if is_hard or loss.points - _STANDARD_ERRORS * loss.error() > self._tolerance:
                reasons.append(falls)
            elif loss.points > _NEVER_BY_CHANCE:
                doubts.append(f"{falls}, which so few may do by chance: verify on more pictures")
            else:
                notes.append(f"{falls}, which is within chance on these pictures")
        if of_the_labels.causes and not reasons:
            return replace(of_the_labels, notes=notes)
        needed = {"ap_tolerance": round_up(max(loss.points for loss in over))} if reasons else {}
        result = Result.of(Check.AP_KEPT, reasons=reasons, doubts=doubts)
        return replace(result, would_pass=needed, notes=notes)

    def _uselessness(self, box: Precision, shows_objects: bool) -> Result:
        if max(box.reference, box.unfitted or 0) >= CHANCE:
            return Result.of(Check.AP_KEPT)
        if not shows_objects:
            doubt = "the annotations show no object in these pictures, so there is no AP"
            return Result.of(Check.AP_KEPT, doubts=[doubt])
        wanted = self._sides.wanted
        useless = f"an AP of {box.reference:.2f} proves nothing: do the categories fit the classes?"
        if not wanted.is_described or not self._detections:
            return Result.of(Check.AP_KEPT, doubts=[useless])
        reason = f"{useless} If so, the description is wrong: {wanted.suspects}"
        return Result.of(Check.AP_KEPT, reasons=[reason])

    def _judge_the_goal(self, ap: dict[str, Precision]) -> Result:
        """An AP to reach is what makes labels evidence for a description."""
        least, box, tolerance = self._given.min_ap, ap["box"], self._tolerance
        reasons, doubts = [], list(self._accuracy.doubts())
        confirms: set[Part] = {"boxes"} if (least or 0) >= CHANCE else set()
        for name, each in ap.items():
            if each.baseline is not None and (loss := each.baseline - each.compiled) > tolerance:
                below = f"{loss:.3g} points below that of {self._baseline}"
                reasons.append(f"{name} AP at the threshold is {below} (tolerance {tolerance:g})")
            if (each.baseline or 0) >= CHANCE:
                confirms.add(_PARTS[name])
        if least is not None and box.compiled < least:
            reasons.append(
                f"box AP at the threshold is {box.compiled:.2f}, and `min_ap` is {least:g}"
            )
        if box.baseline is not None and box.baseline < CHANCE:
            useless = f"{self._baseline} has an AP of {box.baseline:.2f}, so it is no baseline"
            doubts.append(f"{useless}: do the categories fit its classes?")
        result = Result.of(Check.AP_REACHED, reasons=reasons, doubts=doubts)
        return replace(result, confirms=frozenset(confirms))


def _losses(accuracy: Accuracy, ap: dict[str, Precision], name: str) -> Iterator[_Loss]:
    for measure, each in ap.items():
        error = partial(accuracy.error_of_the_loss, measure)
        yield _Loss(name.format(measure), each.reference - each.compiled, error)
