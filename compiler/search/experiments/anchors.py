"""Measures anchors with no labels, from pairs of rows that see one object."""

import math
from dataclasses import replace

import numpy as np

from detc.compiler.reference import Array
from detc.compiler.search.experiments.pairs import Pairs, Seen, logarithm, typical
from detc.compiler.search.experiments.regression import robustly
from detc.compiler.search.records.lattice import Lattice

_FEWEST_ROWS = 4
_ANCHORS_IN_CELLS = np.array([0.7, 1.2, 2, 3.3, 5.5, 9])
# A network's offsets fall a little short, which makes its anchors seem so much larger.
_SHORTFALL = 1.04
_NEARLY_SQUARE = 0.13
_ROUND_SIDES = {
    factor * 2.0**power: doubt
    for factor, doubt in ((1, 0), (1.5, 0.01), (1.25, 0.04))
    for power in range(2, 11)
}
_NEAR_A_ROUND_SIDE = 0.11
_NEAR_A_LATTICE = 0.13
_AT_THE_EDGE = 0.05
_FEWEST_AT_THE_EDGE, _LEAST_SHARE_AT_THE_EDGE = 20, 0.06


def are_seen(pairs: Pairs, lattice: Lattice) -> Array:
    """For each slot: whether enough of its rows have found an object."""
    rows = np.unique(np.r_[pairs.first, pairs.second])
    counts = np.bincount(pairs.seen.rows.places.slot[rows], minlength=sum(lattice.per_cell))
    return counts >= _FEWEST_ROWS


def relative_anchors(pairs: Pairs, lattice: Lattice, sizes: Array) -> Array:
    """[slots,2], up to a factor on each axis. `sizes` are the rows' for anchors of 1.

    A size must follow the zoom, and what it does beyond that from one slot to another is the
    ratio of their anchors.
    """
    seen, slots = pairs.seen, np.eye(sum(lattice.per_cell))[pairs.seen.rows.places.slot]
    prior, found = np.r_[1, np.log(lattice.slot_strides)], []
    for axis in (0, 1):
        zoom = -np.log(abs(seen.scale[:, axis]))
        factors = pairs.difference(np.c_[zoom, -slots])
        results = pairs.difference(logarithm(sizes[:, axis]))
        response, *logs = robustly(factors, results, prior, 0.01)
        found.append(np.array(logs) / (response if 0.6 < response < 1.4 else 1))
    return _with_the_unseen(
        np.exp(np.transpose(found).clip(-9, 9)), are_seen(pairs, lattice), lattice
    )


def _with_the_unseen(anchors: Array, is_seen: Array, lattice: Lattice) -> Array:
    """Each carries on the growth of those that were seen."""
    numbers, seen = np.arange(len(anchors)), np.flatnonzero(is_seen)
    if len(seen) < 2:
        return anchors
    logs = np.log(anchors).mean(1)
    growth = max(0, np.polyfit(seen, logs[seen], 1)[0])
    beyond = growth * (numbers - numbers.clip(seen[0], seen[-1]))
    guessed = np.exp(np.interp(numbers, seen, logs[seen]) + beyond)
    return np.where(is_seen[:, None], anchors, guessed[:, None])


def by_their_centres(
    pairs: Pairs, lattice: Lattice, relative: Array, shifts: Array, *, with_offsets: bool
) -> Lattice | None:
    """For a coding whose `shifts`, here for anchors of 1, are in units of the anchor.

    From cell to cell a shift must fall by the stride, which gives the anchors' own size.
    """
    moved = shifts * relative[pairs.seen.rows.places.slot] * pairs.seen.scale
    each = [
        _along(pairs, axis, moved[:, axis], lattice.slot_strides / relative[:, axis], with_offsets)
        for axis in (0, 1)
    ]
    factors, offsets = map(np.array, zip(*each, strict=True))
    if not (factors > 0).all():
        return None
    is_seen = are_seen(pairs, lattice)
    found = with_anchors(lattice, _rounded(relative * factors / _SHORTFALL, is_seen))
    return _with_offsets(found, offsets.T, is_seen) if with_offsets else found


def _along(
    pairs: Pairs, axis: int, moved: Array, to_strides: Array, with_offsets: bool
) -> tuple[float, Array]:
    """The factor that the anchors need on one axis, and each slot's offset.

    `to_strides` has, for each slot, the factor that would make its anchor as large as its cell.
    """
    places, unit = pairs.seen.rows.places, pairs.unit[:, axis]
    cells = np.eye(len(to_strides))[places.slot] * places.stride * pairs.seen.scale[:, [axis]]
    aside = pairs.difference(cells) / unit[:, None]
    apart, shifted = (pairs.difference(x) / unit for x in (pairs.seen.middle[:, axis], moved))
    middles, pull = np.zeros(len(to_strides)), 0.3 if with_offsets else 1e9

    def roughly(factor: float) -> tuple[float, Array]:
        offsets = robustly(aside, -apart - factor * shifted, middles, pull)
        error = typical(abs(aside @ offsets + apart + factor * shifted))
        return error, -np.r_[1, offsets] / factor

    # Pairs that are two objects would pull a plain fit far off, so it needs a good start.
    _, start = min(
        map(roughly, np.median(to_strides) * _ANCHORS_IN_CELLS), key=lambda both: both[0]
    )
    pulls = np.r_[0, middles + pull]
    slope, *others = robustly(np.c_[apart, aside], shifted, np.r_[0, middles], pulls, start)
    return (-1 / slope, 0.5 + np.array(others) / slope) if slope < 0 else (0, middles)


def _rounded(anchors: Array, is_seen: Array) -> Array:
    """People choose round sides for such anchors, and mostly squares."""
    if not is_seen.any():
        return anchors.round().clip(1)
    aspects = np.log(anchors[:, 0] / anchors[:, 1])[is_seen]
    if (
        np.median(abs(aspects - np.median(aspects))) > _NEARLY_SQUARE
        or abs(np.median(aspects)) > 0.3
    ):
        return anchors.round().clip(1)
    logs, sides = np.log(anchors).mean(1), np.array(list(_ROUND_SIDES))
    nudges = np.linspace(-0.14, 0.14, 29)
    apart = abs(logs[:, None] + nudges[:, None, None] - np.log(sides))
    doubts = apart + list(_ROUND_SIDES.values())
    best = np.argmin(doubts.min(2)[:, is_seen].mean(1) + 0.15 * abs(nudges))
    is_near = (apart[best].min(1) < _NEAR_A_ROUND_SIDE) | ~is_seen
    found = np.where(is_near, sides[doubts[best].argmin(1)], np.exp(logs + nudges[best]).round())
    return np.stack([found.clip(1)] * 2, axis=1)


def _with_offsets(lattice: Lattice, offsets: Array, is_seen: Array) -> Lattice:
    """Anchors of one size that share a cell are spread evenly over it."""
    anchors, offsets, start = np.array(lattice.anchors), offsets.copy(), 0
    for end in np.cumsum(lattice.per_cell):
        while start < end:
            count = _spread_evenly(offsets[start:end], is_seen[start:end])
            anchors[start : start + count] = np.sort(anchors[start : start + count], axis=0)[
                count // 2
            ]
            start += count
    return replace(lattice, anchors=_pairs(anchors), offsets=_pairs(offsets))


def _spread_evenly(offsets: Array, is_seen: Array) -> int:
    """Puts the first few on the largest square lattice that they are near, and counts them."""
    for side in range(math.isqrt(len(offsets)), 0, -1):
        count, corners = side**2, np.indices((side, side)).reshape(2, -1).T[:, ::-1]
        options = [(corners + inset) / side for inset in (0.5, 0)]
        apart = [abs(offsets[:count] - option)[is_seen[:count]] for option in options]
        errors = [each.mean() if each.size else 0 if side == 1 else 1 for each in apart]
        if min(errors) < _NEAR_A_LATTICE * (2 if side == 1 else 1):
            offsets[:count] = options[int(np.argmin(errors))]
            return count
    offsets[0] = offsets[0].round(2)
    return 1


def factor_at_the_edge(seen: Seen, centres: Array, sizes: Array) -> Array | None:
    """What sizes must be multiplied by, as x, y, so that cut-off objects end at the picture's edge.

    None if too few do so, as where a network was taught to guess what lies beyond it.
    """
    centres, halves = seen.in_picture(centres), sizes * abs(seen.scale) / 2
    room = np.minimum(centres - seen.shown[:, :2], seen.shown[:, 2:] - centres)
    found = []
    for ratios in (logarithm(room) - logarithm(halves)).T:
        ratios = np.sort(ratios[np.isfinite(ratios)])
        lows, highs = (np.searchsorted(ratios, ratios + d) for d in (-_AT_THE_EDGE, _AT_THE_EDGE))
        if not len(ratios):
            return None
        # They pile up there, and hardly any box has less room than that.
        peak = int(np.argmax(highs - lows - lows))
        count = highs[peak] - lows[peak]
        if count < max(
            _FEWEST_AT_THE_EDGE, _LEAST_SHARE_AT_THE_EDGE * len(ratios), 1.5 * lows[peak]
        ):
            return None
        found.append(np.median(ratios[lows[peak] : highs[peak]]))
    return np.asarray(np.exp(found))


def with_anchors(lattice: Lattice, anchors: Array) -> Lattice:
    return replace(lattice, anchors=_pairs(anchors))


def _pairs(numbers: Array) -> tuple[tuple[float, float], ...]:
    return tuple((x, y) for x, y in numbers.tolist())
