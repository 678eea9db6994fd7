"""Whether a head makes sense of the numbers that a network gives, on any one picture."""

import numpy as np

from detc.compiler.reference import Array
from detc.compiler.search.records.candidate import Decoder
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.reading import Reading
from detc.compiler.search.records.sighting import Sighting

_MOST = 0.8
"""The share of rows that must be sound. Those of the background are trained on nothing."""
_NEARLY_ALL = 0.99
_IN_THE_CORNER = 0.05
DENSE = 1000
"""With more rows than this, a trained network is sure that most show nothing."""


class Nonsense(Exception):
    """Says why the numbers cannot mean what a head takes them for."""


def doubt_in_scores(reading: Reading, rows: Sighting, is_dense: bool) -> float:
    usual = float(np.median(rows.best))
    if usual > 0.5 and is_dense:
        raise Nonsense("most of its rows would be confident")
    doubt = 2.0 * (usual > (0.1 if is_dense else 0.5))
    objectness, scores = reading.span("objectness"), reading.span("scores")
    shares_a_table = bool(objectness and scores and objectness.table == scores.table)
    if not (is_dense and (shares_a_table or (not objectness and reading.classes > 1))):
        return doubt
    medians = np.median(np.hstack([rows.objectness, rows.classes]), axis=0)
    if objectness and medians[0] > 0.3:
        return doubt + 3  # it would rule out nothing
    first, *others = medians if objectness else medians[1:]
    # An objectness rules out the background, so the classes beside it are left high there.
    rules_out = first < 0.3 * np.mean(others) and sum(others) > 0.1
    return doubt + 2 * (bool(rules_out or first > 0.3) != bool(objectness))


def require_sound_boxes(decoder: Decoder, rows: Sighting) -> None:
    centres, sizes = decoder.coding.decoded(rows.numbers, rows.around(decoder.lattice))
    canvas = rows.canvas[0]
    # A linear size is often below 0 in the background.
    if _share((sizes >= 0).all(1)) < (0 if decoder.coding.needs_a_grid else _MOST):
        raise Nonsense("its boxes would have negative sides")
    if not (np.median(sizes, axis=0) < 4 * canvas.max()).all():
        raise Nonsense("its boxes would be far larger than the picture")
    shares = centres / canvas
    if _share((abs(shares - 0.5) < 1).all(1)) < _MOST:
        raise Nonsense("its boxes would lie outside the picture")
    if abs(shares).max(0).min() < _IN_THE_CORNER:
        raise Nonsense("its boxes would all lie in one corner")


def are_corners(rows: Sighting) -> bool:
    first, second = np.split(rows.numbers, 2, axis=1)
    whole = 1 if np.median(second) < 2 else rows.canvas
    are_ordered = _share((second >= first).all(1)) > _NEARLY_ALL and (second > first).any()
    return bool(are_ordered) and _share((first + second < 2.2 * whole).all(1)) > _MOST


def distance_from_its_cell(coding: Coding, rows: Sighting) -> float:
    """How far a box's centre usually is from its row's cell, as a share of the canvas."""
    centres, _ = coding.decoded(rows.numbers, rows.around(None))
    return float(np.median(abs((centres - rows.places.middle) / rows.canvas).max(1)))


def is_ranked(rows: Sighting) -> bool:
    """Rows that come best first are the network's own choice among its cells."""
    steps = np.diff(rows.best)
    return bool((steps <= 0).all() and (steps < 0).any())


def _share(truths: Array | np.bool_) -> float:
    return float(np.mean(truths))
