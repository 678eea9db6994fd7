"""What a pass is, and what it is given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from detc.compiler.common.opset import DEFAULT_OPSET
from detc.compiler.passes.observed import Observed
from detc.compiler.passes.rewriter import Rewriter
from detc.compiler.targets.target import Release


@dataclass(frozen=True)
class Goal:
    """What the model must be made fit for."""

    target: Release
    precision: str = "fp32"
    opset: int = DEFAULT_OPSET
    forbid: tuple[str, ...] = ()
    quantizes_early_layers: bool = False
    observed: Mapping[str, list[Observed]] = field(default_factory=dict)
    """For int8: each network's tensors that will be rounded, by the network's step."""


Offenders = Iterator[ir.Node]


@dataclass(frozen=True)
class Condition:
    claim: str
    offenders: Callable[[ir.Model, Goal], Offenders]


def no_node(claim: str, offends: Callable[[ir.Node], object]) -> Condition:
    """Holds where no node offends, in the graph or in any function."""

    def offenders(model: ir.Model, goal: Goal) -> Offenders:
        return filter(offends, all_nodes(model))

    return Condition(claim, offenders)


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    yield from model.graph.all_nodes()
    for function in model.functions.values():
        yield from function.all_nodes()


@dataclass(frozen=True)
class Definition:
    run: Callable[[Rewriter, Goal], None]
    requires: tuple[Condition, ...]
    ensures: tuple[Condition, ...]
    precision: str | None = None
    """The one at which it runs, if not at all of them."""
