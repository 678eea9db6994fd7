"""All that is measured beside the comparison itself: fitting, AP, and the user's own results."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from detc.compiler.verification.data.coco import Annotations
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.evaluation.behaviour import CloseUps
from detc.compiler.verification.evaluation.fitting import FittingCost
from detc.compiler.verification.evaluation.gate import CHANCE, Gate
from detc.compiler.verification.evaluation.pipeline import OwnPipeline
from detc.compiler.verification.evaluation.saved import SavedPredictions
from detc.compiler.verification.reporting.parts import Figures
from detc.compiler.verification.sides import Answers, Compared, Sides
from detc.compiler.verification.variants import Variants
from detc.compiler.verification.verdict import Result


class Evaluator:
    def __init__(self, sides: Sides, dataset: Dataset) -> None:
        wanted, labels = sides.wanted, dataset.annotations
        self._sides, self._given = sides, wanted.spec.settings.verify
        ids = labels if isinstance(labels, Annotations) else None
        self._saved = dataset.predictions and SavedPredictions(wanted, dataset.predictions, ids)
        self._pipeline = dataset.pipeline and OwnPipeline(wanted, dataset.pipeline)
        self._gate = labels and Gate(sides, dataset, labels)
        self._fitting = FittingCost(sides, dataset.fit, at_any_cost=bool(self._saved))
        has_an_ap_to_reach = dataset.baseline or (self._given.min_ap or 0) >= CHANCE
        is_unconfirmed = wanted.is_described and not (
            self._saved or self._pipeline or has_an_ap_to_reach
        )
        is_tested = is_unconfirmed and self._given.description == "tested"
        self._close_ups = CloseUps(wanted) if is_tested else None

    def add_input(self, compared: Compared) -> None:
        """What the model was given: a fitted picture, or a tile."""
        trace = compared.comparison.trace
        if self._pipeline:
            self._pipeline.add(compared.name, compared.pixels, trace)
        if self._close_ups:
            self._close_ups.add(compared.pixels, trace)

    def add_picture(self, answers: Answers) -> None:
        as_it_is = self._fitting.add(answers)
        if self._gate:
            self._gate.add(answers, self._sides.as_detections(as_it_is) if as_it_is else None)
        if self._saved:
            self._saved.add(Path(answers.picture.name), as_it_is)

    def conclude(self, variants: Variants | None) -> tuple[list[Result], Figures]:
        """Without `variants`, AP is not measured below the threshold."""
        results = [c.result() for c in (self._saved, self._pipeline, self._close_ups) if c]
        figures = Figures(
            fitting=self._fitting.summary(),
            padding=self._fitting.padding,
            saved=self._saved.summary if self._saved else None,
            own_code=self._pipeline.summary if self._pipeline else None,
            behaviour=self._close_ups.summary if self._close_ups else None,
        )
        if self._gate:
            judged, measured = self._gate.conclude(variants, fitted=figures.fitting is not None)
            results, figures = results + judged, replace(figures, **vars(measured))
        return results, figures

    @property
    def notes(self) -> Iterator[str]:
        yield from self._fitting.notes
        if self._given.ap_tolerance is not None and not self._gate:
            yield "`ap_tolerance` was not applied: without annotations there is no AP"
