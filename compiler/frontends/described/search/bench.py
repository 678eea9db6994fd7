"""Runs candidates on pictures. Those that feed the network alike share each run of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from torch import Tensor

from detc.compiler.frontends.described.rules import RULES
from detc.compiler.frontends.described.search.judges import Judge, Measure
from detc.compiler.frontends.described.search.reading import reader_of
from detc.compiler.frontends.described.search.subject import Subject
from detc.compiler.frontends.shared.defaults import fill, nms_bounds
from detc.compiler.frontends.shared.drafts import Values, key_of, only
from detc.compiler.reference import Rows
from detc.compiler.reference.described.head import Predicted, Reader
from detc.compiler.reference.described.model import on_the_canvas
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.interface import DoesNotFit
from detc.compiler.reference.rules import rules_of
from detc.compiler.reference.steps.placing import Layout, placed
from detc.compiler.reference.steps.selection import Chosen, ScoredRows
from detc.compiler.spec.resolved import SelectionWithTop
from detc.compiler.spec.rules import check_rules
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.boxes import Upright, boxes_of
from detc.runtime.system.progress import announce

FEEDING = ("model.inputs", "model.color", "model.range", "preprocess.")
_ANY_LABEL = 100_000
_NOTHING = Rows(Upright(np.zeros((0, 4))), np.zeros(0), np.zeros(0, int))
_NO_CROP = np.zeros(2, np.float32)


@dataclass(frozen=True, eq=False)
class _Entrant:
    values: Values
    spec: Spec
    found: list[list[Rows]]


class Bench:
    def __init__(self, subject: Subject, judge: Judge, pictures: Sequence[Pixels]) -> None:
        self._subject, self._judge = subject, judge
        self._views = [judge.views(own, number) for number, own in enumerate(pictures)]
        self._entrants: dict[str, _Entrant] = {}
        self._feeders: dict[str, _Entrant] = {}
        self._readers: dict[str, Reader] = {}
        # Enough for one candidate's runs, so that steps after the network are varied for free.
        self._raw = lru_cache(maxsize=sum(map(len, self._views)))(self._run_the_network)

    def allows(self, values: Values) -> bool:
        """Whether these settings go together."""
        try:
            spec = self._subject.spec(values)
        except DetcError:
            return False
        return not check_rules(spec, RULES, set(), misnamed=False)

    def run(self, task: str, candidates: Sequence[Values], count: int) -> None:
        """On the first `count` pictures."""
        groups: dict[str, list[_Entrant]] = defaultdict(list)
        for entrant in dict.fromkeys(map(self._entrant, candidates)):
            groups[feeding := key_of(only(entrant.values, FEEDING))].append(entrant)
            self._feeders.setdefault(feeding, entrant)
        work = [
            (feeding, picture, waiting)
            for feeding, entrants in groups.items()
            for picture in range(count)
            if (waiting := [entrant for entrant in entrants if len(entrant.found) <= picture])
        ]
        for number, (feeding, picture, waiting) in enumerate(work, 1):
            announce(f"{task}: run", number, len(work))
            views = range(len(self._views[picture]))
            for entrant in waiting:
                entrant.found.append([self._detect(entrant, feeding, picture, v) for v in views])

    def measure(self, values: Values, count: int) -> Measure:
        return self._judge.measure(self._entrant(values).found[:count])

    def pictures_seen(self, values: Values) -> int:
        return len(self._entrant(values).found)

    def highest_label(self, values: Values) -> int:
        found = (rows for views in self._entrant(values).found for rows in views)
        return max(
            (int(np.max(rows.labels)) for rows in found if rows.labels is not None and len(rows)),
            default=0,
        )

    def _entrant(self, values: Values) -> _Entrant:
        if (key := key_of(own := self._judge.conditions(values))) not in self._entrants:
            written = self._subject.spec(own)
            spec = fill(written, nms_bounds(written) | {"postprocess.restore.clip": True})
            self._entrants[key] = _Entrant(own, spec, [])
        return self._entrants[key]

    def _run_the_network(self, feeding: str, picture: int, view: int) -> Raw:
        feeder, pixels = self._feeders[feeding], self._views[picture][view]
        layout, _ = placed(feeder.spec, pixels, pixels, _NO_CROP)
        network = self._subject.source(feeder.values, layout.canvas).untouched
        return network(on_the_canvas(feeder.spec, pixels, layout, layout.canvas)[None])

    def _detect(self, entrant: _Entrant, feeding: str, picture: int, view: int) -> Rows:
        spec, pixels = entrant.spec, self._views[picture][view]
        try:
            layout, placement = placed(spec, pixels, pixels, _NO_CROP)
            raw = self._raw(feeding, picture, view)
            predicted = self._reader(entrant, layout, raw)(raw)
        except (DoesNotFit, DetcError, RuntimeError):  # not at the canvas that this picture has
            return _NOTHING
        chosen, boxes = _chosen(spec, predicted)
        return Rows(
            placement.to_frame(boxes_of(boxes.numpy())),
            chosen.scores.numpy(),
            chosen.labels.numpy(),
        )

    def _reader(self, entrant: _Entrant, layout: Layout, raw: Raw) -> Reader:
        head = only(entrant.values, ("head.", "model.classes"))
        if (key := f"{head}{layout.canvas}") not in self._readers:
            self._readers[key] = reader_of(entrant.spec, layout.canvas, head["model.classes"], raw)
        return self._readers[key]


def _chosen(spec: Spec, predicted: Predicted) -> tuple[Chosen, Tensor]:
    """And their boxes. A wrong head may give any numbers, and only its best rows can matter."""
    top, best = SelectionWithTop.of(spec).top, predicted.scores.amax(1).nan_to_num()
    rows = best.topk(min(len(best), top)).indices.sort().values
    boxes = predicted.boxes[rows].nan_to_num().clamp(-1e6, 1e6)
    scores, labels = predicted.scores[rows].nan_to_num(), predicted.labels
    classes = scores.shape[1] if labels is None else _ANY_LABEL
    labels = None if labels is None else labels[rows].clamp(0, _ANY_LABEL - 1)
    rules, every_class = rules_of(spec, [""] * classes), spec.settings.head.select == "all"
    chosen = ScoredRows({}, boxes, scores, rules, every_class, labels).chosen()
    return chosen, chosen.positions(boxes)
