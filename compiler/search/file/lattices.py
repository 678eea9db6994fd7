"""The lattices that a network's rows lie on: read off its graph, or else guessed by counting."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.program import Size
from detc.compiler.reference import Array
from detc.compiler.search.file.origins import Origins
from detc.compiler.search.records.lattice import Lattice

_STRIDES = tuple(2**power for power in range(1, 11))
_USUAL_STRIDES = (4, 8, 16, 32, 64, 128)
_MOST_ANCHORS = 9


@dataclass(frozen=True)
class _Run:
    """Rows that follow each other and cover one plane."""

    cells: Size
    per_cell: int
    by_anchor: bool = False


def is_a_level(cells: Sequence[int], canvas: Size) -> bool:
    """Whether some stride gives a plane of this size."""
    return _lattice([_Run((cells[0], cells[1]), 1)], canvas) is not None


def cells_of(indices: Array, origins: Origins, canvas: Size) -> tuple[Array, Array] | None:
    """For [N,columns]: each row's plane [N,2] and cell. None if no column comes from a level.

    Where a row's columns come from different cells, it is no row, and has the cell -1.
    """
    are_levels = np.array([is_a_level(plane, canvas) for plane in origins.planes])
    columns = np.flatnonzero(are_levels[origins.branch(indices[0])])
    if not len(columns):
        return None
    some = indices[:, np.unique(columns[[0, min(1, len(columns) - 1), -1]])]
    cells = origins.cell(some)
    planes = origins.planes[origins.branch(some[:, 0])]
    return planes, np.where((cells == cells[:, :1]).all(1), cells[:, 0], -1)


def read_lattices(shapes: Shapes, origins: Origins, canvas: Size) -> list[Lattice]:
    """Where the channels of planes leave open how many rows a cell has, there are several."""
    joined, single, channels = [], {}, dict[Size, int]()
    for name, shape in shapes.items():
        if len(shape) == 5 and is_a_level(shape[2:4], canvas):
            single[shape[2:4]] = _Run((shape[2], shape[3]), shape[1])
        elif runs := _runs_of(origins.indices[name], origins, canvas):
            joined += [runs] * (len(runs) > 1)
            single |= {runs[0].cells: runs[0]} if len(runs) == 1 else {}
        elif len(shape) == 4:
            for cells, count in (
                ((shape[2], shape[3]), shape[1]),
                ((shape[1], shape[2]), shape[3]),
            ):
                if is_a_level(cells, canvas):
                    channels[cells] = math.gcd(count, channels.get(cells, 0))
                    break
    finest_first = sorted(single.values(), key=lambda run: -math.prod(run.cells))
    options = [*joined, finest_first, *_among_planes(channels)]
    return list(dict.fromkeys(filter(None, (_lattice(runs, canvas) for runs in options if runs))))


def _among_planes(channels: dict[Size, int]) -> Iterator[list[_Run]]:
    """The finest plane may be no level, but the prototypes of masks."""
    levels = sorted(channels, key=math.prod, reverse=True)
    for chosen in filter(None, (levels, levels[1:])):
        common = math.gcd(*(channels[cells] for cells in chosen))
        for factor in (n for n in range(1, _MOST_ANCHORS + 1) if common % n == 0):
            yield [_Run(cells, channels[cells] // common * factor) for cells in chosen]


def _runs_of(indices: Array, origins: Origins, canvas: Size) -> list[_Run]:
    """Those of a tensor that is a list of rows, whichever axis they lie on."""
    sides = indices.shape[1:]
    if len(sides) > 2 and not (len(sides) == 3 and sides[1] == 1):
        return []
    table = indices.reshape(sides[0] if sides else 1, -1)
    for rows in (table, table.T):
        found = cells_of(rows, origins, canvas) if rows.size else None
        if found and (runs := _parsed(*found)):
            return runs
    return []


def _parsed(planes: Array, cells: Array) -> list[_Run]:
    runs, start = [], 0
    while start < len(cells):
        plane, rest = planes[start], cells[start:]
        stays = (rest == 0) & (planes[start:] == plane).all(1)
        per_cell = len(rest) if stays.all() else int(stays.argmin())
        expected = np.arange(plane.prod()).repeat(per_cell)
        if not len(expected) or not np.array_equal(rest[: len(expected)], expected):
            return []
        runs.append(_Run((int(plane[0]), int(plane[1])), per_cell))
        start += len(expected)
    if any(run.per_cell > 1 and math.prod(run.cells) > 1 for run in runs):
        return runs
    # One plane after another of the same size are the anchors of one level.
    groups = ((cells, list(same)) for cells, same in itertools.groupby(runs, lambda run: run.cells))
    return [_Run(cells, sum(r.per_cell for r in same), len(same) > 1) for cells, same in groups]


def _lattice(runs: Sequence[_Run], canvas: Size) -> Lattice | None:
    per_cell = tuple(run.per_cell for run in runs)
    by_anchor = any(run.by_anchor for run in runs)
    for rounding in (Lattice((), ()), Lattice((), (), "down")):
        strides = [_stride(run.cells, canvas, rounding) for run in runs]
        if all(strides):
            order: Literal["anchor", "cell"] = "anchor" if by_anchor else "cell"
            return replace(rounding, strides=tuple(strides), per_cell=per_cell, order=order)
    return None


def _stride(cells: Size, canvas: Size, rounding: Lattice) -> int:
    """0 if there is none. A power of two goes first, since several may give the same cells."""
    if min(cells) < 1:
        return 0
    options = (*_STRIDES, max(2, round(canvas[0] / cells[0])))
    fitting = (s for s in options if replace(rounding, strides=(s,)).cells(canvas) == [cells])
    return next(fitting, 0)


def counted_lattices(shapes: Shapes, canvas: Size, known: Iterable[Lattice]) -> list[Lattice]:
    """Those with as many rows as some tensor has, or as one for each level has."""
    sides = {side for shape in shapes.values() if len(shape) <= 3 for side in shape[1:]}
    runs_of_strides = (
        _USUAL_STRIDES[first:last]
        for first, last in itertools.combinations(range(len(_USUAL_STRIDES) + 1), 2)
    )
    usual = (
        Lattice(strides, (per_cell,) * len(strides), rounding)
        for strides in runs_of_strides
        for per_cell in (1, 2, 3)
        for rounding in ("up", "down")
    )
    by_rows: dict[tuple[int, ...], Lattice] = {}
    for lattice in (*(each.bare for each in known), *usual):
        rows = lattice.rows(canvas)
        if all(rows) and (sum(rows) in sides or sides.issuperset(rows)):
            by_rows.setdefault(tuple(rows), lattice)
    return list(by_rows.values())
