"""Each row's place, as a `grid` gives it."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from detc.compiler.spec.schema.head import Grid

_WIDTHS = {"cell": 2, "stride": 1, "anchor": 2, "offset": 2, "plane": 1}


@dataclass(frozen=True)
class Cells:
    """Those of one level."""

    stride: int
    down: int
    across: int
    anchors: list[list[float]]
    """For each of a cell's rows: its width and height, and then its offset."""


def levels_of(grid: Grid, canvas: tuple[int, int]) -> list[Cells]:
    levels = []
    for number, stride in enumerate(grid.strides or []):
        shortest = 1 if grid.round == "up" else stride
        down, across = (len(range(0, side - shortest + 1, stride)) for side in canvas)
        levels.append(Cells(stride, down, across, _anchors(grid, number)))
    return levels


def _anchors(grid: Grid, level: int) -> list[list[float]]:
    """With zeros for what the spec does not give."""
    given = grid.anchors[level] if grid.anchors else []
    sides = [side if isinstance(side, list) else [side, side] for side in given]
    offsets = grid.offsets[level] if grid.offsets else []
    count = grid.per_cell[level] if isinstance(grid.per_cell, list) else grid.per_cell
    rows = itertools.zip_longest(range(count or 1), sides, offsets, fillvalue=None)
    return [[*(side or (0, 0)), *(offset or (0, 0))] for _, side, offset in rows]


def places_of(levels: list[Cells], order: str) -> dict[str, Tensor]:
    """[N,1 or 2] each. Rows with one level and one anchor have one `plane`."""
    rows: list[tuple[float, ...]] = []
    planes = itertools.count()
    for level in levels:
        cells = [(x, y, level.stride) for y in range(level.down) for x in range(level.across)]
        anchors = [(*anchor, next(planes)) for anchor in level.anchors]
        if order == "cell":
            rows += [(*cell, *anchor) for cell in cells for anchor in anchors]
        else:
            rows += [(*cell, *anchor) for anchor in anchors for cell in cells]
    table = torch.tensor(rows).float().reshape(-1, sum(_WIDTHS.values()))
    return dict(zip(_WIDTHS, table.split(list(_WIDTHS.values()), dim=1), strict=True))


def are_peaks(scores: Tensor, places: dict[str, Tensor], side: int) -> Tensor:
    """[N,classes]: whether no score in the square of cells around each is higher."""
    found, reach = torch.zeros_like(scores, dtype=torch.bool), side // 2
    for plane in places["plane"].unique():
        rows = places["plane"][:, 0] == plane
        across, down = (places["cell"][rows][-1].long() + 1).tolist()
        planes = scores[rows].T.reshape(-1, down, across)
        framed = pad(planes, [reach] * 4, value=-torch.inf)
        squares = framed.unfold(1, side, 1).unfold(2, side, 1)
        found[rows] = (planes >= squares.amax((3, 4))).flatten(1).T
    return found
