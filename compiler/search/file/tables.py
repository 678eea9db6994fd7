"""Sees a network's tensors as tables, with a row for each place where it may find an object."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.program import Size
from detc.compiler.program.described import Layout
from detc.compiler.search.file.lattices import cells_of
from detc.compiler.search.file.origins import Origins
from detc.compiler.search.records.lattice import Lattice
from detc.compiler.search.records.reading import Table

# A DETR may have more classes than queries, but not so many more.
_MOST_COLUMNS_A_ROW = 8


@dataclass(frozen=True)
class Sheaf:
    """Tables with the same rows."""

    tables: list[Table]
    rows: int
    lattice: Lattice | None = None
    is_read: bool = False
    """Whether the graph shows that the rows lie on the lattice."""


def without_a_lattice(shapes: Shapes) -> Iterator[Sheaf]:
    """One for each count of rows that the tensors allow."""
    counts = dict.fromkeys(rows for shape in shapes.values() for rows, _, _ in _as_a_list(shape))
    for rows in counts:
        tables = _whole(shapes, rows)
        if any(table.width <= _MOST_COLUMNS_A_ROW * rows for table in tables):
            yield Sheaf(tables, rows)


def on_a_lattice(shapes: Shapes, lattice: Lattice, origins: Origins, canvas: Size) -> Sheaf:
    """Tensors of one width and one kind make a table in the order in which the file lists them."""
    levels = list(zip(lattice.cells(canvas), lattice.per_cell, strict=True))
    kinds: dict[tuple[Layout, int], list[list[str]]] = defaultdict(lambda: [[] for _ in levels])
    for number, (cells, per_cell) in enumerate(levels):
        for name, shape in shapes.items():
            for kind in _as_a_level(shape, cells, per_cell):
                kinds[kind][number].append(name)
    rows = sum(lattice.rows(canvas))
    joined = [
        Table(outputs, layout, width)
        for (layout, width), each in kinds.items()
        for outputs in zip(*each, strict=False)
        if len(set(outputs)) == len(levels)
    ]
    agrees = {
        table: _lies_on(table, lattice, origins, canvas)
        for table in (*_whole(shapes, rows), *joined)
    }
    tables = [table for table, does in agrees.items() if does is not False]
    return Sheaf(tables, rows, lattice, is_read=any(agrees.values()))


def _lies_on(table: Table, lattice: Lattice, origins: Origins, canvas: Size) -> bool | None:
    """None where the graph does not tell."""
    indices = table.of(origins.indices)
    if (found := cells_of(indices, origins, canvas)) is None:
        return None
    of_one_cell = origins.kind(indices[: lattice.per_cell[0]])
    if table.layout == "planes" and (of_one_cell != of_one_cell[0]).any():
        return False  # a cell's rows are made alike
    (planes, cells), places = found, lattice.places(canvas)
    return np.array_equal(cells, places.cell[:, 1] * planes[:, 1] + places.cell[:, 0])


def _whole(shapes: Shapes, rows: int) -> list[Table]:
    return [
        Table((name,), layout, width)
        for name, shape in shapes.items()
        for count, layout, width in _as_a_list(shape)
        if count == rows
    ]


def _as_a_list(shape: tuple[int, ...]) -> list[tuple[int, Layout, int]]:
    """Its rows, layout and columns, for each way to read it."""
    if not all(shape):
        return []
    if len(shape) == 2:
        return [(shape[1], "rows", 1)]
    if len(shape) == 3:
        return [(shape[1], "rows", shape[2]), (shape[2], "columns", shape[1])]
    has_one_box_for_all_classes = len(shape) == 4 and shape[2] == 1
    return [(shape[1], "rows", shape[3])] if has_one_box_for_all_classes else []


def _as_a_level(shape: tuple[int, ...], cells: Size, per_cell: int) -> Iterator[tuple[Layout, int]]:
    if len(shape) == 5 and shape[1:4] == (per_cell, *cells):
        yield "anchor planes", shape[4]
    if len(shape) == 4 and shape[2:] == cells and shape[1] % per_cell == 0:
        yield "planes", shape[1] // per_cell
    if len(shape) == 4 and shape[1:3] == cells and shape[3] % per_cell == 0:
        yield "rows", shape[3] // per_cell
    if len(shape) <= 3:
        rows = math.prod(cells) * per_cell
        yield from ((layout, width) for count, layout, width in _as_a_list(shape) if count == rows)
