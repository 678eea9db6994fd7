"""The steps that run learned layers, and what they need beside them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detc.compiler.program.step import Data, Step


@dataclass(frozen=True, eq=False)
class Network:
    """Learned layers. They are exported as they are, and no step looks inside."""

    name: str
    module: Callable[..., object] | bytes
    """A torch module from tensors to a list of tensors, or an ONNX model in opset 18."""
    parameters: int


@dataclass(frozen=True, eq=False)
class Anchors:
    boxes: NDArray[np.float32]
    """[N,4] on the canvas, level after level."""
    per_level: tuple[int, ...]


@dataclass(frozen=True)
class Offsets:
    """A box as a shift of its anchor's centre, and the logarithm of a scale for each side."""

    weights: tuple[float, ...]
    max_log_scale: float


@dataclass(frozen=True)
class Distances:
    """A box as the distance from its anchor's centre to each side."""

    relative: bool
    """Whether those are in the anchor's sizes, not in pixels."""


BoxCode = Offsets | Distances


@dataclass(frozen=True)
class Pooler:
    """Multi-level RoIAlign."""

    features: tuple[str, ...]
    scales: tuple[float, ...]
    """Feature cells per pixel, for each level."""
    areas: tuple[float, ...]
    """The box area at which each level after the first begins."""
    bins: tuple[int, int]
    samples: int
    """Per bin and axis. If adaptive, this is the bound, and a box takes one for each cell."""
    adaptive: bool


@dataclass(frozen=True, eq=False)
class ClassLayer:
    """A last layer with one row of weights for each class, so that a row needs only its own."""

    weight: NDArray[np.float32]
    """[classes,C]."""
    bias: NDArray[np.float32]


@dataclass(frozen=True)
class Backbone(Step):
    takes, gives = Data.PICTURES, Data.FEATURES

    network: Network
    features: dict[str, tuple[int, ...]]
    """Each result's name, and its shape for one picture."""


@dataclass(frozen=True)
class DenseHead(Step):
    """Predicts for every anchor."""

    takes, gives = Data.FEATURES, Data.PREDICTIONS

    network: Network
    outputs: tuple[str, ...]
    """The names of the [B,N,C] logits, the [B,N,4] boxes and, if there is one, a [B,N,1] logit
    of centredness."""
    anchors: Anchors
    code: BoxCode


@dataclass(frozen=True)
class ProposalHead(Step):
    """Its network gives each level's [B,A,H,W] objectness, then each level's [B,4A,H,W] offsets."""

    takes, gives = Data.FEATURES, Data.OBJECTNESS

    network: Network
    anchors: Anchors
    code: BoxCode


@dataclass(frozen=True)
class BoxPool(Step):
    takes, gives = Data.PROPOSALS, Data.POOLED

    pooler: Pooler


@dataclass(frozen=True)
class BoxHead(Step):
    """Its network gives each proposal's logits, and a box for each class."""

    takes, gives = Data.POOLED, Data.PREDICTIONS

    network: Network
    code: BoxCode


@dataclass(frozen=True)
class MaskHead(Step):
    takes = gives = Data.DETECTIONS

    pooler: Pooler
    network: Network
    last_layer: ClassLayer | None
    """None if the network itself gives a mask for each class."""


@dataclass(frozen=True)
class KeypointHead(Step):
    """Its network gives a heatmap for each keypoint."""

    takes = gives = Data.DETECTIONS

    pooler: Pooler
    network: Network
