"""The arithmetic that a `head` may hold. Each value is a number or an (x, y) pair."""

from collections.abc import Iterator
from dataclasses import dataclass

FUNCTIONS = {"exp": 1, "sigmoid": 1, "tanh": 1, "sqrt": 1, "min": 2, "max": 2}
"""With how many values each takes."""
NEGATE, PAIR = "negate", "pair"

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)
_BINDING = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, NEGATE: _SIGN, "^": _POWER}


class Formula:
    """`str` gives the text that reads back as this very tree."""

    def names(self) -> set[str]:
        return {part.name for part in self._parts() if isinstance(part, Variable)}

    def _parts(self) -> Iterator["Formula"]:
        yield self

    def _binding(self) -> int:
        return _ATOM


@dataclass(frozen=True)
class Constant(Formula):
    value: float

    def __str__(self) -> str:
        return repr(float(self.value)).removesuffix(".0")

    def _binding(self) -> int:
        return _SIGN if str(self).startswith("-") else _ATOM


@dataclass(frozen=True)
class Variable(Formula):
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Operation(Formula):
    operator: str
    """An arithmetic sign, one of `FUNCTIONS`, `NEGATE` or `PAIR`."""
    operands: tuple[Formula, ...]

    def __str__(self) -> str:
        if self.operator not in _BINDING:
            name = "" if self.operator == PAIR else self.operator
            return f"{name}({', '.join(map(str, self.operands))})"
        if self.operator == NEGATE:
            return f"-{_bracketed_below(_SIGN, self.operands[0])}"
        left, right = self.operands
        if self.operator == "^":
            return f"{_bracketed_below(_ATOM, left)} ^ {_bracketed_below(_SIGN, right)}"
        binding = self._binding()
        first, second = _bracketed_below(binding, left), _bracketed_below(binding + 1, right)
        return f"{first} {self.operator} {second}"

    def _parts(self) -> Iterator[Formula]:
        yield self
        for operand in self.operands:
            yield from operand._parts()

    def _binding(self) -> int:
        return _BINDING.get(self.operator, _ATOM)


def _bracketed_below(binding: int, formula: Formula) -> str:
    return f"({formula})" if formula._binding() < binding else str(formula)
