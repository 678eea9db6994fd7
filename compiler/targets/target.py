"""The shape of a target's description."""

from dataclasses import dataclass
from typing import Literal

from detc.compiler.targets.rules import Rule
from detc.runtime.errors import DetcError


@dataclass(frozen=True)
class Lowering:
    """The choices in which lowerings differ. The defaults suit a GPU, and are legal anywhere."""

    loops: bool = False
    """Whether repeated work is a Loop that stops early. Loops can break CUDA graph capture."""
    winograd: bool = False
    """Whether large 3x3 convolutions become matrix products. It needs `loops`."""
    exact_products: bool = False
    """Whether a matrix product is true fp32, so that one may replace several passes over pixels."""
    int8: Literal["symmetric", "unsigned"] | None = "symmetric"
    """How activations are quantised, if the target gains from it. TensorRT has no zero points."""
    max_top_k: int | None = None
    index_type: Literal["INT32", "INT64"] = "INT32"
    nms_block: int = 1024
    """How many candidates are compared with each other at once."""
    gather_elements: int = 1 << 25
    """How many feature values RoIAlign gathers at once."""


@dataclass(frozen=True)
class Release:
    """What a target takes from this version on."""

    target: str
    version: str
    max_opset: int
    rules: tuple[Rule, ...]
    lowering: Lowering

    def __str__(self) -> str:
        return f"{self.target} {self.version}".strip()

    def accepts(self, op_type: str, dtype: str) -> bool:
        return all(rule.accepts(op_type, dtype) for rule in self.rules)


@dataclass(frozen=True)
class Target:
    releases: tuple[Release, ...]
    """Oldest first."""

    @property
    def name(self) -> str:
        return self.releases[0].target

    def at(self, version: str | None) -> Release:
        oldest = self.releases[0]
        if version is None:
            return oldest
        if not oldest.version:
            raise DetcError(f"`{self.name}` takes no version: name a specific target")
        reached = [r for r in self.releases if _number(r.version) <= _number(version)]
        if not reached:
            raise DetcError(f"detc supports {self.name} from {oldest.version} on")
        return reached[-1]


def _number(version: str) -> tuple[int, ...]:
    parts = version.split(".")
    if not all(part.isdecimal() for part in parts):
        raise DetcError(f"`{version}` is not a release number, such as 10.3")
    return (*map(int, parts), 0)
