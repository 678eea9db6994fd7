"""Finds how a reading's boxes are coded: any rule for the centre with any rule for the size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detc.compiler.common.formulas import Formula
from detc.compiler.reference import Array
from detc.compiler.search.experiments import anchors
from detc.compiler.search.experiments.pairs import Pairs
from detc.compiler.search.heads import codings
from detc.compiler.search.heads.families import KnownFamily
from detc.compiler.search.records.candidate import Decoder, Points
from detc.compiler.search.records.coding import Coding, Position, Term, evaluated, with_columns
from detc.compiler.search.records.lattice import Lattice
from detc.compiler.search.records.reading import Reading

CENTRES = (
    *(Position(base, Term("stride")) for base in (0, 0.5)),
    codings.AS_YOLOV5[0],
    codings.AS_YOLOV5_ACTIVATED[0],
    Position(0, Term("stride", "sigmoid({})")),
    *(Position(base, Term("stride", "tanh({})")) for base in (0, 0.5)),
    *(Position(base, Term(unit)) for unit in ("pixel", "canvas") for base in (0.5, 0)),
)
SIZES = (
    Term("stride", "exp({})"),
    *(Term(unit) for unit in ("stride", "pixel", "canvas")),
    Term("canvas", "sigmoid({})"),
    *(Term(unit, "exp({})") for unit in ("pixel", "canvas")),
)
OF_ANCHORS = (
    codings.ON_A_PRIOR[1],
    Term("anchor", "exp({})"),
    codings.AS_YOLOV5[1],
    codings.AS_YOLOV5_ACTIVATED[1],
)
DISTANCES = (
    *(Term(unit) for unit in ("stride", "pixel", "canvas")),
    *(Term(unit, "exp({})") for unit in ("stride", "pixel")),
)
EDGES = tuple(Position(base, term) for term in DISTANCES for base in (0.5, 0))
_SHIFTS_OF_PRIORS = {OF_ANCHORS[0]: 0.1, OF_ANCHORS[1]: 1}
_POINTS = (
    *CENTRES[:2],
    *CENTRES[-4:],
    Position(0, Term("stride", gain=2)),
    *(Position(base, Term("anchor", gain=gain)) for base, gain in ((0.5, 0.1), (0.5, 1), (0, 1))),
)

Source = Literal["none", "family", "published", "centres", "edges", "ratios"]
"""Of a coding's anchors."""
# How much smaller an error must be, for each freedom that a coding takes to reach it.
_HANDICAPS = {
    "none": 1,
    "family": 1,
    "published": 1.02,
    "centres": 1.06,
    "edges": 1.1,
    "ratios": 1.12,
}
_FOR_A_FAMILYS_OWN, _FOR_OFFSETS, _FOR_Y_FIRST, _FOR_A_LATER_RULE = 0.93, 1.1, 1.03, 1.002
_FOR_AN_UNLIKELY_SIZE, _FOR_OTHER_POINTS = 1.5, 1.1
_AT_THE_EDGE = 0.12
_BY_CHANCE = 0.6
"""Right codings of real networks err by 0.1 to 0.5, and wrong ones by more than this."""
_SAME_BOXES = 0.8
"""The usual IoU from which two codings are one answer, and no rivals."""


@dataclass(frozen=True)
class Trial:
    decoder: Decoder
    error: float
    """Of the centres and the sizes together, with its handicaps."""
    anchors: Source
    boxes: Array

    def gives(self, reading: object, coding: Coding, lattice: Lattice | None) -> bool:
        decoder = self.decoder
        return (decoder.reading, decoder.coding, decoder.lattice) == (reading, coding, lattice)


@dataclass(frozen=True)
class Finding:
    best: Trial
    rival: Trial | None
    """The next best that gives other boxes."""
    pairs: int
    unseen: int
    """How many of the lattice's slots have found too few objects to be measured."""
    shows_the_scale: bool
    """Whether a factor on every size would have been noticed."""

    @property
    def is_sound(self) -> bool:
        return self.best.error < _BY_CHANCE


class Study:
    def __init__(self, pairs: Pairs, reading: Reading, families: Sequence[KnownFamily]) -> None:
        assert reading.lattice
        self._pairs, self._reading, self._lattice = pairs, reading, reading.lattice
        self._rows, self._families = pairs.seen.rows, families

    def finding(self, proposed: Sequence[Decoder], of_a_family: Sequence[Decoder]) -> Finding:
        """`proposed` have this reading. The first is the likeliest, and the last of no family."""
        trials = [self._tried(decoder, "family", _FOR_A_FAMILYS_OWN) for decoder in of_a_family]
        for y_first in (False, True):
            for rank, (coding, lattice, source) in enumerate(self._composed(y_first)):
                decoder = replace(proposed[-1], coding=coding, lattice=lattice)
                handicap = _FOR_Y_FIRST**y_first * _FOR_OFFSETS ** bool(lattice.offsets)
                trials.append(self._tried(decoder, source, handicap * _FOR_A_LATER_RULE**rank))
        best, *others = sorted(trials, key=lambda trial: trial.error)
        rival = next((t for t in others if _usual_overlap(best.boxes, t.boxes) < _SAME_BOXES), None)
        decoder = replace(best.decoder, doubt=proposed[0].doubt)
        if self._reading.span("keypoints") and not self._has_its_familys_points(decoder):
            decoder = replace(decoder, points=self._points(decoder))
        unseen = int((~anchors.are_seen(self._pairs, self._lattice)).sum())
        off = self._off_at_the_edge(*np.split(best.boxes, 2, axis=1))
        # The distances to a box's sides also give its centre, on which the pairs agree.
        shows_the_scale = not decoder.coding.is_centred or (off is not None and off < _AT_THE_EDGE)
        return Finding(
            replace(best, decoder=decoder), rival, len(self._pairs), unseen, shows_the_scale
        )

    def _has_its_familys_points(self, decoder: Decoder) -> bool:
        """Some place them by the box, which their mean alone cannot show."""
        ours = decoder.coding, decoder.points and decoder.points.at
        return any((each.coding, each.head.keypoints.at) == ours for each in self._families)

    def _tried(self, decoder: Decoder, source: Source, handicap: float) -> Trial:
        centres, sizes = decoder.coding.decoded(
            self._rows.numbers, self._rows.around(decoder.lattice)
        )
        error = (self._pairs.error_of_points(centres) * self._pairs.error_of_sizes(sizes)) ** 0.5
        handicap *= _HANDICAPS[source] * _FOR_AN_UNLIKELY_SIZE ** self._oddness(centres, sizes)
        return Trial(decoder, error * handicap, source, np.hstack([centres, sizes]))

    def _oddness(self, centres: Array, sizes: Array) -> float:
        """A factor on every size changes no error, so only this tells pixels from cells."""
        side, stride = np.median(sizes.clip(1e-6)), np.median(self._rows.places.stride)
        is_odd = side < max(6, 0.5 * stride) or side > min(40 * stride, self._rows.canvas.max())
        off = self._off_at_the_edge(centres, sizes) or 0
        return float(2 * is_odd + min(2, 2 * max(0, off - _AT_THE_EDGE)))

    def _off_at_the_edge(self, centres: Array, sizes: Array) -> float | None:
        """By what share the boxes of objects that a picture cuts off miss its edge."""
        factor = anchors.factor_at_the_edge(self._pairs.seen, centres, sizes)
        return None if factor is None else float(abs(np.log(factor)).mean())

    def _value(self, of: Formula, y_first: bool) -> Array:
        """For anchors of 1."""
        return evaluated(of, with_columns(self._rows.around(None), self._rows.numbers, y_first))

    def _composed(self, y_first: bool) -> Iterator[tuple[Coding, Lattice, Source]]:
        reading, lattice = self._reading, self._lattice
        if not reading.span("sides"):
            edges = EDGES[:2] if reading.bins else EDGES
            yield from ((Coding.distances(edge, y_first), lattice, "none") for edge in edges)
        if reading.bins:
            return
        options = CENTRES if reading.span("boxes") else (Position(0), Position(0.5))
        centre = min(options, key=lambda option: self._error_of(option, y_first))
        yield from ((Coding.centred(centre, size, y_first), lattice, "none") for size in SIZES)
        for size in OF_ANCHORS:
            yield from self._on_anchors(centre, size, y_first)

    def _error_of(self, centre: Position, y_first: bool) -> float:
        return self._pairs.error_of_points(self._value(centre.formula(), y_first))

    def _on_anchors(
        self, centre: Position, size: Term, y_first: bool
    ) -> Iterator[tuple[Coding, Lattice, Source]]:
        pairs, lattice = self._pairs, self._lattice
        sizes = self._value(size.formula("wh"), y_first)
        relative = anchors.relative_anchors(pairs, lattice, sizes)
        published = [
            replace(lattice, anchors=a) for a in codings.published_anchors(lattice, self._families)
        ]
        if gain := _SHIFTS_OF_PRIORS.get(size) if self._reading.span("boxes") else None:
            shift = Term("anchor", gain=gain)
            on_priors = Coding.centred(Position(0.5, shift), size, y_first)
            yield from ((on_priors, each, "published") for each in published)
            shifts = self._value(shift.formula("xy"), y_first)
            for base in (0.5, None):
                found = anchors.by_their_centres(
                    pairs, lattice, relative, shifts, with_offsets=not base
                )
                if found:
                    yield Coding.centred(Position(base, shift), size, y_first), found, "centres"
        if size == codings.ON_A_PRIOR[1] or (len(relative) == 1 and size.curve == "exp({})"):
            return
        coding = Coding.centred(centre, size, y_first)
        yield from ((coding, each, "published") for each in published)
        slot, centres = self._rows.places.slot, self._value(centre.formula(), y_first)
        factor = anchors.factor_at_the_edge(pairs.seen, centres, sizes * relative[slot])
        source: Source = "ratios" if factor is None else "edges"
        if factor is None:
            factor = np.median(3 * lattice.slot_strides[:, None] / relative, axis=0)
        yield coding, anchors.with_anchors(lattice, (relative * factor).round().clip(1)), source

    def _points(self, decoder: Decoder) -> Points:
        """Their mean is a point of the object, on which two rows must agree too."""
        around, has_anchors = self._rows.around(decoder.lattice), "anchor" in decoder.coding.names
        usual = codings.usual_points(decoder.coding, self._rows)
        rules = [usual.at, *(position.formula() for position in _POINTS)]
        possible = (rule for rule in rules if has_anchors or "anchor" not in rule.names())
        options = [Points(rule, y_first) for rule in possible for y_first in (False, True)]

        def error(points: Points) -> float:
            xy = self._rows.points[:, ::-1] if points.y_first else self._rows.points
            found = self._pairs.error_of_points(evaluated(points.at, around | {"xy": xy}))
            return found * (1 if points in (usual, decoder.points) else _FOR_OTHER_POINTS)

        return min([decoder.points or usual, *options], key=error)


def _usual_overlap(ours: Array, theirs: Array) -> float:
    """Of [N,4] centres and sizes, row by row."""
    first, second = (
        np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        for boxes in (ours, theirs)
    )
    shared = (np.minimum(first, second)[:, 2:] - np.maximum(first, second)[:, :2]).clip(0).prod(1)
    union = ours[:, 2:].clip(0).prod(1) + theirs[:, 2:].clip(0).prod(1) - shared
    return float(np.percentile(shared / (union + 1e-9), 25))
