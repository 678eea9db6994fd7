"""The network as its author left it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import Tensor

from detc.compiler.reference.interface import InnerTops, Scorer

Raw = dict[str, Tensor]
"""A network's outputs for one picture, each with its batch axis."""


class Untouched(Protocol):
    def __call__(self, canvas: Tensor) -> Raw:
        """On [1,C,H,W]. It gives at least the tensors that the `head` names."""

    def declared(self, raw: Raw) -> Sequence[str]:
        """The names of its own outputs, in the order in which an index counts them."""

    def inner_tops(self, canvas: Tensor, read: Callable[[Raw], Scorer]) -> InnerTops: ...
