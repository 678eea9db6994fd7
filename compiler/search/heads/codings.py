"""The codings that are likely before any experiment, and the anchors that others have published."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from detc.compiler.search.heads import sense
from detc.compiler.search.heads.columns import Traits
from detc.compiler.search.heads.families import KnownFamily
from detc.compiler.search.records.candidate import Points
from detc.compiler.search.records.coding import Coding, Position, Term
from detc.compiler.search.records.lattice import Lattice, Pairs
from detc.compiler.search.records.reading import Reading
from detc.compiler.search.records.sighting import Sighting
from detc.compiler.spec.formulas import formula

ON_A_PRIOR = Position(0.5, Term("anchor", gain=0.1)), Term("anchor", "exp({})", rate=0.2)
AS_YOLOV5 = (
    Position(-0.5, Term("stride", "sigmoid({})", 2)),
    Term("anchor", "(2 * sigmoid({})) ^ 2"),
)
AS_YOLOV5_ACTIVATED = Position(-0.5, Term("stride", gain=2)), Term("anchor", "(2 * {}) ^ 2")
AS_YOLOX = Position(0, Term("stride")), Term("stride", "exp({})")

_NEAR_ITS_CELL = 0.1
_FORMS = {"xyxy": 0, "cxcywh": 0, "xywh": 2}
_FOR_Y_FIRST = 2
_FOR_RAW_NUMBERS = 3
# Widths and heights for COCO or for faces, with the count on each level.
_PUBLISHED: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...] = (
    ((3, 3, 3), (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)),
    ((3, 3, 3), (12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401)),
    ((3, 3, 3), (4, 5, 8, 10, 13, 16, 23, 29, 43, 55, 73, 105, 146, 217, 231, 300, 335, 433)),
    ((3, 3, 3), (4, 5, 6, 8, 10, 12, 15, 19, 23, 30, 39, 52, 72, 97, 123, 164, 209, 297)),
    ((3, 3), (10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319)),
    ((3, 3), (23, 27, 37, 58, 81, 82, 81, 82, 135, 169, 344, 319)),
)


def plain_codings(reading: Reading, rows: Sighting, boxes: Traits) -> dict[Coding, float]:
    """For columns that may be boxes already, each with its doubt. Below 0, it is certain."""
    forms = ["cxcywh"] if reading.span("angle") else list(_FORMS)
    each: dict[Coding, float] = {
        Coding.plain(form, units, y_first): _FORMS[form] + _FOR_Y_FIRST * y_first
        for form, units, y_first in itertools.product(forms, ("pixels", "fraction"), (False, True))
    }
    if reading.lattice:
        distances = {coding: sense.distance_from_its_cell(coding, rows) for coding in each}
        if distances[nearest := min(distances, key=distances.__getitem__)] < _NEAR_ITS_CELL:
            return {nearest: -1}
        if distances[nearest] < 2 * _NEAR_ITS_CELL:
            further = {c: 4 * math.log(distances[c] / distances[nearest]) for c in distances}
            each = {coding: each[coding] / 2 + further[coding] for coding in each}
    if sense.are_corners(rows) and not reading.span("angle"):
        each = {coding: doubt for coding, doubt in each.items() if not coding.is_centred}
    is_undecoded = bool(boxes.branch.all() and not boxes.is_computed.any())
    return {coding: doubt + _FOR_RAW_NUMBERS * is_undecoded for coding, doubt in each.items()}


def usual_coding(reading: Reading, boxes: Traits | None) -> Coding:
    """On a lattice, by the look of its columns alone."""
    has_anchors = bool(reading.lattice and max(reading.lattice.per_cell) > 1)
    if boxes is None or reading.span("sides"):
        return Coding.centred(Position(0, Term("stride") if boxes else None), Term("stride"))
    if boxes.are_chances:
        sides = Term("canvas")
        return (
            Coding.centred(*AS_YOLOV5_ACTIVATED)
            if has_anchors
            else Coding.centred(AS_YOLOX[0], sides)
        )
    if reading.bins or (boxes.median > 0.3).all():
        is_in_pixels = not reading.bins and boxes.median.min() > 12
        return Coding.distances(Position(0.5, Term("pixel" if is_in_pixels else "stride")))
    if boxes.median[2:].min() > 5:
        return Coding.centred(Position(0.5, Term("pixel")), Term("pixel"))
    if not has_anchors:
        return Coding.centred(*AS_YOLOX)
    is_an_ssd = reading.scoring.background != "none" or not reading.span("objectness")
    return Coding.centred(*ON_A_PRIOR if is_an_ssd else AS_YOLOV5)


def published_anchors(lattice: Lattice, families: Sequence[KnownFamily]) -> Iterator[Pairs]:
    """The sets that have as many on each level. They list their finest level first."""
    order = np.argsort(np.argsort(lattice.strides, kind="stable"))
    known = [(counts, np.reshape(sides, (-1, 2))) for counts, sides in _PUBLISHED]
    known += [(f.lattice.per_cell, np.array(f.lattice.anchors)) for f in families if f.lattice]
    for counts, sides in known:
        has_its_levels = len(sides) and len(counts) == len(order)
        if has_its_levels and tuple(np.take(counts, order)) == lattice.per_cell:
            levels = np.split(sides.astype(float), np.cumsum(counts)[:-1])
            yield tuple((x, y) for rank in order for x, y in levels[rank].tolist())


def with_any_anchors(lattice: Lattice, coding: Coding, families: Sequence[KnownFamily]) -> Lattice:
    """So that a spec can be written where the coding needs anchors and nothing tells them."""
    if "anchor" not in coding.names:
        return lattice
    sides = [
        float(round(stride * 2 ** (1 + 2 * number / count)))
        for stride, count in zip(lattice.strides, lattice.per_cell, strict=True)
        for number in range(count)
    ]
    made_up = tuple((side, side) for side in sides)
    return replace(lattice, anchors=next(published_anchors(lattice, families), made_up))


def usual_points(coding: Coding, rows: Sighting) -> Points:
    """Keypoints are mostly coded as the centre is."""
    if coding.needs_a_grid:
        is_linear = coding.is_centred and "xy" in coding.first.names()
        return Points(coding.first if is_linear else AS_YOLOX[0].formula(), coding.y_first)
    centres, _ = coding.decoded(rows.numbers, rows.around(None))
    is_fraction = abs(np.median(rows.points)) < 2 and "canvas" in coding.names
    points = rows.points * (rows.canvas if is_fraction else 1)
    straight, swapped = (np.median(abs(each - centres)) for each in (points, points[:, ::-1]))
    return Points(formula("xy * canvas" if is_fraction else "xy"), bool(swapped < 0.5 * straight))
