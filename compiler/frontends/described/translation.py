"""A spec and its network to a program."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.building.assembly import Assembly
from detc.compiler.frontends.building.geometry import resolve_geometry
from detc.compiler.frontends.described import about, heads
from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.frontends.described.migrations import FromFormat1
from detc.compiler.frontends.described.module import load_module
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.onnx_source import OnnxSource
from detc.compiler.frontends.described.rules import unfit_extras
from detc.compiler.frontends.described.source import Source
from detc.compiler.frontends.interface import Translation
from detc.compiler.frontends.shared.defaults import Defaults, fill, nms_bounds
from detc.compiler.program import Geometry, Size
from detc.compiler.program.described import Predict, ReadByFunction
from detc.compiler.reference.described.head import Reader, StepReader
from detc.compiler.reference.described.model import DescribedReference
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.rules import rules_of
from detc.compiler.reference.steps.placing import canvas_of
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.errors import first_line
from detc.runtime.system.progress import announce

# Rounding a resize changes the two axes' ratios by less, for sides of 50 pixels and more.
_MOST_DISTORTION = 0.02
_SUSPECTS = (
    "check `color`, `range` and `normalize`, the `filter` and rounding of `resize`, the `place` "
    "and `fill` of `pad`, the `grid` and formulas, and `threshold`, `nms` and `restore`"
)
_FOR_ULTRALYTICS = (
    "for a `.pt` file, Ultralytics' predictor pads less than the export takes, so predict with the "
    "ONNX file or with `rect=False`. Then check `threshold`, `nms` and `limit`"
)


def translate(written: Spec, live: object | None = None) -> Translation:
    announce("Loading the model")
    geometry = resolve_geometry(written)
    source = _load(written, live, geometry.canvas)
    announce("Planning")
    spec = fill(written, _defaults(written, source))
    for problem in _misfits(spec, source, geometry):
        raise SpecError(problem)
    raw = _example(spec, source, geometry.canvas)
    shapes = {name: tuple(tensor.shape) for name, tensor in raw.items()}
    count = resources.class_count(spec)
    assert count, "a rule of this frontend requires `classes`"
    names = resources.class_names(spec) or [str(label) for label in range(count)]
    resources.thresholds(spec, names)
    only, grid = resources.labels(spec, names), grid_of(spec.settings.head, geometry.canvas)

    function, unread = None, []
    read: Reader
    if named := resources.head_function(spec):
        function = HeadFunction(spec, named, raw, count)
        read = function.reader
        reading, used = heads.by_function(function, grid).without_what_is_off(spec), list(raw)
        for problem in unfit_extras(spec, masks=False, keypoints="keypoints" in function.shapes):
            raise SpecError(problem)
    else:
        outputs = Outputs(spec, shapes, source.untouched.declared(raw), grid)
        reading = heads.by_steps(outputs, count)
        unread = list(_unread(spec, source, outputs.declared, reading.outputs))
        reading = reading.without_what_is_off(spec)
        spec = fill(spec, _resolved(spec, reading))
        read = StepReader(spec, canvas_of(spec), count, outputs.declared)
        used = [name for name in raw if name in reading.outputs]

    steps, predicted = Assembly(spec, geometry, count), {name: shapes[name][1:] for name in used}
    place, layers = spec.at("model.network"), source.network(used)
    columns = steps.add(
        Predict(place, steps.canvas, layers, predicted, source.takes_one_picture)
    ).result
    if function:
        place, results = spec.at("head.function"), tuple(function.shapes)
        columns = steps.add(ReadByFunction(place, columns, function.network, results)).result
    heads.add_steps(steps, columns, reading, only)
    head, misnamed = function or reading, list(_misnamed(spec, source, names))
    return Translation(
        program=replace(steps.program(names), is_quantised=source.precision == "int8"),
        reference=DescribedReference(spec, source.untouched, read, rules_of(spec, names)),
        spec=spec,
        own_keys=frozenset(),
        weights_sha256=source.weights_sha256(),
        traits=source.traits(geometry.canvas) | {heads.HEAD_TRAIT: head.digest},
        libraries=("torch", "torchvision"),
        warnings=(*source.warnings, *unread, *misnamed),
        suspects=_FOR_ULTRALYTICS if about.is_ultralytics(source.about) else _SUSPECTS,
        is_described=True,
        original_precision=source.precision,
        from_format_1=FromFormat1(spec, source, head, raw),
        notes=tuple(warning.message for warning in (*source.warnings, *unread)),
        contradictions=tuple(warning.message for warning in misnamed),
    )


def _unread(
    spec: Spec, source: Source, declared: Sequence[str], read: Collection[str]
) -> Iterator[Diagnostic]:
    """Where a head names inner tensors, it means to leave what follows them."""
    if not set(read) <= set(declared):
        return
    explained = {*read, *source.derived_from(read)}
    if left := [name for name in declared if name not in explained]:
        message = f"`head` never reads {', '.join(f'`{name}`' for name in left)}"
        yield spec.at("head").warning(message, "are those masks, keypoints or another level?")


def _misnamed(spec: Spec, source: Source, names: list[str]) -> Iterator[Diagnostic]:
    theirs = about.class_names(source.about) or []
    if spec.settings.head.scores.background == "first" and len(theirs) == len(names) + 1:
        theirs = theirs[1:]
    if moved := about.misplaced_names(names, theirs):
        hint = "was it retrained? Give the names in the file's order"
        yield spec.at("model.classes").warning(f"the classes are not the network's: {moved}", hint)


def _load(spec: Spec, live: object | None, canvas: Size) -> Source:
    path = resources.onnx_file(spec)
    if path is None or live is not None:
        return load_module(spec, live)
    file = OnnxFile(path, spec.at("model.onnx"), spec.settings.model.picture)
    return OnnxSource(file, spec, canvas)


def _defaults(spec: Spec, source: Source) -> Defaults:
    is_rotated, bounds = spec.uses("head.angle"), nms_bounds(spec)
    if is_rotated:  # their rule needs no rounds
        del bounds["postprocess.nms.rounds"]
    return bounds | {
        "model.color": "rgb",
        "model.range": 255 if source.takes_bytes else 1,
        "head.select": "best",
        "postprocess.restore.scale": "actual",
        "postprocess.restore.clip": not is_rotated,
    }


def _misfits(spec: Spec, source: Source, geometry: Geometry) -> Iterator[Diagnostic]:
    """Between the spec and what only the network or the sizes tell."""
    precision, region = spec.settings.export.precision, geometry.region
    if source.precision == "int8" and precision != "fp32":
        message = f"the network is quantised already, so it cannot be made {precision}"
        hint = "remove this: its 8-bit layers stay. For an NPU, use the file's float original"
        yield spec.at("export.precision").problem(message, hint)
    if source.takes_bytes and spec.uses("preprocess.normalize"):
        message = "the network takes uint8 pixels, and normalises them itself"
        yield spec.at("preprocess.normalize").problem(message, "remove this")
    if source.takes_bytes and spec.settings.model.range == 1:
        yield spec.at("model.range").problem("the network takes uint8, up to 255", "remove this")
    distortion = geometry.extent[0] / region.height / (geometry.extent[1] / region.width) - 1
    is_stretched = abs(distortion) > _MOST_DISTORTION or spec.settings.input.max_height
    if spec.uses("head.angle") and spec.settings.preprocess.resize.height and is_stretched:
        message = "a rotated box in a stretched picture is no rectangle in the frame"
        yield spec.at("preprocess.resize").problem(message, "keep the shape, with `fit` and `pad`")


def _example(spec: Spec, source: Source, canvas: Size) -> Raw:
    try:
        return source.untouched(torch.zeros(1, spec.settings.input.channels, *canvas))
    except Exception as error:
        message = f"the network does not run at {canvas[0]}x{canvas[1]}: {first_line(error)}"
        hint = "`resize` and `pad` to a size that it takes"
        raise spec.at("preprocess.resize").error(message, hint) from error


def _resolved(spec: Spec, reading: heads.Reading) -> Defaults:
    """A step with no argument must still be written in the stored spec."""
    only_output = reading.columns["scores"].parts[0].output
    outputs = {f"{key}.output": only_output for key in spec.head_steps}
    form = "box" if "masks" in reading.columns else "image"  # a row's own plane passes its box
    return outputs | ({"postprocess.masks.form": form} if reading.prototypes else {})
