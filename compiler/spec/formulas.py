"""From a formula's syntax to its tree, with an error for each name that it may not use."""

import math
from collections.abc import Sequence
from functools import cache

from detc.compiler.common.formulas import (
    FUNCTIONS,
    NEGATE,
    PAIR,
    Constant,
    Formula,
    Operation,
    Variable,
)
from detc.grammar import syntax
from detc.grammar.diagnostics import Diagnostic, respelt
from detc.grammar.parser import parse_value
from detc.grammar.source import Source, Span

MEANINGS = {
    "xy": "The first pair of a box's columns, or a keypoint's own pair.",
    "wh": "The second pair of a box's columns.",
    "lt": "The first pair of a box's columns: left and top.",
    "rb": "The second pair of a box's columns: right and bottom.",
    "cell": "The column and the row of the cell of `grid` that this row belongs to, from 0.",
    "stride": "The pixels from one cell to the next, on this row's level of `grid`.",
    "anchor": "The width and the height of this row's anchor in `grid`, in pixels.",
    "offset": "This row's pair among the `offsets` of `grid`.",
    "canvas": "The width and the height of the picture that the network sees.",
    "objectness": "The row's objectness, after its `function`.",
    "class": "The row's score for a class, after its `function`.",
    "exp": "`exp(x)` is e to the power of x.",
    "sigmoid": "`sigmoid(x)` is 1 / (1 + exp(-x)).",
    "tanh": "`tanh(x)` is the hyperbolic tangent of x.",
    "sqrt": "`sqrt(x)` is the square root of x.",
    "min": "`min(a, b)` is the smaller of the two, for x and y apart.",
    "max": "`max(a, b)` is the larger of the two, for x and y apart.",
}
_PAIRS = {"xy", "wh", "lt", "rb", "cell", "anchor", "offset", "canvas"}
_LARGEST = 3e38


class FormulaReader:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.problems: list[Diagnostic] = []

    def read(self, node: syntax.Literal) -> Formula:
        """With `problems`, the result is of no use."""
        match node:
            case syntax.Number(value) if math.isfinite(value) and abs(value) < _LARGEST:
                return Constant(float(value))
            case syntax.Word():
                return self._variable(node)
            case syntax.Operation():
                return self._operation(node)
            case syntax.Number():
                return self._refuse(node, "this number is too large for float32", "make it smaller")
            case syntax.String():
                return self._refuse(node, "a formula is no text", "leave out the quotes")
            case syntax.List():
                return self._refuse(node, "a formula holds no list", "write a pair as `(x, y)`")

    def _variable(self, word: syntax.Word) -> Formula:
        name = word.value.lower()
        if name in self._names:
            return Variable(name)
        if name in FUNCTIONS:
            return self._refuse(word, f"`{name}` is a function", f"write `{name}(...)`")
        unknown = Diagnostic(f"this formula has no `{word.value}`", word.span)
        if name in MEANINGS:  # it belongs to another one, so is no slip of the keyboard
            known = ", ".join(f"`{each}`" for each in self._names)
            return self._refuse(word, unknown.message, f"it knows {known}")
        self.problems.append(respelt(unknown, word.value, self._names))
        return Constant(0)

    def _operation(self, node: syntax.Operation) -> Formula:
        operator, operands = node.operator.value.lower(), tuple(map(self.read, node.operands))
        if node.is_call:
            self._check_call(node, operator)
        elif operator == ",":
            operator = PAIR
            self._check_pair(node, operands)
        elif len(operands) == 1:
            return Operation(NEGATE, operands) if operator == "-" else operands[0]
        return Operation(operator, operands)

    def _check_call(self, node: syntax.Operation, name: str) -> None:
        word = node.operator
        if name not in FUNCTIONS:
            unknown = Diagnostic(f"a formula has no function `{word.value}`", word.span)
            self.problems.append(respelt(unknown, word.value, FUNCTIONS))
        elif len(node.operands) != FUNCTIONS[name]:
            form = "x" if FUNCTIONS[name] == 1 else "a, b"
            self._refuse(node, f"`{name}` does not take these values", f"write `{name}({form})`")

    def _check_pair(self, node: syntax.Operation, halves: Sequence[Formula]) -> None:
        if _PAIRS.isdisjoint(self._names):
            self._refuse(node, "this formula gives one number", "write decimals with a point")
        elif any(map(_is_pair, halves)):
            self._refuse(node, "each half of a pair must be one number", "as in `xy * (0.1, 0.2)`")
        elif "." not in node.span.text and node.span.text.replace(",", "").strip("()").isdigit():
            hint = "write decimals with a point, and a pair with a space after its comma"
            self._refuse(node, "this may be a decimal or a pair", hint)

    def _refuse(self, node: syntax.Literal, message: str, hint: str) -> Formula:
        self.problems.append(Diagnostic(message, node.span, hint))
        return Constant(0)


@cache
def formula(text: str) -> Formula:
    """One that detc itself has written."""
    reader = FormulaReader(list(MEANINGS))
    found = reader.read(parse_value(Span(Source("a formula", text), 0, len(text))))
    assert not reader.problems, text
    return found


def _is_pair(formula: Formula) -> bool:
    if isinstance(formula, Operation):
        return formula.operator == PAIR or any(map(_is_pair, formula.operands))
    return not _PAIRS.isdisjoint(formula.names())
