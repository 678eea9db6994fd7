"""What the frontend asks of a network, wherever it came from."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from detc.compiler.program import Network, Size
from detc.compiler.reference.described.network import Untouched
from detc.grammar.diagnostics import Diagnostic


class Source(Protocol):
    @property
    def untouched(self) -> Untouched:
        """As the reference runs it."""

    @property
    def takes_one_picture(self) -> bool: ...

    @property
    def takes_bytes(self) -> bool: ...

    @property
    def warnings(self) -> Sequence[Diagnostic]: ...

    @property
    def precision(self) -> str:
        """What it computes in as it comes."""

    @property
    def about(self) -> Mapping[str, str]:
        """Its file's metadata."""

    def weights_sha256(self) -> str: ...

    def derived_from(self, outputs: Collection[str]) -> set[str]:
        """The other outputs that tell nothing more than these, as those of an NMS on them."""

    def traits(self, canvas: Size) -> dict[str, str]: ...

    def network(self, outputs: Sequence[str]) -> Network:
        """From float32 [B,C,H,W] to only these outputs, each with the batch as its first axis."""
