"""What the verifier may ask of the compiler, whose code it does not share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from detc.compiler.frontends.interface import Translation
from detc.runtime.model.stored import StoredModel


@dataclass(frozen=True)
class Variants:
    translate: Callable[[Sequence[str]], Translation]
    """The same spec with these settings changed, written as for `--set`."""
    compile: Callable[[Translation], StoredModel]
