"""The ONNX file that a spec is sought for: what it records, and how to run it at any canvas."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from detc.compiler.common.places import Place
from detc.compiler.frontends.described import about, feeding, graphs
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.onnx_source import OnnxSource
from detc.compiler.frontends.described.search.companions import companions_of
from detc.compiler.frontends.described.search.cutting import cuts
from detc.compiler.frontends.described.search.families import families
from detc.compiler.frontends.interface import DraftRequest
from detc.compiler.frontends.shared import drafts
from detc.compiler.frontends.shared.drafts import Values
from detc.compiler.reference.steps.placing import Size
from detc.compiler.spec.class_lists import read_class_names
from detc.compiler.spec.spec import Spec
from detc.grammar.source import Source, Span
from detc.runtime.errors import DetcError

# No detector works at this size, so it is only that of the example with which it was exported.
_A_DUMMY_SIDE = 32
_USUAL_SIDES = (640, 416, 320, 512, 1024, 800, 1280, 384, 560, 300, 256)
_MOST_FEEDINGS = 4


class Subject:
    def __init__(self, request: DraftRequest, path: Path) -> None:
        self.request, self.path = request, path
        place = Place("model.onnx", Span(Source(str(path), ""), 0, 0), written=False)
        self.file = file = OnnxFile(path, place)
        self.picture = feeding.picture_input(file.name, file.graph, 3, place)
        self.channels = self.picture.channels or 3
        self.companions = companions_of(path)
        self.about = (self.companions.about if self.companions else {}) | file.about
        self.export = about.export_of(self.about)
        given = request.classes
        self.names = read_class_names(given) if given else about.class_names(self.about)
        file.graph.sort()
        self.cuts = cuts(file.graph, self.picture.name)
        self.tensors = list(dict.fromkeys(itertools.chain(*self.cuts)))
        self.is_quantised = graphs.is_quantised(file.graph)
        self._sources: dict[str, OnnxSource] = {}

    @property
    def fixed_size(self) -> Size | None:
        height, width = self.picture.size
        return (height, width) if height and width and max(height, width) > _A_DUMMY_SIDE else None

    @property
    def recorded_size(self) -> Size | None:
        return self.export.imgsz if self.export else None

    @cached_property
    def working_size(self) -> Size:
        """A file may leave its size free, and yet run at only one."""
        height, width = self.picture.size
        usual = [(side, side) for side in _USUAL_SIDES]
        if bool(height) != bool(width):
            usual = [(height or side, width or side) for side in _USUAL_SIDES]
        options = filter(None, [self.recorded_size, *usual])
        first, *others = [self.fixed_size] if self.fixed_size else options
        return next((size for size in (first, *others) if self.runs_at(size)), first)

    def runs_at(self, canvas: Size) -> bool:
        try:
            self.source(self.feedings[0], canvas)
        except DetcError:
            return False
        return True

    @cached_property
    def feedings(self) -> list[Values]:
        """What its further inputs might be fed, as settings."""
        needed = graphs.cut(self.file.proto, self.tensors).graph.inputs
        options = {
            feeding.as_a_word(value.name): _likely(value.name, feeding.sides_of(value))
            for value in needed
            if value.name != self.picture.name
        }
        each = itertools.islice(itertools.product(*options.values()), _MOST_FEEDINGS)
        return [{"model.inputs": dict(zip(options, own, strict=True)) or None} for own in each]

    def spec(self, values: Values) -> Spec:
        return drafts.drafted(self.request, self.own_values | values)

    @cached_property
    def own_values(self) -> Values:
        values: Values = {"model.onnx": drafts.relative(self.path, self.request.output)}
        if self.picture.batch not in (None, 1) and self.fixed_size:
            values["input.batch"] = self.picture.batch
        if self.channels != 3:
            values["input.channels"] = self.channels
        if self.is_quantised:  # TensorRT takes few such files
            values["export.target"] = "onnxruntime"
        return values

    def source(self, values: Values, canvas: Size) -> OnnxSource:
        """It gives the tensors of every cut, so that one run serves every head."""
        inputs = values.get("model.inputs")
        if (key := f"{inputs}{canvas}") not in self._sources:
            spec = self.spec({"model.inputs": inputs, "head.boxes.output": self.tensors})
            self._sources[key] = OnnxSource(self.file, spec, canvas)
        return self._sources[key]


def _likely(name: str | None, sides: feeding.Sides) -> list[object]:
    pair = ["width_height", "ones", "height_width"]
    return list(_known(feeding.as_a_word(name)))[:1] or [
        *(pair if sides[-1:] == (2,) else ["ones"])
    ]


def _known(name: str) -> Iterator[object]:
    for family in families():
        if name in (inputs := family.spec.settings.model.inputs or {}):
            yield inputs[name]
