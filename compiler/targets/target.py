"""The shape of a target's description."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import Self

from detc.compiler.common.opset import BF16_OPSET
from detc.compiler.targets.passes import INT8_PASSES, STANDARD_PASSES, Pass
from detc.compiler.targets.rules import Rule
from detc.runtime.errors import DetcError
from detc.runtime.model.backends import BACKENDS, Device, device_of

_LOOP_OPS = {"Loop", "Identity"}


@dataclass(frozen=True)
class Choices:
    """Where the steps' lowerings differ. The defaults suit a GPU, and are legal anywhere."""

    loops: bool = False
    """Whether repeated work is a Loop that stops early. Loops can break CUDA graph capture."""
    second_tries: bool = False
    """Whether work that few pictures need is a Loop of one trip or none."""
    exact_products: bool = False
    """Whether a matrix product is true fp32, so that one may replace several passes over pixels."""
    moves_bytes: bool = False
    """Whether uint8 pixels can be sliced and gathered as they are."""
    multiplies_bytes: bool = False
    """Whether a matrix product of uint8 pixels is far faster than casting them first."""
    gathers_elements: bool = False
    """Whether picking single values along the last axis is far faster than a transpose."""
    avoids: tuple[str, ...] = ()
    """Ops that the target takes, but that are better written in terms of others."""
    lacks_in_bf16: tuple[str, ...] = ()
    """Ops that ONNX has in bf16, and the target has not."""
    transposes_for_softmax: bool = False
    """Whether a Softmax along an inner axis, as a YOLO has, is far slower than its formula."""
    max_top_k: int | None = None
    longest_top_k_row: int | None = 20_000
    """A GPU gives each row of a top-k to few of its cores, so a longer one is cut into groups."""
    index_type: Literal["INT32", "INT64"] = "INT32"
    nms_block: int = 1024
    """How many candidates are compared with each other at once."""
    gather_elements: int = 1 << 25
    """How many feature values RoIAlign gathers at once."""

    @property
    def has_any_loop(self) -> bool:
        return self.loops or self.second_tries


@dataclass(frozen=True)
class Release:
    """What a target takes from this version on."""

    target: str
    version: str
    max_opset: int
    rules: tuple[Rule, ...]
    choices: Choices
    passes: tuple[Pass, ...] = STANDARD_PASSES
    host_rules: tuple[Rule, ...] | None = None
    """For a device that runs only a model's network: the rules for the rest."""
    chips: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.target} {self.version}".strip()

    @property
    def backend(self) -> str | None:
        """The one that its models are written for. Each but `portable` has its own."""
        return self.target if self.target in BACKENDS else None

    @property
    def device(self) -> Device | None:
        return device_of(self.backend)

    @property
    def precisions(self) -> tuple[str, ...]:
        """From the widest to the narrowest."""
        has = {
            "fp32": self.device != "npu",
            "bf16": Pass.BF16 in self.passes and self.max_opset >= BF16_OPSET,
            "fp16": True,
            "int8": not INT8_PASSES.isdisjoint(self.passes),
        }
        return tuple(name for name, is_had in has.items() if is_had)

    def accepts(self, op_type: str, dtype: str, *, in_the_network: bool = True) -> bool:
        rules = self.rules if in_the_network or self.host_rules is None else self.host_rules
        return all(rule.accepts(op_type, dtype) for rule in rules)

    def without(self, op_types: Collection[str]) -> Self:
        """With no choice and no pass that would need one of these ops."""
        choices, passes = self.choices, self.passes
        if "MatMulInteger" in op_types:
            choices = replace(choices, multiplies_bytes=False)
        if not _LOOP_OPS.isdisjoint(op_types):
            choices = replace(choices, loops=False, second_tries=False)
            passes = tuple(step for step in passes if step is not Pass.WINOGRAD)
        return replace(self, choices=choices, passes=passes)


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
