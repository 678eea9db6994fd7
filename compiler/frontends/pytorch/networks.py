"""A torch module as a program's `Network`."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from detc.compiler.program.networks import Network

Call = Callable[..., Any]
"""Runs the module that it is given first on the tensors that follow."""


class _Called(nn.Module):
    def __init__(self, module: nn.Module, call: Call) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.module, *inputs)


def network(module: nn.Module, call: Call) -> Network:
    return _network(type(module).__name__, _Called(module, call))


def in_sequence(*modules: nn.Module) -> Network:
    name = "+".join(type(module).__name__ for module in modules)
    return _network(name, nn.Sequential(*modules))


def _network(name: str, module: nn.Module) -> Network:
    return Network(name, module.eval(), sum(weight.numel() for weight in module.parameters()))
