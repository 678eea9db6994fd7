"""A model's own run on one picture, and the stages of it that can be run again on other boxes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from detc.compiler.reference.candidates import Candidates, Slack
from detc.compiler.reference.rows import Array, Placement, Rows
from detc.compiler.reference.rules import Rules
from detc.runtime.pictures.loading import Pixels


class Scorer(Protocol):
    """What the model predicted, before it selected."""

    def outputs(self) -> dict[str, Array]: ...

    def candidates(self, slack: Slack) -> Candidates: ...


class ProposalStage(Protocol):
    """A selection inside the model. Boxes are [N,4] on the canvas."""

    @property
    def chosen(self) -> Rows: ...

    def candidates(self, slack: Slack) -> Candidates: ...

    def levels(self, boxes: Array) -> Array:
        """Which level of features each is pooled from."""

    def pooled(self, boxes: Array) -> Array: ...

    def head_on(self, boxes: Array) -> Scorer:
        """What the model would have predicted, had these been its proposals."""


class MaskStage(Protocol):
    @property
    def found(self) -> Array:
        """One for each detection, in the form that `over_box` and `paste` take."""

    def levels(self, boxes: Array) -> Array: ...

    def replay(self, box: Array, label: int) -> Array:
        """The mask for a box on the canvas."""

    def over_box(self, mask: Array, box: Array) -> Array:
        """[M,M]. The box is in the source's pixels."""

    def paste(self, mask: Array, box: Array) -> Array:
        """Over the source. The box is in its pixels."""


class KeypointStage(Protocol):
    @property
    def points(self) -> Array:
        """[N,P,3] in the frame."""

    @property
    def scores(self) -> Array: ...

    def heatmaps(self, box: Array, size: tuple[int, int]) -> Array:
        """[P,*size] for a box on the canvas."""


@dataclass(frozen=True)
class PredictedKeypoints:
    """Those that a network gives as numbers, with no heatmap."""

    points: Array
    scores: Array
    replay: Callable[[Array, int], tuple[Array, Array]]
    """The points and scores of the row with this box on the canvas, and this label."""


class InnerTops(Protocol):
    """Top-k selections inside a network."""

    def replay(self, picks: list[Array]) -> tuple[Scorer, list[Array]]:
        """With these indices forced on them: the predictions, and what each chose among."""


@dataclass(frozen=True)
class RowTable:
    """Every row of a model that is one network."""

    boxes: Array
    """On the canvas."""
    scores: Array
    values: Array | None = None


class DoesNotFit(Exception):
    """The network cannot take a picture of this size as it is."""


@dataclass(frozen=True)
class Trace:
    """One picture's result, and the way to it."""

    rows: Rows
    """In the frame's pixels."""
    placement: Placement
    canvas: Array
    features: dict[str, Array]
    head: Scorer
    proposals: ProposalStage | None = None
    masks: MaskStage | None = None
    keypoints: KeypointStage | PredictedKeypoints | None = None
    inner_tops: InnerTops | None = None
    departure: str | None = None
    """How the user's own code changed this result, in a way that no step describes."""
    table: RowTable | None = None


class Reference(Protocol):
    """The user's model, run by its own code, with only what the spec changes set on it."""

    @property
    def name(self) -> str:
        """What a report calls it."""

    @property
    def rules(self) -> Rules: ...

    def run(
        self, pixels: Pixels, *, alone: bool = False, zoom: tuple[float, float] = (1, 1)
    ) -> Trace:
        """`alone` leaves out any canvas that is larger than this picture needs.

        `zoom` is its pixels for each of the frame's, down and across, and moves a crop along.
        """
