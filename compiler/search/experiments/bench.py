"""Runs candidates on views. Those that feed the network alike share each run of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import torch

from detc.compiler.program import Size
from detc.compiler.reference import Placement, Rows, Rules
from detc.compiler.reference.described.model import on_the_canvas
from detc.compiler.reference.interface import DoesNotFit
from detc.compiler.reference.steps.placing import Layout, placed
from detc.compiler.reference.steps.selection import ScoredRows
from detc.compiler.search.experiments.views import View
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.records.candidate import Candidate, Choice
from detc.compiler.search.records.feeding import Feeding
from detc.compiler.search.records.reading import Arrays, FunctionReading, Inputs, Reading
from detc.compiler.search.records.sighting import OtherRows, Sighting, sight
from detc.compiler.search.records.writing import values_of_feeding
from detc.compiler.spec.entries import nest
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.results.boxes import Upright, boxes_of

_MOST_ROWS = 1000
"""A wrong head may be sure of every row, and only its best can matter."""
_RUNS_KEPT = 4
_VIEWS_KEPT = 64
_ANY_LABEL = 100_000
_NOTHING = Rows(Upright(np.zeros((0, 4))), np.zeros(0), np.zeros(0, int))
_USUAL = Choice()
_NO_CROP = np.zeros(2, np.float32)


class Bench:
    def __init__(self, subject: Subject, floor: float) -> None:
        """Rows that score below the `floor` are of no use to any candidate."""
        self._subject, self._floor = subject, floor
        self._pixels = lru_cache(_VIEWS_KEPT)(View.pixels)
        self._run = lru_cache(_RUNS_KEPT)(self._run_the_network)
        self.sighting = cache(self._sighting)
        self.found = cache(self._found)

    def can_feed(self, feeding: Feeding, views: Sequence[View]) -> bool:
        try:
            canvases = {self._placed(feeding, view)[0].canvas for view in views}
        except DoesNotFit:
            return False
        return self._subject.runs_at(min(canvases))

    def placement(self, feeding: Feeding, view: View, choice: Choice = _USUAL) -> Placement:
        return self._placed(feeding, view, choice)[1]

    def _placed(
        self, feeding: Feeding, view: View, choice: Choice = _USUAL
    ) -> tuple[Layout, Placement]:
        spec = _spec(feeding, choice.restore, choice.clips, self._subject.request.is_deep)
        return placed(spec, view.source, view.source, _NO_CROP)

    def _run_the_network(self, feeding: Feeding, inputs: Inputs, view: View) -> tuple[Arrays, Size]:
        layout, _ = self._placed(feeding, view)
        spec = _spec(feeding, "actual", True, self._subject.request.is_deep)
        canvas = on_the_canvas(spec, self._pixels(view), layout, layout.canvas)
        raw = self._subject.network(inputs)(canvas[None])
        return {name: tensor.numpy() for name, tensor in raw.items()}, layout.canvas

    def _sighting(
        self, feeding: Feeding, reading: Reading | FunctionReading, view: View
    ) -> Sighting | None:
        """None where it cannot be run on the canvas that this picture has."""
        try:
            arrays, canvas = self._run(feeding, reading.inputs, view)
            return sight(reading, arrays, canvas, self._floor, _MOST_ROWS)
        except (DoesNotFit, DetcError, OtherRows):
            return None

    def _found(self, candidate: Candidate, view: View) -> Rows:
        """In the view's pixels."""
        decoder, choice = candidate.decoder, candidate.choice
        if decoder.has("angle") and choice.merges:
            return _NOTHING  # no spec can average rotated boxes
        if not (rows := self.sighting(candidate.feeding, decoder.reading, view)):
            return _NOTHING
        centres, sizes = decoder.coding.decoded(rows.numbers, rows.around(decoder.lattice))
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        if decoder.has("angle"):
            boxes, choice = np.hstack([centres, sizes, rows.angles]), replace(choice, clips=False)
        scores = rows.scores(decoder.score)
        labels = (
            torch.tensor(rows.labels.clip(0, _ANY_LABEL - 1)) if decoder.has("labels") else None
        )
        rules = _rules(choice, scores.shape[1] if labels is None else _ANY_LABEL)
        corners = torch.tensor(boxes, dtype=torch.float32)
        scored = ScoredRows({}, corners, torch.tensor(scores), rules, choice.every_class, labels)
        chosen, placement = scored.chosen(), self.placement(candidate.feeding, view, choice)
        in_view = placement.to_frame(boxes_of(chosen.positions(corners).numpy()))
        return Rows(in_view, chosen.scores.numpy(), chosen.labels.numpy())


@lru_cache(1024)
def _spec(feeding: Feeding, restore: str, clips: bool, is_deep: bool) -> Spec:
    """As much of one as places a picture on the canvas."""
    if is_deep:  # as its draft will be
        feeding = replace(feeding, fitting=replace(feeding.fitting, filter="linear"))
    back = {"postprocess.restore.scale": restore, "postprocess.restore.clip": clips}
    return Spec(Settings.model_validate(nest(values_of_feeding(feeding) | back)), {})


@contextmanager
def with_torch_on_one_thread() -> Iterator[None]:
    """Its tensors here are small, and its idle threads would take cores from the network's."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _rules(choice: Choice, classes: int) -> Rules:
    return Rules(
        thresholds=np.full(classes, choice.threshold, np.float32),
        top=choice.top or 3 * _MOST_ROWS,
        only=None,
        iou=np.inf if choice.iou is None else choice.iou,
        is_agnostic=choice.agnostic,
        merges=choice.merges,
        limit=choice.limit,
    )
