"""What any step may read or add to, beside the data that flows from one to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from typing_extensions import Self

from detc.compiler.graph import FLOAT, Ops, Value, functions
from detc.compiler.graph.value import Traced
from detc.compiler.lowering.data import Extras
from detc.compiler.ops.finite import all_finite
from detc.compiler.ops.roi_align import Pyramid
from detc.compiler.program import Program
from detc.runtime.contract import Limit

T = TypeVar("T")


@dataclass
class Context(Traced):
    program: Program
    source: Value
    """[B or 1, 2]: each picture's height and width, after any crop."""
    resized: Value
    features: dict[str, Value] = field(default_factory=dict)
    pyramids: dict[tuple[str, ...], Pyramid] = field(default_factory=dict)
    """Features that are laid out for pooling already, by their names."""
    extras: Extras = field(default_factory=Extras)
    limits: dict[Limit, Value] = field(default_factory=dict)
    """[B,1] for each bound that can be hit."""
    taps: dict[str, Value] = field(default_factory=dict)
    """The tensors that `verify` reads to find where two models part ways."""

    @classmethod
    def start(cls, op: Ops, program: Program) -> Self:
        frame = op.constant([(program.input.height, program.input.width)], FLOAT)
        return cls(program, frame, frame)

    @property
    def batch(self) -> int:
        return self.program.input.batch

    def call(self, op: Ops, key: str, body: Callable[[], T]) -> T:
        """`body` as a function named `key`. What it adds to this context is among its results."""
        with op.moved(step=key):
            after, result = functions.call(op, key, lambda: (self, body()))
        vars(self).update(vars(after))
        return result

    def flag(self, limit: Limit, hit: Value) -> None:
        self.limits[limit] = self.limits[limit] | hit if limit in self.limits else hit

    def check_finite(self, op: Ops, *values: Value) -> None:
        self.flag(Limit.NON_FINITE, ~all_finite(op, self.batch, *values))
