"""Pairs of rows that see one object. Under the right coding, both give the same box.

They are told by their cells and their scores alone, so no coding is needed to find them.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detc.compiler.reference import Array
from detc.compiler.search.experiments.bench import Bench
from detc.compiler.search.experiments.views import View
from detc.compiler.search.records.feeding import Feeding
from detc.compiler.search.records.reading import Reading
from detc.compiler.search.records.sighting import Sighting

_CONFIDENT = (0.3, 0.15, 0.05)
"""The first of these that leaves enough rows is used."""
_ENOUGH_ROWS = 150
_ROWS_OF_A_VIEW, _ROWS_OF_A_PICTURE = 60, 900
_NEAR = 1.3
"""In cells."""
_MOST_UNLIKE_STRIDES = 2.6
_PAIRS_OF_TWO_SLOTS, _MOST_PAIRS = 300, 8000
_MOST_OBJECTS = 16
_LEAST_ZOOM, _MOST_ZOOM = 0.4, 4
_GOLDEN = 0.618034
_FLOOR = 0.02
"""Smaller errors than this, in cells or as a share of a side, all count alike."""
_NO_SIZE = 3.0


@dataclass(frozen=True)
class Seen:
    """Rows from several views, and the way from each one's canvas to its picture."""

    rows: Sighting
    scale: Array
    origin: Array
    shown: Array
    """[N,4]: the part of the picture that its view has."""
    picture: Array
    view: Array

    @classmethod
    def of(
        cls, bench: Bench, feeding: Feeding, reading: Reading, views: Sequence[View], most: int
    ) -> "Seen | None":
        sightings, facts = [], []
        for number, view in enumerate(views):
            if rows := bench.sighting(feeding, reading, view):
                sightings.append(rows := rows[np.argsort(-rows.best)[:most]])
                placement = bench.placement(feeding, view)
                scale = view.scale * placement.ratio
                origin = view.origin - scale * placement.offset[::-1]
                facts += [[*scale, *origin, *view.shown, view.picture, number]] * len(rows)
        if not sightings:
            return None
        scale, origin, shown, picture, numbers = np.split(np.array(facts), [2, 4, 8, 9], axis=1)
        return cls(Sighting.joined(sightings), scale, origin, shown, picture[:, 0], numbers[:, 0])

    def __getitem__(self, rows: Array) -> "Seen":
        return Seen(*(part[rows] for part in vars(self).values()))

    def in_picture(self, points: Array) -> Array:
        return np.asarray(points * self.scale + self.origin)

    @property
    def middle(self) -> Array:
        """That of each row's cell, in the picture."""
        return self.in_picture(self.rows.places.middle)

    @property
    def stride(self) -> Array:
        """[N,2], in the picture's pixels."""
        return np.asarray(self.rows.places.stride * abs(self.scale))


def closer_views(seen: Seen, originals: Sequence[View], count: int) -> list[View]:
    """The surest objects at many sizes and places, so that every anchor gets to see one."""
    objects = list(itertools.islice(_surest(seen), _MOST_OBJECTS))
    random, views = np.random.default_rng(0), []
    for number, row in zip(range(count), itertools.cycle(objects)):
        original = originals[int(seen.view[row])]
        zoom = _LEAST_ZOOM * (_MOST_ZOOM / _LEAST_ZOOM) ** (number * _GOLDEN % 1)
        first, second = np.reshape(original.region, (2, 2))
        corner = (seen.middle[row] - first) / (second - first) - random.uniform(0.2, 0.8, 2) / zoom
        is_mirrored = bool(random.integers(2))
        views.append(original.part(np.r_[corner, corner + 1 / zoom], is_mirrored=is_mirrored))
    return views


def _surest(seen: Seen) -> Iterator[int]:
    """The best row of each view, unless it is far weaker than the best of all."""
    order = np.argsort(-seen.rows.best)
    firsts = order[np.sort(np.unique(seen.view[order], return_index=True)[1])]
    return (int(row) for row in firsts if seen.rows.best[row] > 0.5 * seen.rows.best.max())


def typical(errors: Array) -> float:
    """A geometric mean, which the pairs that are no pairs move little."""
    return float(np.exp(np.log(np.nan_to_num(errors, nan=_NO_SIZE) + _FLOOR).mean()))


@dataclass(frozen=True)
class Pairs:
    seen: Seen
    first: Array
    second: Array

    @classmethod
    def of(
        cls, bench: Bench, feeding: Feeding, reading: Reading, views: Sequence[View]
    ) -> "Pairs | None":
        if (seen := Seen.of(bench, feeding, reading, views, _ROWS_OF_A_VIEW)) is None:
            return None
        enough = (cut for cut in _CONFIDENT if (seen.rows.best > cut).sum() >= _ENOUGH_ROWS)
        seen = seen[seen.rows.best > next(enough, _CONFIDENT[-1])]
        each = [_near(seen, np.flatnonzero(seen.picture == n)) for n in np.unique(seen.picture)]
        if not each or not (both := np.hstack(each)).size:
            return None
        return cls(seen, *both[:, _balanced(seen, *both)])

    def __len__(self) -> int:
        return len(self.first)

    def difference(self, of_each_row: Array) -> Array:
        return np.asarray(of_each_row[self.first] - of_each_row[self.second])

    @cached_property
    def unit(self) -> Array:
        """[P,2]: the larger of the two cells."""
        return np.asarray(np.maximum(self.seen.stride[self.first], self.seen.stride[self.second]))

    def error_of_points(self, on_the_canvas: Array) -> float:
        """How far apart the two usually put a point, in cells."""
        apart = self.difference(self.seen.in_picture(on_the_canvas)) / self.unit
        return typical(np.hypot(*apart.T))

    def error_of_sizes(self, on_the_canvas: Array) -> float:
        """By what share their sizes usually differ, which no common factor changes."""
        apart = self.difference(logarithm(on_the_canvas * abs(self.seen.scale)))
        is_zoomed = self.difference(self.seen.view) != 0
        return typical(np.hypot(*(apart[is_zoomed] if is_zoomed.any() else apart).T))


def logarithm(sizes: Array) -> Array:
    return np.asarray(np.log(np.where(sizes > 1e-6, sizes, np.nan)))


def _near(seen: Seen, rows: Array) -> Array:
    """[2,P] among these rows, which are of one picture."""
    rows = np.random.default_rng(0).permutation(rows)[:_ROWS_OF_A_PICTURE]
    middle, stride, labels = seen.middle[rows], seen.stride[rows], seen.rows.labels[rows]
    is_a_pair = np.triu(labels[:, None] == labels, 1)
    for places, sides in zip(middle.T, stride.T, strict=True):
        larger = np.maximum.outer(sides, sides)
        is_a_pair &= abs(np.subtract.outer(places, places)) <= _NEAR * larger
        is_a_pair &= larger <= _MOST_UNLIKE_STRIDES * np.minimum.outer(sides, sides)
    return np.asarray(rows[np.array(np.nonzero(is_a_pair))])


def _balanced(seen: Seen, first: Array, second: Array) -> Array:
    """Which pairs to keep, so that the busiest slots do not drown the others."""
    order = np.random.default_rng(0).permutation(len(first))
    slots = np.sort(seen.rows.places.slot[np.stack([first, second])[:, order]], axis=0)
    kinds = slots[0] * (slots.max() + 1) + slots[1]
    by_kind = np.argsort(kinds, kind="stable")
    ranks = np.arange(len(kinds)) - np.searchsorted(kinds[by_kind], kinds[by_kind])
    kept = np.argsort(ranks, kind="stable")[:_MOST_PAIRS]
    most = max(_PAIRS_OF_TWO_SLOTS, _MOST_PAIRS // len(np.unique(kinds)))
    return np.asarray(order[by_kind[kept[ranks[kept] < most]]])
