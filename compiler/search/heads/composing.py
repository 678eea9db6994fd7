"""Joins the divisions of a network's tables into whole readings, the likeliest first."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.program import Size
from detc.compiler.program.described import Activation
from detc.compiler.search.file.origins import ACTIVATED, COMPUTED, POOLED, Origins
from detc.compiler.search.file.tables import Sheaf
from detc.compiler.search.heads.columns import Traits
from detc.compiler.search.heads.dividing import Divider, Division, Hints
from detc.compiler.search.records.reading import Arrays, Reading, Scoring, Span, Table

_KEPT_FOR_EACH_SET_OF_STEPS = 8
_FOR_ANY_UNREAD, _FOR_ALL_UNREAD = 1.5, 5
_FOR_THE_CLASS_NAMES = 1.5


@dataclass(frozen=True)
class Probe:
    """One run of one cut of the network, and where its numbers come from."""

    arrays: Arrays
    origins: Origins
    canvas: Size

    @property
    def shapes(self) -> Shapes:
        """Without a max pool of another tensor, for which `peaks` will stand."""
        is_pooled = {n: bool((x & POOLED).all()) for n, x in self.origins.indices.items()}
        names = [name for name in self.arrays if not is_pooled[name]] or list(self.arrays)
        return {name: self.arrays[name].shape for name in names}

    def unread(self, reading: Reading) -> list[str]:
        """A tensor whose branches are read through another one is explained too."""
        read = {branch for name in reading.outputs for branch in self._branches(name)}
        return [
            name
            for name in self.shapes
            if name not in reading.outputs and not self._is_an_earlier_form(name, read)
        ]

    def _branches(self, name: str) -> set[int]:
        indices = self.origins.indices[name].ravel()
        return set(self.origins.branch(indices[[0, -1]]).tolist()) if indices.size else set()

    def _is_an_earlier_form(self, name: str, read: set[int]) -> bool:
        is_raw = not (self.origins.indices[name] & (ACTIVATED | COMPUTED)).any()
        return is_raw and self.arrays[name].ndim > 3 and any(self._branches(name) & read - {0})


@dataclass(frozen=True)
class Composed:
    reading: Reading
    doubt: float
    traits: dict[str, Traits]
    """Of each step's columns."""


class Composer:
    def __init__(self, probe: Probe, sheaf: Sheaf, hints: Hints) -> None:
        self._probe, self._sheaf = probe, sheaf
        self._prototypes = _prototypes(probe, sheaf)
        planes = probe.shapes[self._prototypes][1] if self._prototypes else None
        self._hints = replace(hints, prototypes=planes, has_several_tables=len(sheaf.tables) > 1)
        self._traits = {t: Traits.of(t, probe.arrays, probe.origins) for t in sheaf.tables}

    def readings(self, favour: Callable[[Reading], float], count: int) -> list[Composed]:
        """`favour` gives the points that a reading gains by being like a family's."""
        scored = []
        for whole in self._joined():
            if _is_a_head(whole):
                reading = self._reading(whole.spans)
                scored.append((whole.doubt + self._doubt_in(reading) - favour(reading), reading))
        scored.sort(key=lambda pair: pair[0])
        distinct: dict[object, tuple[float, Reading]] = {}
        for doubt, reading in scored:
            distinct.setdefault(_meaning(reading), (doubt, reading))
        return [
            Composed(reading, doubt, {span.step: self._of(span) for span in reading.spans})
            for doubt, reading in list(distinct.values())[:count]
        ]

    def _of(self, span: Span) -> Traits:
        return self._traits[span.table][span.columns]

    def _joined(self) -> Iterator[Division]:
        """Of equal tables the last wins, since a head that only helps training comes first."""
        partial = [Division((), 0)]
        for table, traits in reversed(self._traits.items()):
            divisions = _likeliest(Divider(table, traits, self._hints).divisions())
            partial = _likeliest(
                partial
                + [
                    Division(more.spans + before.spans, before.doubt + more.doubt)
                    for before in partial
                    if not _overlaps(table, before)
                    for more in divisions
                    if more.steps.isdisjoint(before.steps)
                ]
            )
        yield from partial

    def _reading(self, spans: tuple[Span, ...]) -> Reading:
        traits = {span.step: self._of(span) for span in spans}
        scores, objectness = traits["scores"], traits.get("objectness")
        is_softmax = scores.leader is not None and "labels" not in traits
        if objectness is not None and (objectness.are_sparse or objectness.median[0] < -2):
            is_softmax = False  # the objectness stands for the background
        activation: Activation = "softmax" if is_softmax else "sigmoid"
        points = next((s for s in spans if s.step == "keypoints" and s.each == 3), None)
        pool, is_pooled = (
            self._probe.origins.pool,
            len(self._probe.shapes) < len(self._probe.arrays),
        )
        scoring = Scoring(
            "none" if scores.are_nearly_chances else activation,
            "none" if not is_softmax else "first" if scores.leader == 0 else "last",
            "sigmoid" if objectness and _is_a_logit(objectness, scores) else "none",
            "none" if points is None or self._of(points)[2::3].are_chances else "sigmoid",
            pool if is_pooled and self._sheaf.lattice and pool in (3, 5, 7) else None,
        )
        prototypes = self._prototypes if "masks" in traits else None
        return Reading(spans, scoring, self._sheaf.lattice, prototypes)

    def _second_heads(self, reading: Reading) -> list[str]:
        """Tensors with the shape of one that holds a whole head. They only help training."""
        first, *others = {span.table for span in reading.spans}
        shapes = self._probe.shapes
        whole = [] if others else [shapes[name] for name in first.outputs]
        return [name for name, shape in shapes.items() if shape in whole]

    def _doubt_in(self, reading: Reading) -> float:
        sizes = {name: math.prod(shape) for name, shape in self._probe.shapes.items()}
        twins = self._second_heads(reading)
        unread = sum(sizes[name] for name in self._probe.unread(reading) if name not in twins)
        doubt = _FOR_ANY_UNREAD * bool(unread) + _FOR_ALL_UNREAD * unread / sum(sizes.values())
        if self._hints.classes and not reading.span("labels"):
            shows_a_background = reading.scoring.background != "none"
            columns = reading.classes + shows_a_background
            has_background = shows_a_background or self._hints.has_background
            fits = self._hints.classes in (columns, columns - has_background)
            doubt += -_FOR_THE_CLASS_NAMES if fits else _FOR_THE_CLASS_NAMES
        scores = reading.span("scores")
        is_a_heat_map = scores and self._of(scores).are_raw and reading.scoring.function == "none"
        doubt += 2 * bool(is_a_heat_map and reading.span("objectness"))
        return doubt + 0.5 * (not reading.span("boxes"))


def _is_a_logit(objectness: Traits, scores: Traits) -> bool:
    """An exporter that has applied the scores' softmax has left out no sigmoid."""
    return not (objectness.are_nearly_chances or scores.is_softmax.all())


def _prototypes(probe: Probe, sheaf: Sheaf) -> str | None:
    """Planes that cover the canvas, and that are not one of the rows' own levels."""
    in_tables = {name for table in sheaf.tables for name in table.outputs}
    for name, shape in probe.shapes.items():
        if len(shape) == 4 and name not in in_tables and shape[1] > 3:
            stride = probe.canvas[0] // shape[2]
            if np.array_equal(np.multiply(shape[2:], stride), probe.canvas):
                return name
    return None


def _meaning(reading: Reading) -> object:
    """One class and an objectness give the same product either way round."""
    factors = ("scores", "objectness") if reading.classes == 1 else ()
    return frozenset(replace(s, step="") if s.step in factors else s for s in reading.spans)


def _overlaps(table: Table, division: Division) -> bool:
    return any(not set(table.outputs).isdisjoint(span.table.outputs) for span in division.spans)


def _likeliest(divisions: list[Division]) -> list[Division]:
    by_steps = defaultdict(list)
    for division in sorted(divisions, key=lambda division: division.doubt):
        by_steps[division.steps].append(division)
    return [each for same in by_steps.values() for each in same[:_KEPT_FOR_EACH_SET_OF_STEPS]]


def _is_a_head(division: Division) -> bool:
    counts = {span.step: span.count for span in division.spans}
    boxes = counts.get("boxes", 0)
    if "scores" not in counts or (boxes > 2) == ("sides" in counts):
        return False
    if "labels" in counts and (counts["scores"] > 1 or "objectness" in counts):
        return False
    return "angle" not in counts or (
        boxes == 4 and counts.keys().isdisjoint({"keypoints", "masks"})
    )
