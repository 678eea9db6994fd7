"""What a family must tell the compiler."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from detc.compiler.graph import Ops
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.planning.plan import Geometry, Plan, Shapes
from detc.compiler.spec.spec import Spec

Lowered = Mapping[str, tuple[type, str]]

TRANSFORM: Lowered = {
    "transform": (GeneralizedRCNNTransform, "forward normalize resize batch_images postprocess")
}


class Family(ABC):
    kind: ClassVar[type[nn.Module]]
    knobs: ClassVar[Mapping[str, str]]
    """The attribute behind each of the spec's keys."""
    lowered: ClassVar[Lowered]
    """The parts that detc replaces rather than exports, with the methods that must be stock."""
    anchor_generator: ClassVar[str]
    first_label: ClassVar[int]
    """1 where label 0 is the background."""

    @abstractmethod
    def steps(self, model: Any) -> set[str]:
        """Which of the optional steps this model has."""

    @abstractmethod
    def measure(self, model: Any, features: dict[str, Tensor]) -> tuple[list[int], int]:
        """How many anchors the head expects on each level, and how many classes it scores."""

    @abstractmethod
    def settle(self, spec: Spec, model: Any, geometry: Geometry, shapes: Shapes) -> dict[str, Any]:
        """Fixes what the model would infer from its first picture, and gives the last defaults."""

    @abstractmethod
    def lower(self, op: Ops, plan: Plan, scene: Scene) -> Detections:
        """From the backbone's features to detections on the canvas."""
