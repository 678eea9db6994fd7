"""The steps of a detector with a backbone and heads, and what they need beside their layers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detc.compiler.program import kinds
from detc.compiler.program.network import Network, Shape
from detc.compiler.program.step import Ref, Result, Step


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
    pictures: Ref[kinds.Pictures]
    network: Network
    features: dict[str, Shape]
    """Each result's name, and its shape for one picture."""

    result = Result(kinds.Features)
    flags = Result(kinds.Flags)
    taps = Result(kinds.Taps)

    def given_names(self) -> set[str]:
        return set(self.features)


@dataclass(frozen=True)
class DenseHead(Step):
    """Predicts for every anchor."""

    features: Ref[kinds.Features]
    network: Network
    outputs: tuple[str, ...]
    """The names of the [B,N,C] logits, the [B,N,4] boxes and, if there is one, a [B,N,1] logit
    of centredness."""
    anchors: Anchors
    code: BoxCode

    result = Result(kinds.Logits)
    boxes = Result(kinds.EncodedBoxes)
    flags = Result(kinds.Flags)
    taps = Result(kinds.Taps)


@dataclass(frozen=True)
class ProposalHead(Step):
    """Its network gives each level's [B,A,H,W] objectness, then each level's [B,4A,H,W] offsets."""

    features: Ref[kinds.Features]
    network: Network
    anchors: Anchors
    code: BoxCode

    result = Result(kinds.Objectness)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class LayOut(Step):
    """Puts these levels into one table, which all of their poolers share."""

    features: Ref[kinds.Features]
    levels: tuple[str, ...]

    result = Result(kinds.Pyramid)

    def needed_names(self) -> dict[Ref[kinds.Kind], set[str]]:
        return {self.features: set(self.levels)}


@dataclass(frozen=True)
class BoxPool(Step):
    pyramid: Ref[kinds.Pyramid]
    proposals: Ref[kinds.Proposals]
    pooler: Pooler

    result = Result(kinds.Pooled)
    flags = Result(kinds.Flags)
    taps = Result(kinds.Taps)


@dataclass(frozen=True)
class BoxHead(Step):
    """Its network gives each proposal's logits, and a box for each class."""

    pooled: Ref[kinds.Pooled]
    network: Network
    code: BoxCode

    result = Result(kinds.Logits)
    boxes = Result(kinds.EncodedBoxes)
    flags = Result(kinds.Flags)
    taps = Result(kinds.Taps)


@dataclass(frozen=True)
class MaskHead(Step):
    pyramid: Ref[kinds.Pyramid]
    detections: Ref[kinds.Detections]
    pooler: Pooler
    network: Network
    last_layer: ClassLayer | None
    """None if the network itself gives a mask for each class."""

    result = Result(kinds.BoxMasks)
    flags = Result(kinds.Flags)


@dataclass(frozen=True)
class KeypointHead(Step):
    """Its network gives a heatmap for each keypoint."""

    pyramid: Ref[kinds.Pyramid]
    detections: Ref[kinds.Detections]
    pooler: Pooler
    network: Network
    longest_side: int
    """Of any box."""
    count: int

    result = Result(kinds.Keypoints)
    flags = Result(kinds.Flags)
