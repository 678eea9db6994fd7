"""Finds where each of a head's steps lies in the network's outputs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.described.naming import Shapes, listed, tensor_for, written_for
from detc.compiler.program import Size
from detc.compiler.program.described import Columns, Grid, Layout, Level, Part
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf

_FORMS = "columns lie in [B,rows,columns], [B,columns,rows], [B,columns,h,w] or [B,A,h,w,columns]"
_FOR_OTHER_ROWS = "give each level's stride, and each cell's rows. Check `round` too"


@dataclass(frozen=True)
class Outputs:
    """What a head's steps take their columns from."""

    spec: Spec
    shapes: Shapes
    declared: Sequence[str]
    grid: Grid

    def prototypes(self) -> str | None:
        """The planes of masks: those that the rows blend, or else one for each row."""
        if not self.spec.uses("head.masks"):
            return None
        key, canvas = "head.masks.prototypes", self.grid.canvas
        if (written := self.spec.settings.head.masks.prototypes) is None:
            key, (written,) = "head.masks", written_for(self.spec, "head.masks")
        shape = self.shapes[name := tensor_for(self.spec, key, written, self.declared, self.shapes)]
        stride = canvas[0] // shape[2] if len(shape) == 4 else 0
        if tuple(cells * stride for cells in shape[2:]) != canvas:
            size = f"{canvas[0]}x{canvas[1]}"
            hint = f"the planes of masks are [B,P,H,W], and cover the {size} canvas in whole cells"
            raise self.spec.at(key).error(f"`{name}` is {list(shape)}", hint)
        return name

    def columns(self, classes: int) -> dict[str, Columns]:
        """By the step's name."""
        counts, blends = self._counts(classes), self.spec.settings.head.masks.prototypes is not None
        steps = [key for key in self.spec.head_steps if blends or key != "head.masks"]
        names = {leaf(key): self._names(key) for key in steps}
        sharing: dict[str, dict[str, int]] = defaultdict(dict)
        for step, outputs in names.items():
            for output in outputs:
                sharing[output][step] = counts[step]
        found = {
            step: Columns(tuple(self._part(o, sharing[o], step) for o in outputs), counts[step])
            for step, outputs in names.items()
        }
        self._require_the_same_rows(found)
        for step, columns in found.items():
            self._require_the_grids_rows(step, columns)
        if not blends and (planes := self.prototypes()):
            self._require_a_plane_for_each_row(planes, found["scores"])
        return found

    def _require_a_plane_for_each_row(self, planes: str, scores: Columns) -> None:
        if (rows := sum(map(self._rows, scores.parts))) != self.shapes[planes][1]:
            message = f"`{planes}` is {list(self.shapes[planes])}, and there are {rows} rows"
            hint = "for planes that the rows blend, write `masks(prototypes = ...)`"
            raise self.spec.at("head.masks").error(message, hint)

    def _counts(self, classes: int) -> dict[str, int]:
        head, prototypes = self.spec.settings.head, self.prototypes()
        scores = classes if head.scores.background == "none" else classes + 1
        return {
            "boxes": 2 if self.spec.uses("head.sides") else 4 * (head.boxes.bins or 1),
            "sides": head.sides.count,
            "objectness": 1,
            "scores": 1 if self.spec.uses("head.labels") else scores,
            "labels": 1,
            "angle": 1,
            "values": head.values.count or 0,
            "keypoints": (head.keypoints.count or 0) * head.keypoints.values,
            "masks": self.shapes[prototypes][1] if prototypes else 0,
        }

    def _names(self, key: str) -> list[str]:
        each = written_for(self.spec, key)
        names = [tensor_for(self.spec, key, one, self.declared, self.shapes) for one in each]
        if twice := [name for name in names if names.count(name) > 1]:
            raise self.spec.at(key).error(
                f"`{twice[0]}` is listed twice", "give one for each level"
            )
        return names

    def _part(self, output: str, sharing: dict[str, int], step: str) -> Part:
        start = sum(list(sharing.values())[: list(sharing).index(step)])
        return Part(output, self._layout(output, sharing), sum(sharing.values()), start)

    def _layout(self, output: str, sharing: dict[str, int]) -> Layout:
        shape, needed = self.shapes[output], sum(sharing.values())
        place, what = self.spec.at(f"head.{next(iter(sharing))}"), f"`{output}` is {list(shape)}"
        if not 2 <= len(shape) <= 5 or shape[0] != 1:
            raise place.error(what, f"{_FORMS}. For others, write a `function`")
        ways = _ways_to_read(shape, self.grid)
        fitting = [way for way, widths in ways.items() if needed in widths]
        if not fitting:
            parts = " + ".join(f"{width} for `{name}`" for name, width in sharing.items())
            spare = min((max(widths) - needed for widths in ways.values()), key=abs)
            gap = f"{spare} left over" if spare > 0 else f"{-spare} missing"
            message = f"{what}, and the head takes {needed} columns of it: {parts}"
            raise place.error(message, f"that is {gap}: check `classes`, the steps and any `grid`")
        wanted, levels = self.spec.settings.head.layout, [level.cells for level in self.grid.levels]
        fitting = [way for way in fitting if _cells(shape, way) in levels] or fitting
        if len(fitting) > 1 and wanted is None and needed > 1:
            hint = "add `layout = rows` if each row is a detection, or else `layout = columns`"
            raise place.error(f"{what}, so its {needed} columns may lie on either axis", hint)
        return "rows" if "rows" in fitting and wanted == "rows" else fitting[0]

    def _rows(self, part: Part) -> int:
        return math.prod(self.shapes[part.output]) // part.width

    def _require_the_same_rows(self, found: dict[str, Columns]) -> None:
        if len({sum(map(self._rows, columns.parts)) for columns in found.values()}) > 1:
            read = {
                p.output: self.shapes[p.output] for taken in found.values() for p in taken.parts
            }
            message = f"these differ in their rows: {listed(read)}"
            raise self.spec.at("head").error(message, "for such outputs, write a `function`")
        lists = [
            list(map(self._rows, taken.parts)) for taken in found.values() if len(taken.parts) > 1
        ]
        if any(rows != lists[0] and sorted(rows) == sorted(lists[0]) for rows in lists):
            message = "the steps list their outputs' levels in different orders"
            raise self.spec.at("head").error(message, "give every list the same order")

    def _require_the_grids_rows(self, step: str, columns: Columns) -> None:
        if not (levels := self.grid.levels):
            return
        rows, wanted = sum(map(self._rows, columns.parts)), sum(level.rows for level in levels)
        if rows != wanted:
            height, width = self.grid.canvas
            noun = "cells" if all(level.per_cell == 1 for level in levels) else "anchors"
            message = f"these give {wanted} {noun} on {height}x{width}, and there are {rows} rows"
            raise self._about_the_grid(message, _FOR_OTHER_ROWS)
        for part in columns.parts if self.grid.by_anchor else ():
            if _cells(self.shapes[part.output], part.layout) in [each.cells for each in levels]:
                message = f"the shape of `{part.output}` already says how its rows run"
                raise self.spec.at("head.grid.order").error(message, "remove this")
        for part, level in zip(columns.parts, levels, strict=False):
            if len(columns.parts) == len(levels) and not self._is_of(part, level):
                height, width = level.cells
                message = (
                    f"stride {level.stride} gives {level.rows} rows in {height}x{width} cells, "
                    f"and `{part.output}` is {list(self.shapes[part.output])}"
                )
                raise self._about_the_grid(message, f"list the levels in the order of `{step}`")

    def _is_of(self, part: Part, level: Level) -> bool:
        cells = _cells(self.shapes[part.output], part.layout)
        return self._rows(part) == level.rows and cells in (None, level.cells)

    def _about_the_grid(self, message: str, hint: str) -> SpecError:
        return self.spec.at("head.grid").error(message, hint)


def _ways_to_read(shape: tuple[int, ...], grid: Grid) -> dict[Layout, set[int]]:
    """With how many columns each could give. The first is the usual one."""
    per_cell = {1, *(level.per_cell for level in grid.levels)}
    if len(shape) == 2:
        return {"rows": {1}}
    if len(shape) == 3:
        return {"columns": {shape[1]}, "rows": {shape[2]}}
    if len(shape) == 4:
        planes, pixels = (
            {shape[axis] // n for n in per_cell if shape[axis] % n == 0} for axis in (1, 3)
        )
        return {"planes": planes, "rows": pixels}
    return {"anchor planes": {shape[4]}}


def _cells(shape: tuple[int, ...], layout: Layout) -> Size | None:
    if len(shape) < 4:
        return None
    return (shape[1], shape[2]) if layout == "rows" else (shape[2], shape[3])
