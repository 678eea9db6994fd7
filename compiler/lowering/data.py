"""What the steps hand to each other. `program.Data` names the same things."""

from dataclasses import dataclass

import numpy as np

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.value import Traced
from detc.compiler.ops.boxes import decode_boxes, decode_distances, from_centres
from detc.compiler.ops.select import take, unravel
from detc.compiler.program.described import Cells, Coordinates
from detc.compiler.program.networks import Anchors, BoxCode, Distances, Offsets


@dataclass(frozen=True)
class Inputs(Traced):
    images: Value
    sizes: Value | None


@dataclass(frozen=True)
class Objectness(Traced):
    logits: list[Value]
    """[B,A,H,W] for each level."""
    offsets: list[Value]
    anchors: Anchors
    code: BoxCode


@dataclass(frozen=True)
class Proposals(Traced):
    """Ranked by logit, which orders them as a sigmoid would but does not saturate."""

    boxes: Value
    """[B * levels, N, 4]."""
    logits: Value
    doubt: Value | None = None
    """[B * levels, 1]: the logit of the best row on which NMS had not converged."""


@dataclass(frozen=True)
class Pooled(Traced):
    features: Value
    """[B*N,C,H,W]."""
    proposals: Proposals


def decode(op: Ops, code: BoxCode | Cells, numbers: Value, anchors: Value) -> Value:
    match code:
        case Cells():
            corner, stride = anchors[..., :2], anchors[..., 2:]
            centres, sizes = numbers[..., :2] + corner, op.Exp(numbers[..., 2:])
            return from_centres(op, centres * stride, sizes * stride)
        case Offsets(weights, max_log_scale):
            return decode_boxes(op, numbers, anchors, weights=weights, max_log_scale=max_log_scale)
        case Distances(relative):
            return decode_distances(op, numbers, anchors, relative=relative)


@dataclass(frozen=True)
class EncodedBoxes(Traced):
    """Every row's box, of which only the selected ones are ever decoded."""

    numbers: Value
    """[B,N,4], or [B,N,classes,4] where each class has its own."""
    anchors: Value | None
    """[B or 1, N, 4], or [1,N,3] for cells: column, row and stride."""
    code: BoxCode | Cells | Coordinates

    def decoded(self, op: Ops, rows: Value, labels: Value) -> Value:
        """[B,K] rows and labels -> [B,K,4] corners."""
        batch, _, *per_class, _ = self.numbers.shape
        index = rows * per_class[0] + labels if per_class else rows
        numbers = take(op, self.numbers.reshape(batch, -1, 4), index)
        if isinstance(code := self.code, Coordinates):
            corners = (
                from_centres(op, numbers[..., :2], numbers[..., 2:]) if code.centred else numbers
            )
            return corners if code.unit == (1, 1) else corners * np.array(code.unit[::-1] * 2)
        assert self.anchors is not None
        return decode(op, code, numbers, take(op, self.anchors, rows))


@dataclass(frozen=True)
class Predictions(Traced):
    logits: Value
    """[B,N,classes]."""
    boxes: EncodedBoxes
    per_level: tuple[int, ...]
    centredness: Value | None = None
    """[B,N,1] logits."""
    alive: Value | None = None
    """[B,N], where some rows are only there to fill the shape."""


@dataclass(frozen=True)
class Extras(Traced):
    """What a row holds beside its box and scores."""

    keypoints: Value | None = None
    """[B,N,P,2 or 3]."""
    coefficients: Value | None = None
    prototypes: Value | None = None
    """[B,P,H,W], which all rows share."""


@dataclass(frozen=True)
class ScoredRows(Traced):
    scores: Value
    """[B,N,classes], or [B,N,1] beside `labels`."""
    boxes: EncodedBoxes
    labels: Value | None = None


@dataclass(frozen=True)
class PairList(Traced):
    scores: Value
    """[B,M], as are the others."""
    rows: Value
    labels: Value

    def identify(self, op: Ops, picks: Value) -> tuple[Value, Value]:
        """[B,K] indices of scores -> their rows and labels."""
        return take(op, self.rows, picks), take(op, self.labels, picks)


@dataclass(frozen=True)
class PairTable(Traced):
    """One line of scores for each label."""

    scores: Value
    """[B,L,M]."""
    rows: Value | None
    """[B,L,M], or [B,M] if the lines share them. None if each line holds every row in order."""
    labels: Value
    """[1,L,1]."""

    def identify(self, op: Ops, picks: Value) -> tuple[Value, Value]:
        """[B,K] indices of the flattened scores -> their rows and labels."""
        batch, _, length = self.scores.shape
        lines, columns = unravel(op, picks, length)
        labels = op.Gather(self.labels.reshape(-1), lines)
        if self.rows is None:
            return columns, labels
        if self.rows.shape == (batch, length):
            return take(op, self.rows, columns), labels
        return take(op, self.rows.reshape(batch, -1), picks), labels


Scored = PairList | PairTable

FIRST_TRY = 128
"""Most pictures need no more candidates than this, and the bound's flag says when one does."""


@dataclass(frozen=True)
class Pairs(Traced):
    every: Scored
    boxes: EncodedBoxes
    shortlist: Scored | None = None
    """Fewer pairs, cheaper to rank, among which are the best FIRST_TRY + 1."""


@dataclass(frozen=True)
class Keypoints(Traced):
    points: Value
    """[B,K,P,2]."""
    scores: Value


@dataclass(frozen=True)
class Detections(Traced):
    """K rows for each picture, best first. Those past the last have the score DEAD."""

    boxes: Value
    scores: Value
    classes: Value
    masks: Value | None = None
    keypoints: Keypoints | None = None
    coefficients: Value | None = None
    """[B,K,P], to blend the prototypes by."""


@dataclass(frozen=True)
class Results(Traced):
    found: Detections
    """In the frame's pixels."""
    alive: Value
    boxes_in_region: Value
    """Before they were moved out of any crop."""
