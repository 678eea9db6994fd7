"""How a row's numbers become a box, and the terms that such formulas are composed of."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from detc.compiler.common.formulas import Formula
from detc.compiler.reference import Array
from detc.compiler.reference.described.formulas import value_of
from detc.compiler.spec.formulas import formula
from detc.compiler.spec.schema.head import Boxes

Curve = Literal["{}", "exp({})", "sigmoid({})", "tanh({})", "(2 * {}) ^ 2", "(2 * sigmoid({})) ^ 2"]
Unit = Literal["stride", "pixel", "canvas", "anchor"]
Known = dict[str, Array]
"""The value of each name that a formula may use, with a line for each row."""


def evaluated(of: Formula, known: Known) -> Array:
    """[N,2]. A wrong formula may overflow, which must not stop the search."""
    tensors = {name: torch.from_numpy(np.ascontiguousarray(known[name])) for name in of.names()}
    value = value_of(of, tensors).nan_to_num().clamp(-1e6, 1e6)
    return np.broadcast_to(value.numpy(), known["xy"].shape)


def _number(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Term:
    """gain * curve(rate * a pair of columns) * unit."""

    unit: Unit
    curve: Curve = "{}"
    gain: float = 1
    rate: float = 1

    def text(self, pair: str, *, with_unit: bool = True) -> str:
        inner = pair if self.rate == 1 else f"{_number(self.rate)} * {pair}"
        factors = [_number(self.gain)] * (self.gain != 1) + [self.curve.format(inner)]
        return " * ".join(factors + [self.unit] * (with_unit and self.unit != "pixel"))

    def formula(self, pair: str) -> Formula:
        return formula(self.text(pair))


@dataclass(frozen=True)
class Position:
    """A point of a row's cell, and a term's distance from it."""

    base: float | None
    """In cells from the cell's corner. None for the `offset` of the row's anchor."""
    shift: Term | None = None

    def formula(self, pair: str = "xy", sign: str = "+") -> Formula:
        cell = "cell + offset" if self.base is None else "cell"
        if self.base:
            cell += f" {'+' if self.base > 0 else '-'} {_number(abs(self.base))}"
        if self.shift is None:
            return formula(f"({cell}) * stride")
        if self.shift.unit == "stride":
            return formula(f"({cell} {sign} {self.shift.text(pair, with_unit=False)}) * stride")
        return formula(f"({cell}) * stride {sign} {self.shift.text(pair)}")


@dataclass(frozen=True)
class Coding:
    is_centred: bool
    """Whether the formulas give a centre and a size, or two corners."""
    first: Formula
    second: Formula
    y_first: bool = False

    @classmethod
    def centred(cls, centre: Position, size: Term, y_first: bool = False) -> "Coding":
        return cls(True, centre.formula(), size.formula("wh"), y_first)

    @classmethod
    def distances(cls, edge: Position, y_first: bool = False) -> "Coding":
        return cls(False, edge.formula("lt", "-"), edge.formula("rb"), y_first)

    @classmethod
    def plain(cls, form: str, units: str, y_first: bool = False) -> "Coding":
        """For columns that are a box already. The form `xywh` has a corner and a size."""
        texts = {"xyxy": ("lt", "rb"), "cxcywh": ("xy", "wh"), "xywh": ("(xy + 0.5 * wh)", "wh")}
        scale = " * canvas" if units == "fraction" else ""
        first, second = (formula(text + scale) for text in texts[form])
        return cls(form != "xyxy", first, second, y_first)

    @classmethod
    def of(cls, step: Boxes) -> "Coding":
        is_centred = step.center or step.size or step.format == "cxcywh"
        plain = cls.plain("cxcywh" if is_centred else "xyxy", step.units)
        first = step.center or step.top_left or plain.first
        second = step.size or step.bottom_right or plain.second
        return cls(plain.is_centred, first, second, step.order == "yx")

    @property
    def names(self) -> set[str]:
        return self.first.names() | self.second.names()

    @property
    def needs_a_grid(self) -> bool:
        return not self.names.isdisjoint({"cell", "stride", "anchor", "offset"})

    def decoded(self, numbers: Array, around: Known) -> tuple[Array, Array]:
        """From [N,4] to centres and sizes on the canvas."""
        known = with_columns(around, numbers, self.y_first)
        first, second = evaluated(self.first, known), evaluated(self.second, known)
        return (first, second) if self.is_centred else ((first + second) / 2, second - first)

    def arguments(self) -> dict[str, Any]:
        """Those of `boxes`."""
        order = {"order": "yx" if self.y_first else None}
        for form in ("xyxy", "cxcywh"):
            for units in ("pixels", "fraction"):
                if self == Coding.plain(form, units, self.y_first):
                    return order | {"format": form, "units": None if units == "pixels" else units}
        names = ("center", "size") if self.is_centred else ("top_left", "bottom_right")
        return order | dict(zip(names, (self.first, self.second), strict=True))

    def __str__(self) -> str:
        given = self.arguments().items()
        return ", ".join(f"{name} = {value}" for name, value in given if value)


def with_columns(around: Known, numbers: Array, y_first: bool = False) -> Known:
    first, second = np.split(numbers[:, [1, 0, 3, 2]] if y_first else numbers, 2, axis=1)
    return around | {"xy": first, "wh": second, "lt": first, "rb": second}
