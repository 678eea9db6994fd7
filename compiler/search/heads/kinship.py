"""How much a head is like a family's. A family lends it a name, and habits to start from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.heads.families import Example, Grouping, KnownFamily
from detc.compiler.search.records.candidate import Decoder
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.reading import FunctionReading, Reading, Span
from detc.compiler.spec import resources

_FOR_KIN, _FOR_ITS_NAMES, _FOR_A_RECORD = 0.5, 2, 3


@dataclass(frozen=True)
class Kin:
    family: KnownFamily
    points: float
    belongs: bool
    """Whether the file has all that the family's own would have. If not, it is only like one."""
    is_recorded: bool


class Kinship:
    def __init__(self, subject: Subject, families: Sequence[KnownFamily]) -> None:
        self._subject, self.families = subject, families

    def with_its_columns(self, reading: Reading) -> Iterator[KnownFamily]:
        """Those whose steps lie as its own do. Keypoints may come or go."""
        grouping = _without_keypoints(_grouping(reading))
        for family in self.families:
            has_bins = family.head.boxes.bins is not None
            if _without_keypoints(family.grouping) == grouping and has_bins == bool(reading.bins):
                yield family

    def favour(self, reading: Reading) -> float:
        each = (
            _FOR_KIN
            + _FOR_ITS_NAMES * _has_its_names(family, reading)
            + _FOR_A_RECORD * self._is_recorded(family, reading)
            for family in self.with_its_columns(reading)
        )
        return max(each, default=0)

    def nearest(self, decoder: Decoder, shapes: Shapes) -> Kin | None:
        reading = decoder.reading
        if isinstance(reading, FunctionReading):
            family = next(f for f in self.families if function_of(f) == reading.function)
            return Kin(family, 3 + self._of_the_inputs(family), True, False)
        each = (
            self._kin(family, decoder, reading, shapes)
            for family in self.with_its_columns(reading)
            if family.coding.needs_a_grid == decoder.coding.needs_a_grid
        )
        return max(each, key=lambda kin: (kin.is_recorded, kin.belongs, kin.points), default=None)

    def _is_recorded(self, family: KnownFamily, reading: Reading) -> bool:
        is_alike = family.grouping == _grouping(reading) and _scores_alike(family, reading)
        return is_alike and family.is_recorded_in(self._subject.about)

    def _kin(self, family: KnownFamily, decoder: Decoder, reading: Reading, shapes: Shapes) -> Kin:
        is_recorded = self._is_recorded(family, reading)
        spans = [span for span in reading.spans if span.step in family.steps]
        points = reading.span("keypoints")
        in_common = [
            family.grouping == _grouping(reading),
            _scores_alike(family, reading),
            family.coding == decoder.coding or self._has_become_corners(family, decoder),
            _has_its_rows(family, decoder, shapes, math.prod(self._subject.working_size)),
            all(_has_its_form(family.examples_for(span.step), span, shapes) for span in spans),
            len(shapes) == len(family.outputs),
            not points or points.count == points.each * (family.head.keypoints.count or 0),
        ]
        details = fmean(_of_a_step(family, span, shapes) for span in spans)
        total = 3 * fmean(in_common) + details + self._of_the_inputs(family) + family.is_the_users
        total += is_recorded * len(family.metadata) / 100
        return Kin(family, total, is_recorded or all(in_common), is_recorded)

    def _has_become_corners(self, family: KnownFamily, decoder: Decoder) -> bool:
        """An exporter that adds an NMS gives it the family's boxes in that form."""
        forms = Coding.plain("cxcywh", "pixels"), Coding.plain("xyxy", "pixels")
        return self._subject.is_cut and (family.coding, decoder.coding) == forms

    def _of_the_inputs(self, family: KnownFamily) -> float:
        subject, picture = self._subject, self._subject.picture
        return (
            0.1 * (picture.name == family.inputs[0].name)
            + 0.2 * (subject.working_size == family.canvas)
            + 0.2 * (picture.channels_last == family.has_channels_last)
            + 0.2 * (len(subject.ways_to_feed[0]) == len(family.inputs) - 1)
        )


def function_of(family: KnownFamily) -> str | None:
    """As a spec anywhere can name it."""
    function = resources.head_function(family.spec)
    if function is None:
        return None
    where = (
        function.where if isinstance(function.where, str) else function.where.resolve().as_posix()
    )
    return f"{where}:{function.name}"


def _grouping(reading: Reading) -> Grouping:
    tables = {span.table for span in reading.spans}
    return frozenset(tuple(s.step for s in reading.spans if s.table == table) for table in tables)


def _without_keypoints(grouping: Grouping) -> Grouping:
    groups = (tuple(step for step in group if step != "keypoints") for group in grouping)
    return frozenset(filter(None, groups))


def _scores_alike(family: KnownFamily, reading: Reading) -> bool:
    head, scoring = family.head, reading.scoring
    theirs = head.scores.function, head.scores.background, head.objectness.function
    return theirs == (scoring.function, scoring.background, scoring.of_objectness)


def _has_its_names(family: KnownFamily, reading: Reading) -> bool:
    """One output's name says little. Several, each read as the family reads it, say much."""
    is_alike = family.grouping == _grouping(reading) and _scores_alike(family, reading)
    if not is_alike or len(family.outputs) < 2:
        return False
    return all(
        list(span.table.outputs) == [example.name for example in family.examples_for(span.step)]
        for span in reading.spans
    )


def _has_its_rows(family: KnownFamily, decoder: Decoder, shapes: Shapes, pixels: int) -> bool:
    """The same lattice, as many rows for each pixel, or as few of the network's choosing."""
    if family.lattice and decoder.lattice:
        theirs, ours = family.lattice, decoder.lattice
        return all(
            getattr(theirs, n) == getattr(ours, n) for n in ("strides", "per_cell", "anchors")
        )
    assert isinstance(decoder.reading, Reading)
    span = next(span for span in decoder.reading.spans if span.step == "scores")
    rows = sum(math.prod(shapes[name]) for name in span.table.outputs) / span.table.width
    usual, _ = _rows_and_width(family.examples_for("scores")[0])
    if family.choice.iou is None:
        return decoder.reading.lattice is None and rows <= 3 * usual
    return math.isclose(rows / pixels, usual / math.prod(family.canvas), rel_tol=0.1)


def _has_its_form(examples: list[Example], span: Span, shapes: Shapes) -> bool:
    shape, (_, width) = shapes[span.table.outputs[0]], _rows_and_width(examples[0])
    form = len(span.table.outputs), len(shape), shape[-1] == span.table.width
    return form == (len(examples), len(examples[0].shape), examples[0].shape[-1] == width)


def _of_a_step(family: KnownFamily, span: Span, shapes: Shapes) -> float:
    name, example = span.table.outputs[0], family.examples_for(span.step)[0]
    return (
        0.4 * (name == example.name)
        + 0.4 * (span.table.width == _rows_and_width(example)[1])
        + 0.05 * (list(shapes).index(name) == family.outputs.index(example))
    )


def _rows_and_width(example: Example) -> tuple[int, int]:
    """A typical file has more rows than columns, and any planes have their channels first."""
    sides = example.shape[1:]
    width = {1: 1, 2: min(sides), 3: sides[0]}.get(len(sides), sides[-1])
    return math.prod(sides) // width, width
