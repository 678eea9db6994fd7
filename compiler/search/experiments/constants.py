"""Fits a coding's constants and anchors to the boxes that the user's own code gives."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detc.compiler.reference import Array, Rows
from detc.compiler.search.experiments.anchors import with_anchors
from detc.compiler.search.experiments.bench import Bench
from detc.compiler.search.experiments.pairs import Seen, logarithm
from detc.compiler.search.experiments.regression import robustly
from detc.compiler.search.experiments.study import DISTANCES, OF_ANCHORS, SIZES
from detc.compiler.search.experiments.views import View
from detc.compiler.search.records.candidate import Candidate, Decoder
from detc.compiler.search.records.coding import Coding, Position, Term, evaluated, with_columns
from detc.compiler.search.records.lattice import Lattice
from detc.compiler.search.records.reading import Reading

_ROWS_OF_A_VIEW = 300
_SHIFTS = (
    *(Term(unit) for unit in ("stride", "pixel", "canvas", "anchor")),
    *(Term("stride", curve) for curve in ("sigmoid({})", "tanh({})")),
)
_FEWEST_MATCHES = 4
_SAME_SCORE = 0.02
_FOR_ANCHORS = 1.5
"""How much smaller their freedom must make the error."""
_KEPT = 3
_NEARLY_ROUND = 0.02


@dataclass(frozen=True)
class Matches:
    """Rows, and the given boxes that they are likely to have made, on the canvas."""

    seen: Seen
    centres: Array
    sizes: Array

    @classmethod
    def of(
        cls, bench: Bench, candidate: Candidate, views: Sequence[View], expected: Sequence[Rows]
    ) -> "Matches | None":
        reading = candidate.decoder.reading
        assert isinstance(reading, Reading)
        seen = Seen.of(bench, candidate.feeding, reading, views, _ROWS_OF_A_VIEW)
        if seen is None:
            return None
        decoder, rows, boxes = candidate.decoder, [], []
        scores = seen.rows.scores(decoder.score).max(1)
        centres, sizes = decoder.coding.decoded(
            seen.rows.numbers, seen.rows.around(decoder.lattice)
        )
        so_far = np.hstack([seen.in_picture(centres + side * sizes / 2) for side in (-1, 1)])
        for number, (view, given) in enumerate(zip(views, expected, strict=True)):
            for box, score in zip(given.boxes.bounds, given.scores, strict=True):
                reach = 1.5 * seen.stride + 0.5 * (box[2:] - box[:2])
                apart = (abs(seen.middle - (box[:2] + box[2:]) / 2) / reach).max(1)
                # A row is known by its score. Among equal scores, by the box that it gives so far.
                doubts = np.log1p(abs(scores - score) / _SAME_SCORE**2) + 0.1 * apart
                doubts += (abs(so_far - box).max(1) / reach.max(1)).clip(0, 1)
                doubts[(seen.view != number) | (apart >= 1)] = np.inf
                is_clipped = (abs(box - view.region) <= 1).any()
                if np.isfinite(doubts.min()) and not is_clipped:
                    rows.append(doubts.argmin())
                    boxes.append(box)
        if len(rows) < _FEWEST_MATCHES:
            return None
        seen = seen[np.array(rows)]
        first, second = (
            (c - seen.origin) / seen.scale for c in np.split(np.array(boxes), 2, axis=1)
        )
        return cls(seen, (first + second) / 2, second - first)


class Fit:
    def __init__(self, matches: Matches, decoder: Decoder) -> None:
        assert isinstance(decoder.reading, Reading) and decoder.lattice
        self._matches, self._rows, self._decoder = matches, matches.seen.rows, decoder
        self._reading, self._lattice = decoder.reading, decoder.lattice

    def decoders(self) -> list[Decoder]:
        """The few that fit best."""
        each = itertools.chain(*map(self._codings, (False, True)))
        found = [replace(self._decoder, coding=coding, lattice=lattice) for coding, lattice in each]
        return sorted(dict.fromkeys(found), key=self._error)[:_KEPT]

    def _error(self, decoder: Decoder) -> float:
        centres, sizes = decoder.coding.decoded(
            self._rows.numbers, self._rows.around(decoder.lattice)
        )
        apart = np.hstack([centres - self._matches.centres, sizes - self._matches.sizes])
        error = np.mean(np.log(1e-3 + abs(apart).max(1) / self._matches.sizes.max(1).clip(1)))
        return float(error + np.log(_FOR_ANCHORS) * ("anchor" in decoder.coding.names))

    def _value(self, term: Term, pair: str, y_first: bool, lattice: Lattice | None = None) -> Array:
        known = with_columns(self._rows.around(lattice), self._rows.numbers, y_first)
        return evaluated(term.formula(pair), known)

    def _codings(self, y_first: bool) -> Iterator[tuple[Coding, Lattice]]:
        bare = self._lattice.bare
        if not self._reading.span("sides"):
            for term in DISTANCES:
                yield Coding.distances(self._edge(term, y_first), y_first), bare
        if self._reading.bins:
            return
        sized = [(self._size(term, y_first), bare) for term in SIZES]
        sized += [self._anchored(term, y_first) for term in OF_ANCHORS]
        for (size, lattice), shift in itertools.product(sized, _SHIFTS):
            if lattice.anchors or shift.unit != "anchor":
                yield Coding.centred(self._centre(shift, lattice, y_first), size, y_first), lattice

    def _line(self, shifts: Array, targets: Array, gain: float) -> tuple[float, float]:
        """The base and the gain that lead from each cell's corner to its target."""
        places = self._rows.places
        cells = np.resize(places.cell, targets.shape), np.resize(places.stride, (len(targets), 1))
        factors = np.c_[np.ones(targets.size), (shifts / cells[1]).ravel()]
        results = (targets / cells[1] - cells[0]).ravel()
        base, gain = robustly(factors, results, np.array([0.5, gain]), 1e-6)
        return _tidy(base, unit=1), _tidy(gain)

    def _edge(self, term: Term, y_first: bool) -> Position:
        centres, halves = self._matches.centres, self._matches.sizes / 2
        shifts = np.vstack([-self._value(term, "lt", y_first), self._value(term, "rb", y_first)])
        base, gain = self._line(shifts, np.vstack([centres - halves, centres + halves]), 1)
        return Position(base, replace(term, gain=gain))

    def _centre(self, term: Term, lattice: Lattice, y_first: bool) -> Position:
        shifts, targets = self._value(term, "xy", y_first, lattice), self._matches.centres
        if lattice.offsets:
            targets = targets - self._rows.around(lattice)["offset"] * self._rows.places.stride
        base, gain = self._line(shifts, targets, 0.1 if term.unit == "anchor" else 1)
        shift = replace(term, gain=gain) if self._reading.span("boxes") else None
        return Position(None if lattice.offsets else base, shift)

    def _size(self, term: Term, y_first: bool) -> Term:
        wanted = logarithm(self._matches.sizes) - logarithm(self._value(term, "wh", y_first))
        is_sound = np.isfinite(wanted)
        return (
            replace(term, gain=_tidy(np.exp(np.median(wanted[is_sound]))))
            if is_sound.any()
            else term
        )

    def _anchored(self, term: Term, y_first: bool) -> tuple[Term, Lattice]:
        """A slot that has made no box keeps the anchor that was measured, scaled as the others."""
        lattice, slot = self._lattice, self._rows.places.slot
        former = np.array(
            lattice.anchors or np.stack([4 * lattice.slot_strides] * 2, axis=1), float
        )
        if term.curve == "exp({})":
            term = self._with_its_rate(term, y_first)
        wanted = np.nan_to_num(self._matches.sizes / self._value(term, "wh", y_first).clip(1e-6))
        found = former * (1 if abs((f := np.median(wanted / former[slot])) - 1) < 0.1 else f)
        for number in np.unique(slot):
            found[number] = np.median(wanted[slot == number], axis=0)
        found = np.where(abs(found / former - 1) < _NEARLY_ROUND, former, found).clip(1, 1e5)
        is_whole = abs(found / found.round() - 1) < 0.001
        return term, with_anchors(lattice, np.where(is_whole, found.round(), found.round(2)))

    def _with_its_rate(self, term: Term, y_first: bool) -> Term:
        """Within one slot and axis, a size's logarithm rises with its number at that rate."""
        numbers = self._value(Term("pixel"), "wh", y_first).ravel()
        groups = np.unique(2 * self._rows.places.slot[:, None] + [0, 1], return_inverse=True)[1]
        factors = np.c_[numbers, np.eye(groups.max() + 1)[groups.ravel()]]
        prior, pull = np.zeros(factors.shape[1]), np.zeros(factors.shape[1])
        prior[0], pull[0] = term.rate, 1e-3
        rate = robustly(factors, logarithm(self._matches.sizes).ravel(), prior, pull)[0]
        return replace(term, rate=_tidy(rate)) if abs(rate / term.rate - 1) > 0.1 else term


def _tidy(number: float, unit: float | None = None) -> float:
    """With as few digits as leave it nearly the same."""
    slack = _NEARLY_ROUND * (unit or abs(number))
    near = (round(float(number), digits) for digits in range(6))
    return next((each for each in near if abs(each - number) <= slack), 0.0)
