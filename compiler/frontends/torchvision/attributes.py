"""Where a model keeps one of a spec's settings."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from detc.compiler.spec.vocabulary import parent


@dataclass(frozen=True)
class Attribute:
    key: str
    path: str
    """Dotted, through attributes and dictionaries."""
    off_below_zero: bool = False

    @property
    def step(self) -> str:
        return parent(self.key)

    def read(self, model: Any) -> Any:
        return reduce(_child, self.path.split("."), model)


def _child(owner: Any, name: str) -> Any:
    return owner[name] if isinstance(owner, dict) else getattr(owner, name)
