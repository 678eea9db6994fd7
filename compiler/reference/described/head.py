"""Reads a network's outputs as the `head` says, for every row. The compiler has checked the fit."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from detc.compiler.common.formulas import Formula
from detc.compiler.reference.described.formulas import value_of
from detc.compiler.reference.described.grid import Cells, are_peaks, levels_of, places_of
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.steps.selection import to_corners
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf


@dataclass(frozen=True)
class Predicted:
    boxes: Tensor
    """[N,4] corners on the canvas, or [N,5] for rotated boxes."""
    scores: Tensor
    labels: Tensor | None = None
    keypoints: Tensor | None = None
    """[N,P,2 or 3]."""
    coefficients: Tensor | None = None
    prototypes: Tensor | None = None
    values: Tensor | None = None


Reader = Callable[[Raw], Predicted]


@dataclass(frozen=True)
class StepReader:
    spec: Spec
    canvas: tuple[int, int]
    classes: int
    declared: Sequence[str]

    def __call__(self, raw: Raw) -> Predicted:
        columns = self.columns(raw)
        return Predicted(
            self._boxes(_box_numbers(columns), columns.get("angle")),
            self._scores(columns["scores"], columns.get("objectness")),
            columns["labels"][:, 0].long() if "labels" in columns else None,
            self._keypoints(columns["keypoints"]) if "keypoints" in columns else None,
            columns.get("masks"),
            self._prototypes(raw),
            columns.get("values"),
        )

    def _prototypes(self, raw: Raw) -> Tensor | None:
        if not self.spec.uses("head.masks"):
            return None
        masks = self.spec.settings.head.masks
        written = masks.output if masks.prototypes is None else masks.prototypes
        assert not isinstance(written, list)
        return raw[self._name(written, raw)][0]

    def _name(self, written: int | str | None, raw: Raw) -> str:
        is_index = isinstance(written, int) and written < len(self.declared)
        if written is None or (is_index and str(written) not in self.declared):
            return self.declared[int(written or 0)]
        return str(written)

    def columns(self, raw: Raw) -> dict[str, Tensor]:
        """[N,count] for each step."""
        head, steps = self.spec.settings.head, [leaf(key) for key in self.spec.head_steps]
        prototypes = self._prototypes(raw)
        if head.masks.prototypes is None:
            steps = [step for step in steps if step != "masks"]
        counts = dict.fromkeys(steps, 1) | {
            "boxes": 2 if "sides" in steps else 4 * (head.boxes.bins or 1),
            "values": head.values.count or 0,
            "sides": head.sides.count,
            "keypoints": (head.keypoints.count or 0) * head.keypoints.values,
            "masks": 0 if prototypes is None else len(prototypes),
        }
        if "labels" not in steps:
            counts["scores"] = self.classes + (head.scores.background != "none")
        names = {}
        widths: Counter[str] = Counter()
        for step in steps:
            written = getattr(head, step).output
            each = written if isinstance(written, list) else [written]
            names[step] = [self._name(one, raw) for one in each]
            widths.update(dict.fromkeys(names[step], counts[step]))
        unread = {name: self._table(raw[name][0].float(), width) for name, width in widths.items()}
        columns = {}
        for step in steps:
            parts = [unread[name][:, : counts[step]] for name in names[step]]
            columns[step] = torch.cat(parts) if len(parts) > 1 else parts[0]
            unread |= {name: unread[name][:, counts[step] :] for name in names[step]}
        return columns

    def _table(self, output: Tensor, width: int) -> Tensor:
        """One picture's output as [N,width]."""
        if output.ndim == 4:
            output = output.permute(1, 2, 0, 3)
        elif output.ndim > 1 and self._has_its_numbers_first(output, width):
            output = output.movedim(0, -1)
        return output.reshape(-1, width)

    def _has_its_numbers_first(self, output: Tensor, width: int) -> bool:
        per_cell = {1} if output.ndim == 2 else {1, *(len(level.anchors) for level in self._levels)}
        first, last = (output.shape[axis] / width in per_cell for axis in (0, -1))
        if first and last:
            cells = [(level.down, level.across) for level in self._levels]
            first, last = output.shape[1:] in cells, output.shape[:-1] in cells
        return first if first != last else self.spec.settings.head.layout != "rows"

    @cached_property
    def _levels(self) -> list[Cells]:
        return levels_of(self.spec.settings.head.grid, self.canvas)

    @cached_property
    def _places(self) -> dict[str, Tensor]:
        places = places_of(self._levels, self.spec.settings.head.grid.order)
        return places | {"canvas": torch.tensor([self.canvas[::-1]]).float()}

    def _boxes(self, numbers: Tensor, angles: Tensor | None) -> Tensor:
        given, places = self.spec.settings.head.boxes, self._places
        if given.bins:
            chances = numbers.reshape(-1, 4, given.bins).softmax(2)
            numbers = chances @ torch.arange(given.bins).float()
        first, second = (numbers[:, [1, 0, 3, 2]] if given.order == "yx" else numbers).split(2, 1)
        known = places | {"xy": first, "wh": second, "lt": first, "rb": second}
        if given.units == "fraction":
            first, second = first * places["canvas"], second * places["canvas"]
        first = _or_else(given.center or given.top_left, known, first)
        second = _or_else(given.size or given.bottom_right, known, second)
        if not (given.format == "cxcywh" or given.center or given.size):
            if angles is None:
                return torch.cat([first, second], dim=1)
            first, second = (first + second) / 2, second - first
        sized = torch.cat([first, second], dim=1)
        return to_corners(sized) if angles is None else torch.cat([sized, angles], dim=1)

    def _scores(self, classes: Tensor, objectness: Tensor | None) -> Tensor:
        head = self.spec.settings.head
        classes = _applied(head.scores.function, classes)
        if head.scores.background != "none":
            classes = classes[:, 1:] if head.scores.background == "first" else classes[:, :-1]
        known, counts = {"class": classes}, torch.ones_like(classes, dtype=torch.bool)
        if objectness is not None:
            known["objectness"] = _applied(head.objectness.function, objectness)
        if head.objectness.threshold is not None:
            counts &= known["objectness"] > head.objectness.threshold
        if head.scores.peaks:
            counts &= are_peaks(classes, self._places, head.scores.peaks)
        scores = _or_else(head.score, known, classes * known.get("objectness", 1))
        return scores.where(counts, -torch.inf)

    def _keypoints(self, numbers: Tensor) -> Tensor:
        given = self.spec.settings.head.keypoints
        numbers = numbers.unflatten(1, (-1, given.values))
        xy = numbers[..., [1, 0] if given.order == "yx" else [0, 1]]
        known = {name: place[:, None] for name, place in self._places.items()} | {"xy": xy}
        scores = _applied(given.function, numbers[..., 2:])
        return torch.cat([_or_else(given.at, known, xy), scores], dim=2)


def _box_numbers(columns: dict[str, Tensor]) -> Tensor:
    if "sides" not in columns:
        return columns["boxes"]
    sides = columns["sides"].expand(-1, 2)
    return torch.cat([columns.get("boxes", torch.zeros_like(sides)), sides], dim=1)


def _or_else(formula: Formula | None, known: dict[str, Tensor], plain: Tensor) -> Tensor:
    return plain if formula is None else value_of(formula, known).expand_as(plain)


def _applied(function: str, numbers: Tensor) -> Tensor:
    if function == "none":
        return numbers
    return numbers.sigmoid() if function == "sigmoid" else numbers.softmax(1)
