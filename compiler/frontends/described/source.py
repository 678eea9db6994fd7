"""What the frontend asks of a network, wherever it came from."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import Tensor

from detc.compiler.program import Size
from detc.compiler.program.networks import Network
from detc.compiler.reference.interface import Head, InnerTops

Raw = dict[str, Tensor]
"""A network's outputs for one picture, each with its batch axis."""


class Source(Protocol):
    @property
    def size(self) -> tuple[int | None, int | None]:
        """The height and width that it insists on."""

    @property
    def takes_one_picture(self) -> bool: ...

    def weights_sha256(self) -> str: ...

    def traits(self) -> dict[str, str]: ...

    def __call__(self, canvas: Tensor) -> Raw:
        """The untouched network, on [1,C,H,W]."""

    def inner_tops(self, canvas: Tensor, read: Callable[[Raw], Head]) -> InnerTops: ...

    def network(self, outputs: Sequence[str]) -> Network:
        """With only these outputs."""


def takes(source: Source, canvas: Size) -> bool:
    return all(own in (None, side) for own, side in zip(source.size, canvas, strict=True))
