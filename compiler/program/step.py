"""What every step is."""

from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from detc.compiler.common.places import Place


class Data(Enum):
    """What one step hands to the next. B is the batch."""

    INPUT = "the input tensors"
    PICTURES = "[B,H,W,C] pixels"
    FEATURES = "feature maps"
    OBJECTNESS = "each anchor's objectness and offsets"
    PROPOSALS = "scored boxes with no class"
    POOLED = "the features inside each proposal"
    PREDICTIONS = "each row's class logits and encoded box"
    RAW = "a whole network's outputs"
    ROWS = "each row's encoded box and class scores"
    PAIRS = "scored pairs of a row and a class"
    DETECTIONS = "`limit` rows on the canvas"
    RESULTS = "`limit` rows in the frame"
    OUTPUTS = "the output tensors"


@dataclass(frozen=True)
class Step:
    takes: ClassVar[Data]
    gives: ClassVar[Data]

    place: Place
    """Its key names the step's function, and every node that comes of it."""
