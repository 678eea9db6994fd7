"""The tensors behind each kind of value in a program."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.value import Traced
from detc.compiler.ops.boxes import Boxes
from detc.compiler.ops.finite import all_finite
from detc.compiler.ops.frames import YuvFrames
from detc.compiler.ops.nms import weighted_mean
from detc.compiler.ops.select import take, unravel
from detc.compiler.program import kinds
from detc.compiler.program.layers import Anchors, BoxCode
from detc.runtime.model.contract import Limit
from detc.runtime.model.metadata import InputFormat


@dataclass(frozen=True)
class Flags(Traced, kinds.Flags):
    hits: dict[Limit, Value] = field(default_factory=dict)
    """[B,1] for each bound that can be hit."""

    def __or__(self, other: "Flags") -> "Flags":
        both = {
            limit: hit | other.hits[limit]
            for limit, hit in self.hits.items()
            if limit in other.hits
        }
        return Flags(self.hits | other.hits | both)


def unless_finite(op: Ops, batch: int, *values: Value) -> Flags:
    return Flags({Limit.NON_FINITE: ~all_finite(op, batch, *values)})


@dataclass(frozen=True)
class Taps(Traced, kinds.Taps):
    values: dict[str, Value]


@dataclass(frozen=True)
class InputTensor(Traced, kinds.Images, kinds.ImageSizes, kinds.Control):
    value: Value


@dataclass(frozen=True)
class Controls(Traced, kinds.Controls):
    thresholds: Value | None
    """[B,classes]."""
    iou: Value | None
    """[B,1]."""


@dataclass(frozen=True)
class Pictures(Traced, kinds.Pictures):
    pixels: Value
    format: InputFormat
    """Of the input that they came from."""
    as_yuv: YuvFrames | None = None
    """The same pictures, unconverted. Only `resize` reads this, and it drops it."""


@dataclass(frozen=True)
class Sizes(Traced, kinds.Sizes):
    values: Value
    """[B or 1, 2]: height and width."""
    vary: bool = False
    """Whether the pictures fill only that much of their tensor."""
    impossible: Value | None = None
    """[B,1]: whether the size was out of bounds, and is only the nearest one."""
    scale: Value | None = None
    """[B,1]: by which a picture was scaled to this, before any rounding."""

    def centred_in(self, op: Ops, canvas: tuple[int, int]) -> Value:
        """[B,2]: the padding above each picture, and to its left."""
        return op.Floor((np.array(canvas) - self.values) * 0.5)

    def flags(self) -> Flags:
        return Flags({} if self.impossible is None else {Limit.PICTURE_SIZE: self.impossible})


@dataclass(frozen=True)
class Named(Traced, kinds.Features, kinds.Raw, kinds.Carried, kinds.Tensors):
    values: dict[str, Value]

    @property
    def batch(self) -> int:
        return next(iter(self.values.values())).shape[0]


@dataclass(frozen=True)
class Objectness(Traced, kinds.Objectness):
    logits: list[Value]
    """[B,A,H,W] for each level."""
    offsets: list[Value]
    anchors: Anchors
    code: BoxCode


@dataclass(frozen=True)
class LevelProposals(Traced, kinds.LevelProposals):
    """Ranked by logit, which orders them as a sigmoid would but does not saturate."""

    batch: int
    boxes: Boxes
    """[B * levels, N]."""
    logits: Value
    doubt: Value | None = None
    """[B * levels, 1]: the logit of the best row on which NMS had not converged."""


@dataclass(frozen=True)
class Proposals(Traced, kinds.Proposals):
    corners: Value
    """[B,N,4]."""
    logits: Value


@dataclass(frozen=True)
class Pooled(Traced, kinds.Pooled):
    features: Value
    """[B*N,C,H,W]."""
    proposals: Proposals


@dataclass(frozen=True)
class Logits(Traced, kinds.Logits):
    values: Value
    """[B,N,classes]."""
    per_level: tuple[int, ...]
    centredness: Value | None = None
    """[B,N,1] logits."""
    alive: Value | None = None
    """[B,N], where some rows are only there to fill the shape."""


@dataclass(frozen=True)
class RowScores(Traced, kinds.RowScores):
    values: Value
    """[B,N,classes], or [B,N,1] beside `labels`."""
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


@dataclass(frozen=True)
class BestOfRows(Traced):
    """Each row with its best class. Which class that is, is worked out only when it is asked."""

    scores: Value
    """[B,N]."""
    table: Value
    """[B,N,classes]."""

    @property
    def labels(self) -> Value:
        return _best_class(self.table)

    def identify(self, op: Ops, picks: Value) -> tuple[Value, Value]:
        return picks, _best_class(take(op, self.table, picks))


def _best_class(scores: Value) -> Value:
    return scores.op.ArgMax(scores, axis=2, keepdims=0).to(scores.op.index_type)


Scored = PairList | PairTable | BestOfRows

FIRST_TRY = 128
"""Most pictures need no more candidates than this, and the bound's flag says when one does."""


@dataclass(frozen=True)
class Pairs(Traced, kinds.Pairs):
    every: Scored
    shortlist: Scored | None = None
    """Fewer pairs, cheaper to rank, among which are the best FIRST_TRY + 1."""


@dataclass(frozen=True)
class ClassTable(Pairs, kinds.ClassTable):
    """Each of its lines holds every row, in order."""


@dataclass(frozen=True)
class Groups(Traced):
    """The candidates that each detection is the mean of."""

    rows: Value
    """[B,M]."""
    shares: Value
    """[B,K,M]."""


@dataclass(frozen=True)
class Detections(Traced, kinds.Detections):
    """K for each picture, best first. Those past the last have the score DEAD."""

    boxes: Boxes
    scores: Value
    classes: Value
    rows: Value
    """The head's row that each came from."""
    groups: Groups | None = None

    def positions(self, op: Ops, of_rows: Callable[[Value], Value]) -> Value:
        """[B,K,...]: what `of_rows` finds for each one's row, or its mean over each one's group."""
        if self.groups is None:
            return of_rows(self.rows)
        return weighted_mean(op, self.groups.shares, of_rows(self.groups.rows))


@dataclass(frozen=True)
class Masks(Traced, kinds.BoxMasks, kinds.OutputMasks):
    values: Value


@dataclass(frozen=True)
class Keypoints(Traced, kinds.Keypoints):
    points: Value
    """[B,K,P,2]."""
    scores: Value


@dataclass(frozen=True)
class Results(Traced, kinds.Results):
    boxes: Boxes
    """In the frame's pixels, as the keypoints are."""
    scores: Value
    classes: Value
    keypoints: Keypoints | None
    alive: Value
    boxes_in_region: Boxes
    """Before they were moved out of any crop."""
