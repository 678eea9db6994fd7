"""The specs that are worth a trial: each family's head where it fits and makes sense."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.frontends.described.search import likeness, sense, sizing
from detc.compiler.frontends.described.search.binding import Binding, bindings
from detc.compiler.frontends.described.search.families import Family, families
from detc.compiler.frontends.described.search.reading import reader_of
from detc.compiler.frontends.described.search.subject import Subject
from detc.compiler.frontends.shared.drafts import Values, key_of, only, without
from detc.compiler.reference.described.head import StepReader
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.steps import pictures
from detc.compiler.reference.steps.placing import Size
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.pictures.loading import Pixels
from detc.runtime.system.progress import announce

_PLAIN_CODINGS = [
    {"head.boxes.format": form, "head.boxes.units": units}
    for units in ("pixels", "fraction")
    for form in ("xyxy", "cxcywh")
]
_DEFAULTS = ("none", "xyxy", "pixels", "xy")


@dataclass(frozen=True, eq=False)
class Guess:
    family: Family
    values: Values
    """A whole spec, but for the file and the frames."""
    likeness: float
    is_recorded: bool = False
    is_adapted: bool = False
    """Whether its head is no longer quite the family's."""
    unread: tuple[str, ...] = ()

    @property
    def meaning(self) -> str:
        """Two guesses with the same one differ only in what the search varies anyway."""
        said = without(only(self.values, ("model.inputs", "head.")), "head.select")
        return key_of({key: value for key, value in said.items() if value not in _DEFAULTS})


class Guesser:
    def __init__(self, subject: Subject, picture: Pixels) -> None:
        self._subject, self._picture = subject, picture
        self._probes: dict[str, Raw] = {}
        self.objections: dict[str, str] = {}
        """Why a family that fits the shapes was still refused."""

    def guesses(self) -> list[Guess]:
        """The likeliest first."""
        found: list[Guess] = []
        for number, family in enumerate(families(), 1):
            announce("Fitting family", number, len(families()))
            for feeding in self._subject.feedings:
                found += self._of(family, feeding)
        distinct: dict[str, Guess] = {}
        for guess in sorted(found, key=lambda guess: -guess.likeness):
            distinct.setdefault(guess.meaning, guess)
        return list(distinct.values())

    def probe(self, values: Values, canvas: Size, white: int = 1) -> Raw:
        """Too dark a picture does no harm, where too bright a one may give wild numbers."""
        subject = self._subject
        white = 255 if subject.picture.takes_bytes else white
        if (key := f"{values.get('model.inputs')}{canvas}{white}") not in self._probes:
            planes = pictures.as_planes(pictures.resized(self._picture, canvas, None))
            self._probes[key] = subject.source(values, canvas).untouched(planes[None] * white)
        return self._probes[key]

    def _of(self, family: Family, feeding: Values) -> Iterator[Guess]:
        subject, usual = self._subject, self._subject.working_size
        if not any(self._may_fit(family, shapes, usual) for shapes in self._cuts(feeding, usual)):
            return
        around = feeding | sizing.feeding(subject, family) | only(family.values, "postprocess.")
        if (canvas := sizing.canvas_of(subject, around)) is None:
            return
        for shapes in self._cuts(feeding, canvas):
            trial = _Trial(self, subject, family, around, shapes, canvas)
            yield from trial.by_function() if _is_a_function(family) else trial.by_steps()

    def _may_fit(self, family: Family, shapes: Shapes, canvas: Size) -> bool:
        """Asked first, since a run at the family's own size takes time."""
        if _is_a_function(family):
            return likeness.of_a_function(family, shapes) > 0
        return bool(bindings(self._subject, family, shapes, canvas))

    def _cuts(self, feeding: Values, canvas: Size) -> list[Shapes]:
        raw = self.probe(feeding, canvas)
        return [{name: tuple(raw[name].shape) for name in cut} for cut in self._subject.cuts]


def _is_a_function(family: Family) -> bool:
    return "head.function" in family.values


@dataclass(frozen=True)
class _Trial:
    """Of one family on one cut of the network."""

    guesser: Guesser
    subject: Subject
    family: Family
    around: Values
    """All but the head."""
    shapes: Shapes
    canvas: Size

    def by_function(self) -> Iterator[Guess]:
        family, raw = self.family, self.guesser.probe(self.around, self.canvas)
        values = self.around | only(family.values, "head.") | {"model.classes": family.classes}
        if list(self.shapes) != self.subject.file.outputs:
            return
        with suppress(DetcError, sense.Nonsense):
            spec = self.subject.spec(values)
            predicted = reader_of(spec, self.canvas, family.classes, raw)(raw)
            sense.Decoded(spec.settings.head, {}, predicted, self._sides).require_sense()
            points = likeness.of_a_function(family, self.shapes)
            yield Guess(family, values, points + likeness.of_the_inputs(self.subject, family))

    def by_steps(self) -> Iterator[Guess]:
        for binding in bindings(self.subject, self.family, self.shapes, self.canvas):
            for values in self._layouts(binding):
                if sensible := self._sensible(binding, values):
                    yield from self._guesses(binding, values, *sensible)

    @property
    def _sides(self) -> torch.Tensor:
        return torch.tensor(self.canvas[::-1])

    def _layouts(self, binding: Binding) -> list[Values]:
        """Both, where a table is as wide as it is long."""
        values = self.around | binding.head
        if self._compiles(binding, values):
            return [values]
        either = (values | {"head.layout": layout} for layout in ("columns", "rows"))
        return [own for own in either if self._compiles(binding, own)]

    def _compiles(self, binding: Binding, values: Values) -> bool:
        try:
            spec, classes = self._spec(binding, values)
            grid = grid_of(spec.settings.head, self.canvas)
            Outputs(spec, self.shapes, list(self.shapes), grid).columns(classes)
        except DetcError:
            return False
        return classes > 0

    def _spec(self, binding: Binding, values: Values) -> tuple[Spec, int]:
        spec = self.subject.spec(values)
        return spec, binding.score_columns - (spec.settings.head.scores.background != "none")

    def _sensible(self, binding: Binding, values: Values) -> tuple[Values, sense.Decoded] | None:
        """The least that must change for the numbers to make sense."""
        is_plain = not only(values, ("head.grid.", "head.boxes.strides"))
        for white in dict.fromkeys([1, values["model.range"]]):
            raw = self.guesser.probe(values, self.canvas, white)
            for coding in [{}, *(_PLAIN_CODINGS if is_plain else [])]:
                try:
                    return self._decoded(binding, values, coding, raw)
                except sense.Nonsense as nonsense:
                    self.guesser.objections.setdefault(self.family.name, str(nonsense))
        return None

    def _decoded(
        self, binding: Binding, values: Values, coding: Values, raw: Raw
    ) -> tuple[Values, sense.Decoded]:
        spec, classes = self._spec(binding, values)
        columns = StepReader(spec, self.canvas, classes, list(raw)).columns(raw)
        changes = coding | sense.scoring(spec.settings.head, columns)
        spec, classes = self._spec(binding, values | changes)
        predicted = StepReader(spec, self.canvas, classes, list(raw))(raw)
        decoded = sense.Decoded(spec.settings.head, columns, predicted, self._sides)
        decoded.require_sense()
        return changes, decoded

    def _guesses(
        self, binding: Binding, values: Values, changes: Values, decoded: sense.Decoded
    ) -> Iterator[Guess]:
        subject, family, usual = self.subject, self.family, self.family.spec.settings.head.boxes
        own = {f"head.boxes.{name}": getattr(usual, name) for name in ("format", "units")}
        changes = {key: value for key, value in changes.items() if value != own.get(key)}
        values = self._counted(binding, values | changes)
        # Corners are plain to see, and Ultralytics' `nms=True` gives them.
        is_adapted = bool(binding.departures or changes.keys() - {"head.boxes.format"})
        is_recorded = likeness.is_recorded(subject, family) and not is_adapted
        chooses_twice = decoded.is_ranked and not values.get("postprocess.nms.off")
        points = (
            likeness.of_the_inputs(subject, family)
            + likeness.of_the_outputs(family, binding, self.shapes, self.canvas)
            + likeness.FOR_A_DEPARTURE * (binding.departures + len(changes))
            + likeness.FOR_RESTLESS_SCORES * decoded.is_restless
            + likeness.FOR_CHOOSING_TWICE * chooses_twice
            + likeness.FOR_A_RECORD * is_recorded * (1 + len(family.metadata) / 100)
        )
        if subject.names:
            fits = values["model.classes"] in (len(subject.names), len(subject.names) - 1)
            points += likeness.FOR_THE_CLASS_NAMES * (1 if fits else -1)
        points -= likeness.FOR_A_SMALLER_CUT * (len(self.shapes) - len(subject.cuts[0]))
        unread = tuple(name for name in self.shapes if name not in binding.outputs)
        yield (guess := Guess(family, values, points, is_recorded, is_adapted, unread))
        if not (is_recorded or only(values, ("head.grid.", "head.boxes.strides", "head.angle."))):
            yield _with_y_first(guess)

    def _counted(self, binding: Binding, values: Values) -> Values:
        """With the counts of its classes and of its detections."""
        _, classes = self._spec(binding, values)
        if "labels" in binding.tables:
            classes = len(self.subject.names or range(self.family.classes))
        counts = {"model.classes": classes}
        if values.get("postprocess.nms.off"):
            rows, saved = binding.tables["boxes"].rows, self.subject.companions
            rows = saved.kind.most_rows(rows, classes) if saved else rows
            counts |= dict.fromkeys(
                only(values, ("postprocess.top.n", "postprocess.limit.n")), rows
            )
        return values | counts


def _with_y_first(guess: Guess) -> Guess:
    """Or with x first, for a family that has y. No one picture shows which is right."""
    key = "head.boxes.order"
    values = without(guess.values, key) if key in guess.values else guess.values | {key: "yx"}
    points = guess.likeness + 2 * likeness.FOR_A_DEPARTURE
    return replace(guess, values=values, likeness=points, is_adapted=True)
