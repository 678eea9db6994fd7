"""What the stages of the graph hand to each other."""

from dataclasses import dataclass, field

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops.finite import all_finite
from detc.runtime.contract import Limit


@dataclass
class Scene:
    """One batch of pictures on its way through the graph."""

    batch: int
    source: Value
    """[B or 1, 2]: each picture's height and width, after any crop."""
    resized: Value
    features: dict[str, Value] = field(default_factory=dict)
    limits: dict[Limit, Value] = field(default_factory=dict)
    """[B,1] for each bound that can be hit."""

    def flag(self, limit: Limit, hit: Value) -> None:
        self.limits[limit] = self.limits[limit] | hit if limit in self.limits else hit

    def checked(self, op: Ops, *values: Value) -> list[Value]:
        """The values in float32, with the pictures flagged in which any is not finite."""
        floats = [value.to(FLOAT) for value in values]
        if open_ended := [v for v in floats if v.made_from("DequantizeLinear") is None]:
            self.flag(Limit.NON_FINITE, ~all_finite(op, self.batch, *open_ended))
        return floats


@dataclass(frozen=True)
class Detections:
    """`limit` rows for each picture, best first, on the canvas."""

    alive: Value
    boxes: Value
    scores: Value
    classes: Value
    masks: Value | None = None
    keypoints: tuple[Value, Value] | None = None
    """[B,K,P,2] positions and [B,K,P] scores."""
