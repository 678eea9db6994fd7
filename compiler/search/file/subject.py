"""The ONNX file that a spec is sought for, and how to run it at any canvas."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch

from detc.compiler.common.places import Place
from detc.compiler.frontends.described import about, feeding, graphs
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.onnx_source import OnnxSource
from detc.compiler.frontends.described.refusals import require_one_stage
from detc.compiler.frontends.interface import DraftRequest
from detc.compiler.frontends.shared import drafts
from detc.compiler.program import Size
from detc.compiler.reference.described.onnx_network import OnnxNetwork
from detc.compiler.search.file.configs import config_beside
from detc.compiler.search.file.cutting import cuts
from detc.compiler.search.file.prelude import prelude_of
from detc.compiler.search.file.statements import Statements, of_the_metadata
from detc.compiler.search.file.suppression import of_the_nms
from detc.compiler.search.records.reading import Inputs
from detc.compiler.spec.class_lists import read_class_names
from detc.compiler.spec.spec import Spec
from detc.grammar.source import Source, Span
from detc.runtime.errors import DetcError

# No detector works at this size, so it is only that of the example with which it was exported.
_A_DUMMY_SIDE = 32
# The first is no multiple of 64, so a file that runs at it shows how its coarse levels round.
_USUAL_SIDES = (608, 640, 416, 320, 512, 1024, 800, 1280, 384, 560, 300, 256)
_MULTIPLES = (32, 64, 128)
_MOST_WAYS_TO_FEED = 9
_KNOWN_INPUTS = {
    "orig_target_sizes": "width_height",
    "im_shape": "height_width",
    "image_shape": "height_width",
    "scale_factor": "ones",
    "pixel_mask": "ones",
}


class Subject:
    def __init__(self, request: DraftRequest, path: Path) -> None:
        self.request, self.path = request, path
        place = Place("model.onnx", Span(Source(str(path), ""), 0, 0), written=False)
        file = OnnxFile(path, place)
        require_one_stage(file.name, file.graph, place)
        self.prelude = prelude_of(file)
        self.file = file = OnnxFile(path, place, self.prelude.end) if self.prelude else file
        self.picture = feeding.picture_input(file.name, file.graph, 3, place)
        self.channels = self.picture.channels or 3
        config = config_beside(path, drafts.drafted(request, {"input.channels": self.channels}))
        self.about = config.about | file.about
        self.export = about.export_of(self.about)
        given = request.classes
        self.names = read_class_names(given) if given else about.class_names(self.about)
        self.statements: Statements = (
            of_the_metadata(self.about)
            | config.statements
            | of_the_nms(file.graph, self.picture.name)
            | (self.prelude.statements if self.prelude else Statements())
        )
        self.cuts = cuts(file.graph, self.picture.name)
        self.is_cut = self.cuts[0] != file.outputs
        self.tensors = list(dict.fromkeys(itertools.chain(*self.cuts)))
        self.is_quantised = graphs.is_quantised(file.graph)
        self._networks: dict[Inputs, OnnxNetwork] = {}
        self._runs_at: dict[Size, bool] = {}

    @property
    def recorded_size(self) -> Size | None:
        return self.export.imgsz if self.export else None

    @cached_property
    def working_size(self) -> Size:
        """One at which it runs."""
        if self._declared_size:
            return self._declared_size
        height, width = self.picture.size
        usual = [(side, side) for side in _USUAL_SIDES]
        if bool(height) != bool(width):
            usual = [(height or side, width or side) for side in _USUAL_SIDES]
        stated = self.statements.fitting.value.canvas if self.statements.fitting else None
        options = [size for size in (stated, self.recorded_size, *usual) if size]
        options += [(height, width)] if height and width else []
        return next(filter(self._can_be_built_for, options), options[0])

    @cached_property
    def multiple(self) -> int | None:
        """What the sides must be multiples of. None if it runs at only one size."""
        if self._declared_size:
            return None
        return next((step for step in _MULTIPLES if self.runs_at((5 * step, 7 * step))), None)

    @property
    def _declared_size(self) -> Size | None:
        height, width = self.picture.size
        return (height, width) if height and width and max(height, width) > _A_DUMMY_SIDE else None

    def runs_at(self, canvas: Size) -> bool:
        if canvas not in self._runs_at:
            network = self.network(self.ways_to_feed[0])
            try:
                self._runs_at[canvas] = bool(network(torch.zeros(1, self.channels, *canvas)))
            except DetcError:
                self._runs_at[canvas] = False
        return self._runs_at[canvas]

    def _can_be_built_for(self, canvas: Size) -> bool:
        try:
            OnnxSource(self.file, self.spec(self.ways_to_feed[0], self.tensors), canvas)
        except DetcError:
            return False
        return True

    @cached_property
    def ways_to_feed(self) -> list[Inputs]:
        needed = graphs.cut(self.file.proto, self.tensors).graph.inputs
        options = {
            feeding.as_a_word(value.name): _likely(value.name, feeding.sides_of(value))
            for value in needed
            if value.name != self.picture.name
        }
        each = itertools.islice(itertools.product(*options.values()), _MOST_WAYS_TO_FEED)
        return [tuple(zip(options, words, strict=True)) for words in each]

    def network(self, inputs: Inputs) -> OnnxNetwork:
        """It gives the tensors of every cut, so that one run serves every head."""
        if inputs not in self._networks:
            source = OnnxSource(self.file, self.spec(inputs, self.tensors), self.working_size)
            self._networks[inputs] = source.untouched
        return self._networks[inputs]

    def spec(self, inputs: Inputs, tensors: Sequence[str]) -> Spec:
        """Just enough to run it."""
        values = {"model.inputs": dict(inputs) or None, "head.boxes.output": list(tensors)}
        return drafts.drafted(self.request, self.own_values | values)

    @cached_property
    def own_values(self) -> drafts.Values:
        values: drafts.Values = {"model.onnx": drafts.relative(self.path, self.request.output)}
        if self.prelude:
            values["model.picture"] = self.prelude.end
        if self.picture.batch not in (None, 1) and self._declared_size:
            values["input.batch"] = self.picture.batch
        if self.channels != 3:
            values["input.channels"] = self.channels
        return values


def _likely(name: str | None, sides: feeding.Sides) -> list[str]:
    if name in _KNOWN_INPUTS:
        return [_KNOWN_INPUTS[name]]
    return ["width_height", "ones", "height_width"] if sides[-1:] == (2,) else ["ones"]
