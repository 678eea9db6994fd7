"""The heads that are worth a trial: each reading of the tensors, with codings that make sense."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.steps import pictures
from detc.compiler.search.file import lattices, tables
from detc.compiler.search.file.origins import origins_of
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.file.tables import Sheaf
from detc.compiler.search.heads import codings, sense
from detc.compiler.search.heads.columns import some_rows
from detc.compiler.search.heads.composing import Composed, Composer, Probe
from detc.compiler.search.heads.dividing import Hints
from detc.compiler.search.heads.families import KnownFamily
from detc.compiler.search.heads.kinship import Kin, Kinship, function_of
from detc.compiler.search.records.candidate import Decoder, Points
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.reading import FunctionReading, Inputs, Reading
from detc.compiler.search.records.sighting import Sighting, sight
from detc.compiler.spec import resources
from detc.compiler.spec.formulas import formula
from detc.runtime.errors import DetcError
from detc.runtime.pictures.loading import Pixels

_READINGS_OF_A_SHEAF = 12
_MOST_READINGS = 8
_WITHIN_REACH = 3.5
"""Points of doubt beyond the likeliest head's."""
_IMPLAUSIBLE = 4
_FOR_A_COUNTED_LATTICE = 0.7
_FOR_A_LARGER_CUT = 1
_FOR_A_CODING_THAT_FAILS = 1
"""Its columns may still be the right ones, for a coding that an experiment finds."""
_FOR_EACH_POINT_OF_KINSHIP = 0.3
_ROOT_OF_THE_PRODUCT = "sqrt(class * min(max(objectness, 0), 1))"


class Proposer:
    def __init__(self, subject: Subject, kinship: Kinship, picture: Pixels) -> None:
        self._subject, self._kinship, self._canvas = subject, kinship, subject.working_size
        self._planes = pictures.as_planes(pictures.resized(picture, self._canvas, None))[None]
        subject.network(subject.ways_to_feed[0])  # what cannot run has an error of its own
        self._origins = origins_of(subject, subject.tensors, self._canvas)
        self._probes: dict[Reading | FunctionReading, Probe] = {}
        self._sheaves: dict[Reading, Sheaf] = {}
        self.objections: list[str] = []
        """Why readings that fit the shapes were still refused."""

    def decoders(self) -> list[Decoder]:
        """The likeliest first."""
        # Too dark a picture does no harm, where too bright a one may give wild numbers.
        found = [] if self._subject.picture.takes_bytes else list(self._with_white_at(1))
        if min((decoder.doubt for decoder in found), default=np.inf) > _IMPLAUSIBLE:
            found += self._with_white_at(255)
        found.sort(key=lambda decoder: decoder.doubt)
        found = [
            each for each in dict.fromkeys(found) if each.doubt <= found[0].doubt + _WITHIN_REACH
        ]
        readings = list(dict.fromkeys(decoder.reading for decoder in found))[:_MOST_READINGS]
        return [decoder for decoder in found if decoder.reading in readings]

    def probe(self, reading: Reading | FunctionReading) -> Probe:
        return self._probes[reading]

    def kin(self, decoder: Decoder) -> Kin | None:
        return self._kinship.nearest(decoder, self._probes[decoder.reading].shapes)

    def is_read_off_the_graph(self, reading: Reading) -> bool:
        return self._sheaves[reading].is_read

    def shapes(self) -> Shapes:
        raw = self._subject.network(self._subject.ways_to_feed[0])(self._planes)
        return {name: tuple(raw[name].shape) for name in self._subject.cuts[0]}

    def masks_of_rows(self) -> str | None:
        return _masks_of_rows(self.shapes(), self._canvas)

    def _with_white_at(self, white: int) -> Iterator[Decoder]:
        subject = self._subject
        for rank, inputs in enumerate(subject.ways_to_feed):
            raw = subject.network(inputs)(self._planes * white)
            for cut in subject.cuts:
                masks = _masks_of_rows({name: tuple(raw[name].shape) for name in cut}, self._canvas)
                arrays = {name: raw[name].numpy() for name in cut if name != masks}
                probe = Probe(arrays, self._origins, self._canvas)
                doubt = _FOR_A_LARGER_CUT * (len(cut) - len(subject.cuts[0])) + rank / 100
                for decoder in (
                    *self._by_function(probe, raw, inputs),
                    *self._by_steps(probe, inputs),
                ):
                    self._probes.setdefault(decoder.reading, probe)
                    kin = self._kinship.nearest(decoder, probe.shapes)
                    favour = _FOR_EACH_POINT_OF_KINSHIP * kin.points if kin else 0
                    yield replace(decoder, doubt=decoder.doubt + doubt - favour)

    def _by_function(self, probe: Probe, raw: Raw, inputs: Inputs) -> Iterator[Decoder]:
        """A function takes every output, in their order, so only the very same channels will do."""
        ours = [_channels(tuple(tensor.shape)) for tensor in raw.values()]
        for family in self._kinship.families:
            function, name = resources.head_function(family.spec), function_of(family)
            if not (function and name and ours == [_channels(t.shape) for t in family.outputs]):
                continue
            with suppress(DetcError, sense.Nonsense):
                read = HeadFunction(family.spec, function, raw, family.classes).reader
                reading = FunctionReading(name, family.classes, read, inputs)
                decoder = Decoder(reading, Coding.plain("xyxy", "pixels"), doubt=-1)
                sense.require_sound_boxes(decoder, sight(reading, probe.arrays, probe.canvas))
                yield decoder

    def _by_steps(self, probe: Probe, inputs: Inputs) -> Iterator[Decoder]:
        export, names = self._subject.export, self._subject.names
        hints = Hints(len(names) if names else None, export.kpt_shape if export else None)
        if stated := self._subject.statements.may_have_objectness:
            hints = replace(hints, may_have_objectness=stated.value)
        recorded = (f for f in self._kinship.families if f.is_recorded_in(self._subject.about))
        if any(family.head.scores.background != "none" for family in recorded):
            hints = replace(hints, has_background=True)
        for sheaf in self._sheaves_of(probe):
            composer = Composer(probe, sheaf, hints)
            for composed in composer.readings(self._kinship.favour, _READINGS_OF_A_SHEAF):
                for reading in self._scorings(replace(composed.reading, inputs=inputs)):
                    self._sheaves.setdefault(reading, sheaf)
                    doubt = composed.doubt + self._kinship.favour(composed.reading)
                    doubt -= self._kinship.favour(reading)
                    yield from self._coded(
                        replace(composed, reading=reading, doubt=doubt), probe, sheaf
                    )

    def _scorings(self, reading: Reading) -> Iterator[Reading]:
        """Logits do not always show their function, which a file's record then does."""
        yield reading
        for family in self._kinship.with_its_columns(reading):
            given = family.head.scores
            are_logits = "none" not in (given.function, reading.scoring.function)
            if are_logits and family.is_recorded_in(self._subject.about):
                scoring = replace(
                    reading.scoring, function=given.function, background=given.background
                )
                # A single column cannot hold a background too.
                if (recorded := replace(reading, scoring=scoring)).classes:
                    yield recorded

    def _sheaves_of(self, probe: Probe) -> list[Sheaf]:
        shapes, canvas = probe.shapes, probe.canvas
        read = lattices.read_lattices(shapes, probe.origins, canvas)
        found = [tables.on_a_lattice(shapes, each, probe.origins, canvas) for each in read]
        if not any(sheaf.is_read for sheaf in found):
            known = filter(None, (family.lattice for family in self._kinship.families))
            counted = lattices.counted_lattices(shapes, canvas, known)
            found += [tables.on_a_lattice(shapes, each, probe.origins, canvas) for each in counted]
        certain = {name for s in found if s.is_read for table in s.tables for name in table.outputs}
        others = tables.without_a_lattice({n: s for n, s in shapes.items() if n not in certain})
        return [*others, *(sheaf for sheaf in found if sheaf.tables)]

    def _coded(self, composed: Composed, probe: Probe, sheaf: Sheaf) -> Iterator[Decoder]:
        reading = composed.reading
        rows = sight(reading, probe.arrays, probe.canvas)
        rows = rows[some_rows(len(rows))]
        try:
            doubt = composed.doubt + sense.doubt_in_scores(reading, rows, sheaf.rows > sense.DENSE)
        except sense.Nonsense as nonsense:
            self.objections.append(str(nonsense))
            return
        doubt += _FOR_A_COUNTED_LATTICE * bool(sheaf.lattice and not sheaf.is_read)
        is_listed = all(span.table.layout in ("rows", "columns") for span in reading.spans)
        for decoder in self._codings(composed, rows):
            on_the_grid = decoder.coding.needs_a_grid
            if sheaf.lattice and not (sheaf.is_read or on_the_grid) and is_listed:
                continue  # the sheaf with no lattice has it too
            try:
                sense.require_sound_boxes(decoder, rows)
            except sense.Nonsense as nonsense:
                self.objections.append(str(nonsense))
                if not (on_the_grid and sheaf.is_read):
                    continue
                decoder = replace(decoder, doubt=decoder.doubt + _FOR_A_CODING_THAT_FAILS)
            if reading.span("keypoints") and not decoder.points:
                decoder = replace(decoder, points=codings.usual_points(decoder.coding, rows))
            is_an_overlap = "objectness" in composed.traits and _is_an_overlap(composed)
            score = decoder.score or (formula(_ROOT_OF_THE_PRODUCT) if is_an_overlap else None)
            yield replace(decoder, score=score, doubt=doubt + decoder.doubt)

    def _codings(self, composed: Composed, rows: Sighting) -> Iterator[Decoder]:
        reading, boxes = composed.reading, composed.traits.get("boxes")
        is_whole = boxes is not None and len(boxes) == 4
        plain = codings.plain_codings(reading, rows, boxes) if boxes and is_whole else {}
        yield from (
            Decoder(reading, coding, reading.lattice, doubt=d) for coding, d in plain.items()
        )
        are_pixels = is_whole and np.median(rows.numbers[:, :2]) > min(self._canvas) / 4
        is_decoded = are_pixels or min(plain.values(), default=0) < 0
        if not reading.lattice or is_decoded or reading.span("labels"):
            return
        doubt = 0.3 + 1.5 * (is_whole and sense.are_corners(rows))
        for family in self._kinship.with_its_columns(reading):
            fits_any_grid = family.coding.needs_a_grid and "offset" not in family.coding.names
            if fits_any_grid or _is_on(family, reading):
                yield replace(self._as_the_family(family, reading), doubt=doubt)
        coding = codings.usual_coding(reading, boxes)
        lattice = codings.with_any_anchors(reading.lattice, coding, self._kinship.families)
        yield Decoder(reading, coding, lattice, doubt=doubt)

    def _as_the_family(self, family: KnownFamily, reading: Reading) -> Decoder:
        assert reading.lattice and family.lattice
        lattice, given = reading.lattice, family.head.keypoints
        if _is_on(family, reading):
            lattice = replace(
                lattice, anchors=family.lattice.anchors, offsets=family.lattice.offsets
            )
        else:
            lattice = codings.with_any_anchors(lattice, family.coding, self._kinship.families)
        points = (
            Points(given.at, given.order == "yx")
            if given.at and reading.span("keypoints")
            else None
        )
        return Decoder(reading, family.coding, lattice, points, family.head.score)


def _is_on(family: KnownFamily, reading: Reading) -> bool:
    """Whether the reading has the family's own levels."""
    theirs, ours = family.lattice, reading.lattice
    return bool(
        theirs and ours and (theirs.strides, theirs.per_cell) == (ours.strides, ours.per_cell)
    )


def _is_an_overlap(composed: Composed) -> bool:
    """A column beside a softmax that has passed no sigmoid is the box's predicted IoU."""
    column = composed.traits["objectness"]
    has_background = composed.reading.scoring.background != "none"
    return has_background and column.are_raw and composed.reading.scoring.of_objectness == "none"


def _channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:2], 0, 0) if len(shape) == 4 else shape


def _masks_of_rows(shapes: Shapes, canvas: tuple[int, int]) -> str | None:
    """A DETR's: a plane over the canvas for each of its boxes. It is none of the head's columns."""
    rows = {shape[1] for shape in shapes.values() if shape[2:] == (4,)}
    for name, shape in shapes.items():
        if len(shape) == 4 and shape[1] in rows:
            stride = canvas[0] // shape[2]
            if (shape[2] * stride, shape[3] * stride) == canvas:
                return name
    return None
