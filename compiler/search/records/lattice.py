"""Where on the canvas each of a network's rows lies."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.program import Size
from detc.compiler.reference import Array
from detc.compiler.reference.described.grid import levels_of, places_of
from detc.compiler.spec.schema import Head
from detc.compiler.spec.schema.head import Grid

Pairs = tuple[tuple[float, float], ...]
"""One for each slot. A slot is one of a cell's rows on one level, and they count on by level."""


@dataclass(frozen=True)
class Places:
    """Of some rows."""

    cell: Array
    """[N,2]."""
    stride: Array
    """[N,1]."""
    slot: Array

    def __getitem__(self, rows: Any) -> "Places":
        return Places(self.cell[rows], self.stride[rows], self.slot[rows])

    @classmethod
    def joined(cls, parts: list["Places"]) -> "Places":
        names = ("cell", "stride", "slot")
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in names))

    @property
    def middle(self) -> Array:
        return np.asarray((self.cell + 0.5) * self.stride)


@dataclass(frozen=True)
class Lattice:
    strides: tuple[int, ...]
    per_cell: tuple[int, ...]
    round: Literal["up", "down"] = "up"
    order: Literal["cell", "anchor"] = "cell"
    anchors: Pairs = ()
    offsets: Pairs = ()

    @classmethod
    def of(cls, head: Head) -> "Lattice | None":
        if not (levels := grid_of(head, (1, 1)).levels):
            return None
        return cls(
            tuple(level.stride for level in levels),
            tuple(level.per_cell for level in levels),
            head.grid.round,
            head.grid.order,
            tuple(pair for level in levels for pair in level.anchors),
            tuple(pair for level in levels for pair in level.offsets),
        )

    @property
    def bare(self) -> "Lattice":
        return replace(self, anchors=(), offsets=())

    @property
    def slot_strides(self) -> Array:
        return np.repeat(self.strides, self.per_cell)

    def cells(self, canvas: Size) -> list[Size]:
        spare = 0 if self.round == "down" else 1
        return [
            ((canvas[0] - spare) // stride + spare, (canvas[1] - spare) // stride + spare)
            for stride in self.strides
        ]

    def rows(self, canvas: Size) -> list[int]:
        """Of each level."""
        levels = zip(self.cells(canvas), self.per_cell, strict=True)
        return [down * across * count for (down, across), count in levels]

    def places(self, canvas: Size) -> Places:
        return _places(self.bare, canvas)

    def arguments(self) -> dict[str, Any]:
        """Those of `grid`."""
        counts = list(self.per_cell) if len(set(self.per_cell)) > 1 else self.per_cell[0]
        sides = [width if width == height else [width, height] for width, height in self.anchors]
        given = {
            "strides": list(self.strides),
            "round": self.round if self.round == "down" else None,
            "order": self.order if self.order == "anchor" else None,
            "anchors": self._by_level(sides),
            "per_cell": None if sides or counts == 1 else counts,
            "offsets": self._by_level([list(map(_plain, pair)) for pair in self.offsets]),
        }
        return {name: value for name, value in given.items() if value}

    def _by_level(self, of_each_slot: list[Any]) -> list[list[Any]]:
        ends = np.cumsum(self.per_cell)
        levels = zip(ends - self.per_cell, ends, strict=True)
        return [of_each_slot[start:end] for start, end in levels] if of_each_slot else []


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number


@lru_cache(maxsize=64)
def _places(lattice: Lattice, canvas: Size) -> Places:
    found = places_of(levels_of(Grid(**lattice.arguments()), canvas), lattice.order)
    return Places(
        found["cell"].numpy(), found["stride"].numpy(), found["plane"][:, 0].long().numpy()
    )
