"""What the search varies, one aspect at a time, and the options for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from detc.compiler.program import Size
from detc.compiler.search.heads.habits import Habits, as_large_as_the_frame
from detc.compiler.search.records.candidate import Candidate
from detc.compiler.search.records.feeding import SCALINGS, Fitting, Scaling
from detc.compiler.spec import vocabulary
from detc.compiler.spec.formulas import formula

_SIDES = (640, 320, 416, 512, 256, 800, 1024, 384)
_LARGEST_UNSCALED = 1080 * 1920
_SCORES = (
    "sqrt(objectness * class)",
    "sqrt(class * min(max(objectness, 0), 1))",
    *(f"objectness ^ 0.{n} * class ^ 0.{10 - n}" for n in (6, 4, 7, 3, 8, 2)),
    "objectness",
    "class",
)


@dataclass(frozen=True, eq=False)
class Aspect:
    name: str
    part: str
    """Of a candidate."""
    field: str
    """Of that part."""
    options: Callable[[Candidate], Iterable[Any]]

    def of(self, candidate: Candidate) -> Any:
        return getattr(getattr(candidate, self.part), self.field)

    def set(self, candidate: Candidate, option: Any) -> Candidate:
        changed = replace(getattr(candidate, self.part), **{self.field: option})
        return replace(candidate, **{self.part: changed})

    def rivals(self, candidate: Candidate) -> list[Candidate]:
        return [self.set(candidate, option) for option in self.options(candidate)]


class Aspects:
    def __init__(self, habits: Habits) -> None:
        self._habits, self._subject, families = habits, habits.subject, habits.families
        every = dict.fromkeys([*SCALINGS, *(family.feeding.scaling for family in families)])
        self._scalings = [scaling.for_channels(self._subject.channels) for scaling in every]
        self._fittings = list(dict.fromkeys(family.feeding.fitting for family in families))
        self.colour = Aspect("colour", "feeding", "colour", self._colours)
        self.scaling = Aspect("scaling", "feeding", "scaling", self._unlike_scalings)
        self.fitting = Aspect("fitting", "feeding", "fitting", self._unlike_fittings)
        self.score = Aspect("score", "decoder", "score", _scores)
        self.rough = self.colour, self.scaling, self.fitting
        """What pictures alone can show."""

    def in_every_light(self, candidate: Candidate) -> list[Candidate]:
        """With each colour order and each scaling. It comes first itself."""
        others = (each for each in self.colour.rivals(candidate) if each != candidate)
        # A family's own statistics may be in the order of its own colours.
        scaling = candidate.feeding.scaling
        plain = next(filter(scaling.is_like, self._all_scalings(candidate)), scaling)
        coloured = [candidate, *(self.scaling.set(each, plain) for each in others)]
        return [each for one in coloured for each in (one, *self.scaling.rivals(one))]

    def fine(self, thresholds: Sequence[float]) -> list[Aspect]:
        """What only the very answers of the user's own code can show."""
        return [
            self.score,
            Aspect("fitting", "feeding", "fitting", self._all_fittings),
            Aspect("size", "feeding", "fitting", lambda c: self._sizes(c.feeding.fitting, _SIDES)),
            _of_fitting("filter", vocabulary.choices("preprocess.resize.filter")),
            _of_fitting("round", ["down", "nearest"]),
            _of_fitting("fill", [114, 0, 127, 128, 255, None]),
            Aspect("scaling", "feeding", "scaling", self._all_scalings),
            self.colour,
            _of_choice("threshold", thresholds),
            _of_choice("every_class", [False, True]),
            _of_choice("iou", [*(step / 20 for step in range(4, 17)), None]),
            _of_choice("agnostic", [False, True]),
            _of_choice("merges", [False, True]),
            _of_choice("clips", [False, True]),
            _of_choice("restore", vocabulary.choices("postprocess.restore.scale")),
            _of_choice("limit", [100, 300, 1000]),
        ]

    def _colours(self, candidate: Candidate) -> Sequence[str]:
        return ("rgb", "bgr") if self._subject.channels >= 3 else ()

    def _all_scalings(self, candidate: Candidate) -> list[Scaling]:
        return [] if self._subject.picture.takes_bytes else self._scalings

    def _unlike_scalings(self, candidate: Candidate) -> list[Scaling]:
        kept = [candidate.feeding.scaling]
        for option in self._all_scalings(candidate):
            if not any(option.is_like(other) for other in kept):
                kept.append(option)
        return kept

    def _unlike_fittings(self, candidate: Candidate) -> Iterator[Fitting]:
        fitting, canvas = candidate.feeding.fitting, self._subject.working_size
        if self._subject.multiple:
            yield from self._sizes(fitting, _SIDES[:4])
        elif fitting.way == "stretch":
            yield replace(self._habits.letterbox(candidate.decoder), filter=fitting.filter)
        elif not candidate.decoder.has("angle"):
            yield Fitting("stretch", canvas)

    def _all_fittings(self, candidate: Candidate) -> Iterator[Fitting]:
        fitting, multiple = candidate.feeding.fitting, self._subject.multiple
        canvas: Size = fitting.canvas or (multiple and fitting.size) or self._subject.working_size
        if not candidate.decoder.has("angle"):
            yield Fitting("stretch", canvas)
        for place in ("center", "corner"):
            for fill, whole in ((114, "nearest"), (0, "down")):
                yield replace(Fitting.letterbox(canvas, place, fill), round=whole)
            if multiple:
                yield replace(Fitting.letterbox(canvas, place), canvas=None, multiple=multiple)
        if self._habits.frames_fit_in(canvas):
            yield Fitting("unscaled", canvas=canvas)
        if multiple:
            yield Fitting("unscaled")
            yield from (each for each in self._fittings if each.way == "sides")

    def _sizes(self, like: Fitting, sides: Sequence[int]) -> Iterator[Fitting]:
        subject = self._subject
        if not (multiple := subject.multiple):
            return
        if like.way not in ("fit", "stretch"):
            like = Fitting("fit", multiple=multiple)
        for size in filter(None, [subject.recorded_size, *((side, side) for side in sides)]):
            yield replace(like, size=size, canvas=like.canvas and size)
        height, width = subject.request.largest or subject.request.size
        if height * width <= _LARGEST_UNSCALED:
            yield Fitting("unscaled", multiple=multiple)
            yield as_large_as_the_frame(subject, like, multiple)


def _scores(candidate: Candidate) -> list[object]:
    return [None, *map(formula, _SCORES)] if candidate.decoder.has("objectness") else []


def _of_fitting(field: str, options: Sequence[Any]) -> Aspect:
    def changed(candidate: Candidate) -> list[Fitting]:
        fitting = candidate.feeding.fitting
        each = (replace(fitting, **{field: option}) for option in options)
        return [other for other in each if other.steps() != fitting.steps()]

    return Aspect(field, "feeding", "fitting", changed)


def _of_choice(field: str, options: Sequence[Any]) -> Aspect:
    def possible(candidate: Candidate) -> Sequence[Any]:
        needs_an_nms = field in ("agnostic", "merges") and candidate.choice.iou is None
        is_upright_only = field in ("merges", "clips") and candidate.decoder.has("angle")
        needs_a_ratio = field == "restore" and candidate.feeding.fitting.way != "fit"
        return () if needs_an_nms or is_upright_only or needs_a_ratio else options

    return Aspect(field, "choice", field, possible)
