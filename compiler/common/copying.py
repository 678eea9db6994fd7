"""Copies a module, so that nothing that detc does reaches the user's own object."""

import copy
from collections.abc import Iterator
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


def private_copy(module: M) -> M:
    """In evaluation mode, which a traced module's copy forgets."""
    memo: dict[int, Any] = {id(tensor): tensor.detach().clone() for tensor in _derived(module)}
    copied = copy.deepcopy(module, memo)
    for layer in copied.modules():
        tables: list[dict[Any, Any]] = [vars(layer), layer._forward_hooks, layer._forward_pre_hooks]
        for functions in tables:
            for name, function in list(functions.items()):
                if isinstance(function, FunctionType | MethodType):
                    functions[name] = _rebound(function, memo)
    return copied.eval()


def _derived(module: nn.Module) -> Iterator[Tensor]:
    """Pruning and weight norm leave a computed weight on a layer, which torch will not copy."""
    for layer in module.modules():
        yield from (x for x in vars(layer).values() if isinstance(x, Tensor) and not x.is_leaf)


def _rebound(value: Any, memo: dict[int, Any]) -> Any:
    """A closure is not copied, and so would go on calling the original's layers."""
    if isinstance(value, nn.Module):
        return memo.get(id(value), value)
    if isinstance(value, MethodType):
        return MethodType(_rebound(value.__func__, memo), _rebound(value.__self__, memo))
    if not isinstance(value, FunctionType) or not value.__closure__:
        return value
    if id(value) not in memo:
        cells = tuple(CellType() for _ in value.__closure__)
        memo[id(value)] = twin = FunctionType(
            value.__code__, value.__globals__, value.__name__, value.__defaults__, cells
        )
        twin.__kwdefaults__ = value.__kwdefaults__
        for cell, original in zip(cells, value.__closure__, strict=True):
            if original != CellType():  # an empty one cannot be read
                cell.cell_contents = _rebound(original.cell_contents, memo)
    return memo[id(value)]
