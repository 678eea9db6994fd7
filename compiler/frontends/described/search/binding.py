"""Every way in which a family's head fits a network's tensors, by their shapes alone."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.frontends.described.search.families import Family
from detc.compiler.frontends.described.search.subject import Subject
from detc.compiler.frontends.described.search.tables import Table, tables_on, tables_without_a_grid
from detc.compiler.frontends.shared.drafts import Values, only, without
from detc.compiler.reference.steps.placing import Size
from detc.compiler.spec.entries import nest
from detc.compiler.spec.schema import Settings

_STRIDES = (4, 8, 16, 32, 64, 128)
_MOST_WITHOUT_NMS = 3000
_ONE_COLUMN = ("objectness", "labels", "angle")
# Where classes and keypoints share a table, its width tells neither count.
_CLASSES_BESIDE_KEYPOINTS = range(1, 9)


@dataclass(frozen=True)
class Binding:
    head: Values
    tables: dict[str, Table]
    """By step."""
    score_columns: int
    departures: int
    """How many of the family's own settings had to go."""

    @property
    def outputs(self) -> set[str]:
        read = {name for table in self.tables.values() for name in table.outputs}
        return read | set(only(self.head, "head.masks.prototypes").values())


def bindings(subject: Subject, family: Family, shapes: Shapes, canvas: Size) -> list[Binding]:
    """Those that leave the fewest tensors unread."""
    found = [
        binding
        for grid, departures, tables in _grids(family, shapes, canvas)
        for steps in _step_lists(family)
        for chosen in itertools.product(tables, repeat=len(steps))
        for binding in _Assignment(
            subject, family, shapes, dict(zip(steps, chosen, strict=True))
        ).bindings(grid, departures + len(family.steps) - len(steps))
    ]
    most = max((len(binding.outputs) for binding in found), default=0)
    return [binding for binding in found if len(binding.outputs) == most]


def _step_lists(family: Family) -> Iterator[list[str]]:
    yield family.steps
    if "keypoints" in family.steps and family.spec.uses("head.grid"):
        yield [step for step in family.steps if step != "keypoints"]


def _grids(
    family: Family, shapes: Shapes, canvas: Size
) -> Iterator[tuple[Values, int, list[Table]]]:
    own = only(family.values, ("head.grid.", "head.boxes.strides"))
    if not own:
        most_rows = _MOST_WITHOUT_NMS if family.spec.settings.postprocess.nms.off else math.inf
        each = tables_without_a_grid(shapes)
        yield from (({}, 0, tables) for tables in each if tables[0].rows <= most_rows)
        return
    for grid in _like(own):
        levels = grid_of(Settings.model_validate(nest(grid)).head, canvas).levels
        if all(level.rows for level in levels):
            yield grid, int(grid != own), tables_on(shapes, levels)


def _like(grid: Values) -> Iterator[Values]:
    """Anchors belong to their strides. Without them, a family comes with other levels too."""
    if "head.grid.anchors" in grid:
        yield grid
        return
    key = next(key for key in grid if key.endswith("strides"))
    per_cell, own = grid.get("head.grid.per_cell"), len(grid[key])
    is_tied = own == 1 or isinstance(per_cell, list)
    for count in [own] if is_tied else range(2, len(_STRIDES) + 1):
        for first in range(len(_STRIDES) - count + 1):
            yield (other := grid | {key: list(_STRIDES[first : first + count])})
            if isinstance(per_cell, int):
                yield without(other, "head.grid.per_cell")


@dataclass(frozen=True)
class _Assignment:
    """Of each step to a table. What is left to find is how many columns each takes."""

    subject: Subject
    family: Family
    shapes: Shapes
    tables: dict[str, Table]

    def bindings(self, grid: Values, departures: int) -> Iterator[Binding]:
        for boxes, masks in itertools.product(self._boxes(), self._masks()):
            widths = {step: 1 for step in self.tables if step in _ONE_COLUMN}
            widths["boxes"] = 4 * boxes.get("head.boxes.bins", 1)
            if masks:
                widths["masks"] = self.shapes[masks["head.masks.prototypes"]][1]
            if "labels" in self.tables:
                widths["scores"] = 1
            for keypoints, own in self._keypoints(widths):
                whole = widths | own
                whole.setdefault("scores", self._spare("scores", whole))
                if min(whole.values()) > 0 and not any(self._spare(s, whole) for s in whole):
                    head = self._head(grid) | boxes | masks | keypoints
                    yield Binding(head, self.tables, whole["scores"], departures)

    def _spare(self, step: str, widths: dict[str, int]) -> int:
        """The columns of its table that no step has taken."""
        table = self.tables[step]
        return table.width - sum(n for other, n in widths.items() if self.tables[other] == table)

    def _boxes(self) -> Iterator[Values]:
        table, bins = self.tables["boxes"], self.family.spec.settings.head.boxes.bins
        is_alone = Counter(self.tables.values())[table] == 1
        if bins and is_alone and table.width > 4:
            bins = max(2, table.width // 4)
        yield {"head.boxes.bins": bins} if bins else {}

    def _masks(self) -> list[Values]:
        if "masks" not in self.tables:
            return [{}]
        planes = (name for name, shape in self.shapes.items() if len(shape) == 4)
        return [{"head.masks.prototypes": name} for name in planes]

    def _keypoints(self, widths: dict[str, int]) -> Iterator[tuple[Values, dict[str, int]]]:
        if "keypoints" not in self.tables:
            yield {}, {}
            return
        spare, export = self._spare("keypoints", widths), self.subject.export
        shares = "scores" not in widths and self.tables["scores"] == self.tables["keypoints"]
        recorded = export.kpt_shape if export else None
        own = self.family.spec.settings.head.keypoints.values
        for classes, values in itertools.product(
            self._classes() if shares else [0], (own, 5 - own)
        ):
            count, rest = divmod(spare - classes, values)
            if count > 1 and not rest and recorded in (None, (count, values)):
                settings: Values = {"head.keypoints.count": count, "head.keypoints.values": values}
                yield settings, {"keypoints": count * values}

    def _classes(self) -> Sequence[int]:
        named = [len(self.subject.names)] if self.subject.names else []
        return list(dict.fromkeys([*named, self.family.classes, *_CLASSES_BESIDE_KEYPOINTS]))

    def _head(self, grid: Values) -> Values:
        """With the steps in the family's order, which is that of their columns."""
        own = self.family.values
        head = only(own, ("head.select", "head.score")) | only(grid, "head.grid.")
        head = without(head, "head.scores.")
        for step, table in self.tables.items():
            first, *others = table.outputs
            head |= only(own | grid, f"head.{step}.")
            head[f"head.{step}.output"] = [first, *others] if others else first
        return head
