"""A head's grid and formulas, as a program has them."""

import math

from detc.compiler.common.formulas import Variable
from detc.compiler.program import Size
from detc.compiler.program.described import BoxFormulas, Grid, Level, PointFormula, plain_boxes
from detc.compiler.spec.schema import Head

_XY, _WH, _LT, _RB = map(Variable, ("xy", "wh", "lt", "rb"))


def grid_of(head: Head, canvas: Size) -> Grid:
    given, levels = head.grid, []
    whole = math.ceil if given.round == "up" else math.floor
    for number, stride in enumerate(given.strides or []):
        cells = whole(canvas[0] / stride), whole(canvas[1] / stride)
        sides = given.anchors[number] if given.anchors else []
        anchors = tuple((a[0], a[1]) if isinstance(a, list) else (a, a) for a in sides)
        offsets = tuple((x, y) for x, y in given.offsets[number]) if given.offsets else ()
        per_cell = given.per_cell[number] if isinstance(given.per_cell, list) else given.per_cell
        count = len(anchors) or per_cell or len(offsets) or 1
        levels.append(Level(stride, cells, count, anchors, offsets))
    return Grid(canvas, tuple(levels), by_anchor=given.order == "anchor")


def box_formulas(head: Head, grid: Grid) -> BoxFormulas:
    given = head.boxes
    plain = plain_boxes(grid, centred=given.format == "cxcywh", fractions=given.units == "fraction")
    centred, first, second = plain.centred, plain.first, plain.second
    if given.center or given.size:
        centred, first, second = True, given.center or _XY, given.size or _WH
    elif given.top_left or given.bottom_right:
        first, second = given.top_left or _LT, given.bottom_right or _RB
    return BoxFormulas(centred, first, second, grid, given.bins, y_first=given.order == "yx")


def point_formula(head: Head, grid: Grid) -> PointFormula:
    given = head.keypoints
    return PointFormula(given.at or _XY, grid, given.values, given.function, given.order == "yx")
