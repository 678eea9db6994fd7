"""What a head's file is expected to need, before any experiment: by its word, or by its kin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from detc.compiler.program import Size
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.heads import sense
from detc.compiler.search.heads.composing import Probe
from detc.compiler.search.heads.families import KnownFamily
from detc.compiler.search.heads.kinship import Kin
from detc.compiler.search.records.candidate import Candidate, Choice, Decoder
from detc.compiler.search.records.feeding import Feeding, Fitting, Scaling
from detc.compiler.search.records.reading import FunctionReading, Reading
from detc.compiler.search.records.sighting import sight
from detc.runtime.pictures.loading import count_pages

PREDICTORS_SIZE = (640, 640)
"""Ultralytics' predictor runs a file of free size at this, whatever size the file records."""
_MOST_WITHOUT_NMS = 3000
_SMALL, _SMALL_FOR_AN_SSD = 256, 352
"""Networks up to this size mostly stretch their pictures, since bars would waste their pixels."""
_FOR_SCORES_THAT_KNOW_THE_OVERLAP = 0.6
"""Heads with one row a cell and no objectness rank their boxes well, and so use a looser NMS."""


@dataclass(frozen=True)
class Habits:
    subject: Subject
    families: Sequence[KnownFamily]

    def expected(self, decoder: Decoder, kin: Kin | None, probe: Probe) -> Candidate:
        statements = self.subject.statements
        feeding = statements.over_feeding(self._feeding(decoder, kin, probe))
        if statements.fitting and self.subject.multiple is None:
            feeding = replace(feeding, fitting=self._onto_its_size(feeding.fitting))
        choice = statements.over_choice(self._choice(decoder, kin, probe))
        return Candidate(self.for_its_pixels(feeding), decoder, choice)

    def for_its_pixels(self, feeding: Feeding) -> Feeding:
        subject, channels = self.subject, self.subject.channels
        scaling = Scaling(255) if subject.picture.takes_bytes else feeding.scaling
        feeding = replace(feeding, scaling=scaling.for_channels(channels))
        if channels > 3 and subject.export:  # Ultralytics swaps only three back from OpenCV's order
            has_pages = any(count_pages(path, 1) > 1 for path in subject.request.pictures[:1])
            return replace(feeding, colour="bgr" if channels == 4 and not has_pages else "rgb")
        return replace(feeding, colour="rgb") if channels < 3 else feeding

    def frames_fit_in(self, canvas: Size) -> bool:
        height, width = self.subject.request.largest or self.subject.request.size
        return height <= canvas[0] and width <= canvas[1]

    def _feeding(self, decoder: Decoder, kin: Kin | None, probe: Probe) -> Feeding:
        usual = kin.family.feeding if kin else Feeding("rgb", Scaling(), Fitting("stretch"))
        if kin and kin.belongs:
            return replace(usual, fitting=self._as_the_family(kin))
        canvas = self.subject.working_size
        if multiple := self.subject.multiple:
            return replace(usual, fitting=Fitting("fit", PREDICTORS_SIZE, multiple=multiple))
        reading = decoder.reading
        is_an_ssd = isinstance(reading, Reading) and reading.scoring.background != "none"
        is_small = max(canvas) <= (_SMALL_FOR_AN_SSD if is_an_ssd else _SMALL)
        stretches = canvas[0] != canvas[1] or is_small or _has_queries(decoder, probe)
        if stretches and not decoder.has("angle"):
            return replace(usual, fitting=Fitting("stretch", canvas))
        return replace(usual, fitting=self.letterbox(decoder))

    def letterbox(self, decoder: Decoder) -> Fitting:
        """That of the families which code their boxes alike, as they come from one code base."""
        canvas, coding = self.subject.working_size, decoder.coding
        alike = (each.feeding.fitting for each in self.families if each.coding == coding)
        usual = next((fitting for fitting in alike if fitting.way == "fit"), None)
        if usual is None or not coding.needs_a_grid:
            return Fitting.letterbox(canvas)
        return replace(Fitting.letterbox(canvas, usual.place), round=usual.round)

    def _as_the_family(self, kin: Kin) -> Fitting:
        subject, fitting = self.subject, kin.family.feeding.fitting
        rule, recorded = kin.family.spec.settings.family.size, subject.recorded_size
        if not (multiple := subject.multiple):
            return self._onto_its_size(fitting)
        if rule == "frame":
            return as_large_as_the_frame(subject, fitting, multiple)
        if rule == "fitted":
            multiple = (subject.export and subject.export.stride) or multiple
            size = PREDICTORS_SIZE if recorded else kin.family.canvas
            return replace(fitting, way="fit", size=size, canvas=None, multiple=multiple)
        if fitting.way == "unscaled" and not recorded:
            return replace(fitting, canvas=None, multiple=multiple)
        return self._onto(fitting, recorded) if recorded else fitting

    def _onto_its_size(self, fitting: Fitting) -> Fitting:
        """A file that takes few sizes may still take the one that a rule gives these frames."""
        is_declared = all(self.subject.picture.size)
        if fitting.way == "sides" and self.subject.statements.fitting and not is_declared:
            return fitting
        return self._onto(fitting, self.subject.working_size)

    def _onto(self, fitting: Fitting, canvas: Size) -> Fitting:
        if fitting.way == "unscaled" and not self.frames_fit_in(canvas):
            fitting = replace(fitting, way="fit", filter="opencv")
        return fitting.onto(canvas)

    def _choice(self, decoder: Decoder, kin: Kin | None, probe: Probe) -> Choice:
        reading = decoder.reading
        usual = kin.family.choice if kin and kin.belongs else _without_a_family(decoder)
        if isinstance(reading, FunctionReading):
            return usual
        rows = sight(reading, probe.arrays, probe.canvas)
        has_chosen = decoder.has("labels") and sense.is_ranked(rows)
        if kin and kin.is_recorded:
            needs_nms = usual.iou is not None
        else:
            needs_nms = not (has_chosen or reading.scoring.peaks or _has_queries(decoder, probe))
        if needs_nms or self.subject.is_cut:
            return usual if usual.iou is not None else Choice(usual.threshold)
        count = min(len(rows), Choice().limit) if reading.scoring.peaks else len(rows)
        if limit := self.subject.statements.limit:
            count = min(limit.value, count * reading.classes)
        return replace(usual, iou=None, top=usual.top and count, limit=count)


def as_large_as_the_frame(subject: Subject, like: Fitting, multiple: int) -> Fitting:
    if subject.request.largest:
        return Fitting("unscaled", multiple=multiple)
    height, width = (side + -side % multiple for side in subject.request.size)
    return Fitting("stretch", (height, width), filter=like.filter)


def _has_queries(decoder: Decoder, probe: Probe) -> bool:
    """A DETR's few rows come from no cells, and it is trained to find each object once."""
    reading = decoder.reading
    if isinstance(reading, FunctionReading) or reading.lattice:
        return False
    # Its boxes are shares of the canvas, or of the size that a further input tells it.
    are_shares = "canvas" in decoder.coding.names or bool(reading.inputs)
    return are_shares and len(sight(reading, probe.arrays, probe.canvas)) <= _MOST_WITHOUT_NMS


def _without_a_family(decoder: Decoder) -> Choice:
    lattice, reading = decoder.lattice, decoder.reading
    if not (lattice and isinstance(reading, Reading)) or decoder.has("objectness"):
        return Choice()
    is_anchor_free = max(lattice.per_cell) == 1 and reading.classes > 1
    return Choice(iou=_FOR_SCORES_THAT_KNOW_THE_OVERLAP) if is_anchor_free else Choice()
