"""The records that a report is made of. The fields of the small ones are keys of its JSON."""

from dataclasses import dataclass, field

from detc.compiler.verification.measures.tolerances import Distances


@dataclass(frozen=True)
class Divergence:
    """The first stage at which the two models part, and where the spec describes it."""

    stage: str
    evidence: str
    place: str
    line: str


@dataclass
class Padding:
    """For any-size input: the reference on the shared canvas, against each picture alone."""

    detections: int = 0
    unchanged: int = 0


@dataclass
class Fitting:
    """The compiled model on pictures that were fitted, against the reference on each as it is."""

    fit: str
    pictures: int = 0
    detections: int = 0
    found: int = 0
    """How many of those the compiled model has too, with an IoU of at least 0.5."""
    confident: int = 0
    confident_found: int = 0
    added: int = 0
    score: float = 0.0
    """The largest change."""
    better_frame: tuple[int, int] | None = None
    """A height and a width that suit these pictures."""


@dataclass
class Confident:
    """Below fp32: the detections that score at least half of the best, on either side."""

    score: float
    detections: int
    matched: int
    lost: int
    """Those with no counterpart of their class that overlaps them."""


@dataclass
class Saved:
    """How the reference, set up as the spec says, compares with the user's own results."""

    tolerances: Distances
    detections: int = 0
    matched: int = 0
    worst: Distances = field(default_factory=Distances)
    whole_pixels: bool = False
    ties: int = 0
    """The pictures in which the two differ only by ties."""


@dataclass(frozen=True)
class Precision:
    """Average precision, in points of 100."""

    reference: float
    compiled: float
    unfitted: float | None = None
    """The reference's on the pictures as they are, if any was fitted."""
    baseline: float | None = None


@dataclass(frozen=True)
class Bound:
    used: int
    allowed: int
    suggested: int


@dataclass(frozen=True)
class Changes:
    """Below fp32: every detection that only one side has, with no allowance for ties."""

    lost: int
    gained: int
    net_tolerance: float
    drift: float
    drift_tolerance: float


@dataclass(frozen=True)
class Behaviour:
    """The reference's detections, looked for in shifted close-ups of the pictures."""

    detections: int = 0
    followed: int = 0
    """They moved with the picture."""
    stayed: int = 0
    """They kept their place in the frame."""


@dataclass
class StageTotals:
    """A stage against its reference, on the compiled model's own boxes."""

    crops: int = 0
    matched: int = 0
    by_rounding: int = 0
    """Those that match a crop whose pixels or corners have rounded the other way."""
    other_choices: int = 0
    """Those with another label or text. In fp32, only a tie allows that."""
    worst: dict[str, float] = field(default_factory=dict)
    past_the_limit: int = 0
    """The detections that only the stage's `limit` left without a crop."""
    own_code_matched: int | None = None
    """The crops on which the user's own code agrees with the spec, if there is such code."""


@dataclass(frozen=True, kw_only=True)
class Totals:
    """The compiled model against the reference, over all the pictures."""

    pictures: int
    detections: int
    """How many the reference found."""
    matched: int
    mismatches: int
    """How many, on either side, are neither matched nor explained."""
    worst: Distances
    worst_match: Distances
    """As `worst`, among the differences that are within their tolerance."""
    limits_hit: int
    """The bits that any picture set."""
    ties: dict[str, int]
    """Each proven cause of a difference, and in how many pictures."""
    bounds: dict[str, Bound]
    confident: Confident | None
    changes: Changes | None


@dataclass(frozen=True, kw_only=True)
class AveragePrecisions:
    ap: dict[str, Precision] = field(default_factory=dict)
    """Of the detections that pass the spec's threshold."""
    ap_by_class: dict[str, Precision] = field(default_factory=dict)
    """The same, for boxes."""
    coco_ap: dict[str, Precision] = field(default_factory=dict)
    """With those below the threshold too."""
    baseline: str | None = None


@dataclass(frozen=True, kw_only=True)
class Figures(AveragePrecisions):
    """What is measured beside the comparison itself."""

    fitting: Fitting | None
    padding: Padding | None
    saved: Saved | None
    own_code: Saved | None
    behaviour: Behaviour | None
