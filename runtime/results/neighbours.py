"""Finds the boxes that lie on each other, without comparing every pair."""

from collections.abc import Iterator

import numpy as np

from detc.runtime.results.boxes import Array

_PAIRS_AT_ONCE = 1 << 13
_MOST_STRIPS = 256


def near_pairs(ours: Array, theirs: Array) -> Iterator[tuple[Array, Array]]:
    """Rows of two [N,4] lists of corners, some at a time, where one holds the other's centre."""
    real = [
        np.flatnonzero((corners[:, 2:] > corners[:, :2]).all(axis=1)) for corners in (ours, theirs)
    ]
    ours, theirs = ours[real[0]], theirs[real[1]]
    if not len(ours) or not len(theirs):
        return
    for rows, columns in _holding(ours, _centres(theirs)):
        yield real[0][rows], real[1][columns]
    for columns, rows in _holding(theirs, _centres(ours)):
        is_new = ~_holds(ours[rows], _centres(theirs[columns]))
        yield real[0][rows[is_new]], real[1][columns[is_new]]


def _centres(boxes: Array) -> Array:
    return np.asarray((boxes[:, :2] + boxes[:, 2:]) / 2)


def _holds(boxes: Array, points: Array) -> Array:
    return np.asarray(((boxes[:, :2] <= points) & (points <= boxes[:, 2:])).all(axis=1))


def _holding(boxes: Array, points: Array) -> Iterator[tuple[Array, Array]]:
    """The points are sorted by strip and then by x, so a box has one run of them in each strip."""
    low = np.minimum(boxes[:, :2].min(axis=0), points.min(axis=0)).astype(float)
    width, height = np.maximum(boxes[:, 2:].max(axis=0), points.max(axis=0)) - low + 1
    step = max(float(np.median(boxes[:, 3] - boxes[:, 1])), height / _MOST_STRIPS)
    keys = (points[:, 1] - low[1]) // step * width + (points[:, 0] - low[0])
    order = np.argsort(keys)
    first, last = ((boxes[:, side] - low[1]) // step for side in (1, 3))
    owners, strips = _runs(first.astype(int), last.astype(int) + 1)
    starts = np.searchsorted(keys[order], strips * width + (boxes[owners, 0] - low[0]), "left")
    stops = np.searchsorted(keys[order], strips * width + (boxes[owners, 2] - low[0]), "right")
    batches = np.flatnonzero(np.diff(np.cumsum(stops - starts) // _PAIRS_AT_ONCE)) + 1
    for part in np.split(np.arange(len(owners)), batches):
        run, places = _runs(starts[part], stops[part])
        rows, columns = owners[part[run]], order[places]
        is_inside = _holds(boxes[rows], points[columns])
        yield rows[is_inside], columns[is_inside]


def _runs(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every number of each range, and which range it is of."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(lengths))[owners]
