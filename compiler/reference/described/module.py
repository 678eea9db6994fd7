"""A torch module as a described model's network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.interface import Scorer
from detc.compiler.reference.steps.tops import TorchTops


@dataclass(frozen=True)
class ModuleNetwork:
    module: nn.Module

    def __call__(self, canvas: Tensor) -> Raw:
        with torch.no_grad():
            return named_outputs(self.module(canvas.clone()))

    def declared(self, raw: Raw) -> Sequence[str]:
        return list(raw)

    def inner_tops(self, canvas: Tensor, read: Callable[[Raw], Scorer]) -> TorchTops:
        return TorchTops(lambda: read(self(canvas)))


def named_outputs(returned: object) -> Raw:
    """A tuple's tensors go by their places. What is no tensor is left out."""
    if isinstance(returned, Mapping):
        items = list(returned.items())
    else:
        items = list(enumerate(returned if isinstance(returned, list | tuple) else [returned]))
    return {str(name): item for name, item in items if isinstance(item, Tensor)}
