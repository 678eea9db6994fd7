"""A spec and its network to a program."""

import hashlib
import json

import torch

from detc.compiler.frontends.described.columns import read_columns
from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.frontends.described.module import load_module
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.reference import DescribedReference
from detc.compiler.frontends.described.source import Raw, Source, takes
from detc.compiler.frontends.interface import Translation
from detc.compiler.frontends.pytorch.selection import Rules
from detc.compiler.frontends.shared.defaults import Defaults, fill, filled, nms_bounds
from detc.compiler.frontends.shared.geometry import resolve_geometry
from detc.compiler.frontends.shared.steps import assemble, selecting_rows
from detc.compiler.program import Size, Step
from detc.compiler.program.described import Predict, ReadColumns
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf
from detc.runtime.errors import first_line
from detc.runtime.progress import announce

_DEFAULTS: Defaults = {
    "model.color": "rgb",
    "model.range": 1,
    "head.select": "best",
    "postprocess.restore.scale": "actual",
    "postprocess.restore.clip": True,
}


def translate(written: Spec, live: object | None = None) -> Translation:
    announce("Loading the model")
    source = _load(written, live)
    announce("Planning")
    spec = fill(written, _DEFAULTS | nms_bounds(written))
    geometry = resolve_geometry(spec)
    raw = _example(spec, source, geometry.canvas)
    shapes = {name: tuple(tensor.shape) for name, tensor in raw.items()}
    count = filled(resources.class_count(spec))
    names = resources.class_names(spec) or [str(label) for label in range(count)]
    resources.thresholds(spec, names)
    only, every_class = resources.labels(spec, names), spec.settings.head.select == "all"

    head: HeadFunction | ReadColumns
    reading: Step
    if function := resources.head_function(spec):
        head = HeadFunction(spec, function, raw, count)
        reading, used, described = head.step, list(raw), head.step.function.module
    else:
        reading = head = read_columns(spec, shapes, count, geometry.canvas)
        spec = fill(spec, _resolved(spec, head))
        used, described = [name for name in raw if name in head.outputs], _meaning(spec, head)
    predict = Predict(
        spec.at("model.network"),
        source.network(used),
        {name: shapes[name][1:] for name in used},
        source.takes_one_picture,
    )
    steps = [predict, reading, *selecting_rows(spec, only, every_class=every_class)]
    rules = Rules(spec.settings.postprocess, only, every_class, count)
    assert isinstance(described, bytes)
    return Translation(
        program=assemble(spec, geometry, names, steps),
        reference=DescribedReference(spec, geometry.canvas, source, head, rules),
        spec=spec,
        own_keys=frozenset(),
        weights_sha256=source.weights_sha256(),
        traits=source.traits() | {"steps in `head`": hashlib.sha256(described).hexdigest()},
        libraries=("torch", "torchvision"),
        warnings=(),
    )


def _load(spec: Spec, live: object | None) -> Source:
    path = resources.onnx_file(spec)
    if path is None or live is not None:
        return load_module(spec, live)
    file, given = OnnxFile(path, spec.at("model.onnx")), spec.settings.input
    if file.batch not in (None, 1, given.batch):
        hint = f"set `batch = {file.batch}`, or export it with a batch of 1"
        raise spec.at("input.batch").error(f"{file.name} takes batches of {file.batch}", hint)
    if file.channels not in (None, given.channels):
        hint = f"set `channels = {file.channels}`, or export it for [B,C,H,W] if it is not"
        raise spec.at("input.channels").error(f"{file.name} takes {file.channels} channels", hint)
    return file


def _example(spec: Spec, source: Source, canvas: Size) -> Raw:
    size = f"{canvas[0]}x{canvas[1]}"
    if not takes(source, canvas):
        height, width = (own or side for own, side in zip(source.size, canvas, strict=True))
        message = f"the network takes {height}x{width}, and would be given {size}"
        steps = f"`resize(fit = [{height}, {width}])` and `pad(height = {height}, width = {width})`"
        raise spec.at("preprocess.resize").error(message, f"in `preprocess`, write {steps}")
    try:
        return source(torch.zeros(1, spec.settings.input.channels, *canvas))
    except Exception as error:
        message = f"the network does not run at {size}: {first_line(error)}"
        hint = "`resize` and `pad` to a size that it takes"
        raise spec.at("preprocess.resize").error(message, hint) from error


def _meaning(spec: Spec, head: ReadColumns) -> bytes:
    """The steps as written, and which way the columns lie."""
    given = spec.settings.head
    steps = [
        (key, getattr(given, leaf(key)).model_dump(exclude_defaults=True))
        for key in spec.head_steps
    ]
    return json.dumps([steps, head.boxes.transposed]).encode()


def _resolved(spec: Spec, head: ReadColumns) -> Defaults:
    """A step with no argument must still be written in the stored spec."""
    outputs = {f"{key}.output": head.outputs[0] for key in spec.head_steps}
    return outputs | ({"postprocess.masks.form": "box"} if head.prototypes else {})
