"""A formula's value, in torch."""

import operator
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from detc.compiler.common.formulas import NEGATE, PAIR, Constant, Formula, Operation, Variable

_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    NEGATE: operator.neg,
    PAIR: lambda x, y: torch.cat(torch.broadcast_tensors(x, y), dim=-1),
    "exp": torch.exp,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "sqrt": torch.sqrt,
    "min": torch.minimum,
    "max": torch.maximum,
}


def value_of(formula: Formula, known: Mapping[str, Tensor]) -> Tensor:
    if isinstance(formula, Constant):
        return torch.tensor([formula.value], dtype=torch.float32)
    if isinstance(formula, Variable):
        return known[formula.name]
    assert isinstance(formula, Operation)
    return _OPERATIONS[formula.operator](*(value_of(each, known) for each in formula.operands))
