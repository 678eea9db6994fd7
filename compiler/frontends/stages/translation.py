"""Adds the stages that a spec names to its detector's program."""

import hashlib
import json
from dataclasses import replace

import numpy as np

from detc.compiler.frontends.interface import CODE_TRAIT, StageTranslation, Translation
from detc.compiler.frontends.shared.defaults import fill
from detc.compiler.frontends.stages.networks import StageNetwork, load
from detc.compiler.frontends.stages.reads import Reads
from detc.compiler.program import Program, Size
from detc.compiler.program.outputs import Restore
from detc.compiler.program.preprocess import Input, Scaling
from detc.compiler.program.stages import Aligned, AroundTheBox, Choice, RunStage
from detc.compiler.reference.stages.stage import OpenCvStage
from detc.compiler.spec import resources
from detc.compiler.spec.portable import digest_of_arguments, portable_stage
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import EACH
from detc.compiler.spec.writing import write_spec
from detc.compiler.targets.catalog import release
from detc.runtime.model.carried import Stage
from detc.runtime.system.progress import announce

# The eyes, the nose and the mouth's corners in a crop of 112x112, from the picture's left.
_ARCFACE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)


def with_stages(detector: Translation, stages: dict[str, Spec]) -> Translation:
    for name, spec in stages.items():
        announce(f"Loading the stage `{name}`")
        detector = _with_a_stage(detector, name, spec)
    return detector


def _with_a_stage(detector: Translation, name: str, written: Spec) -> Translation:
    resize, program = written.settings.preprocess.resize, detector.program
    assert resize.height and resize.width, "a rule requires them"
    loaded = load(written, (resize.height, resize.width))
    source, raw = loaded.source, loaded.example()
    shapes = {key: tuple(tensor.shape) for key, tensor in raw.items()}
    reads = Reads(written, shapes, source.untouched.declared(raw))
    spec = _resolved(loaded, reads, program)
    step = _step(detector, name, replace(loaded, spec=spec), reads, shapes)
    about = Stage(
        name=name,
        spec=write_spec(portable_stage(spec.settings)),
        class_names=reads.class_names(),
        alphabet=resources.alphabet(spec),
        has_depth=spec.settings.read.points.third == "depth",
    )
    traits = source.traits(loaded.crop) | digest_of_arguments(spec.settings)
    code = traits.pop(CODE_TRAIT, None)
    weights = json.dumps([source.weights_sha256(), traits], sort_keys=True).encode()
    step = replace(step, network=replace(step.network, signature=(weights, step.takes_one_crop)))
    reference = OpenCvStage(spec, source.untouched, program.class_names)
    is_quantised = source.precision == "int8"
    return replace(
        detector,
        program=replace(
            program.with_a_stage(step), is_quantised=program.is_quantised or is_quantised
        ),
        stages=(*detector.stages, StageTranslation(about, spec, reference)),
        traits=_with_code(detector.traits, code)
        | {f"weights in the stage `{name}`": hashlib.sha256(weights).hexdigest()},
        warnings=(*detector.warnings, *source.warnings),
        original_precision="int8" if is_quantised else detector.original_precision,
    )


def _with_code(traits: dict[str, str], code: str | None) -> dict[str, str]:
    if code is None:
        return traits
    both = f"{traits.get(CODE_TRAIT, '')}{code}"
    return traits | {CODE_TRAIT: hashlib.sha256(both.encode()).hexdigest()}


def _resolved(loaded: StageNetwork, reads: Reads, program: Program) -> Spec:
    """So that two ways to write one stage give one text."""
    spec, source, precision = loaded.spec, loaded.source, program.export.precision
    if source.precision == "int8" and precision != "fp32":
        message = f"a stage's network is quantised already, so it cannot be made {precision}"
        raise program.at("export.precision").error(message, "remove this: its 8-bit layers stay")
    if source.takes_bytes and (spec.uses("preprocess.normalize") or spec.settings.model.range == 1):
        message = "the network takes uint8 pixels up to 255, and normalises them itself"
        raise spec.at("preprocess.normalize").error(message, "remove `normalize` and `range`")
    values: dict[str, object] = {
        "model.color": "rgb",
        "model.range": 255 if source.takes_bytes else 1,
        "preprocess.resize.filter": "opencv",
    }
    if spec.uses("region.box"):
        values["region.box.snap"] = "none"
    for step, (first, *others) in reads.outputs.items():
        values[f"read.{step}.output"] = [first, *others] if others else first
    spec = fill(spec, values)
    if spec.settings.region.align.template != "arcface":
        return spec
    region = spec.settings.region
    align = region.align.model_copy(update={"template": _arcface(spec, loaded.crop)})
    settings = spec.settings.model_copy(
        update={"region": region.model_copy(update={"align": align})}
    )
    return replace(spec, settings=settings)


def _arcface(spec: Spec, crop: Size) -> list[list[float]]:
    """As InsightFace lays it into each size of crop."""
    height, width = crop
    if crop == (112, 96):
        points = _ARCFACE - [8, 0]
    elif height == width and height % 112 == 0:
        points = _ARCFACE * height / 112
    elif height == width and height % 128 == 0:
        points = np.add(_ARCFACE, [8, 0]) * height / 128
    else:
        message = f"`arcface` has no form for a crop of {height}x{width}"
        raise spec.at("region.align.template").error(message, "list its five points yourself")
    found: list[list[float]] = points.round(4).tolist()
    return found


def _step(
    detector: Translation,
    name: str,
    loaded: StageNetwork,
    reads: Reads,
    shapes: dict[str, tuple[int, ...]],
) -> RunStage:
    program, spec, export = detector.program, loaded.spec, detector.program.export
    given, model, normalize = (
        spec.settings.region,
        spec.settings.model,
        spec.settings.preprocess.normalize,
    )
    labels = resources.labels(spec, list(program.class_names))
    outputs = list(dict.fromkeys(name for each in reads.outputs.values() for name in each))
    # A Loop runs one crop at a time, and so needs no other form of the network.
    loops = release(export.target, export.version).without(export.forbid).choices.has_any_loop
    batched = None if loops else loaded.for_a_batch(outputs)
    frame, channels = program.the(Input), program.input.channels
    assert given.limit.n and model.color and model.range
    return RunStage(
        detector.spec.at(f"{EACH}.{name}"),
        frame.result,
        frame.size,
        program.the(Restore).result,
        name,
        Choice(
            None if labels is None else tuple(labels),
            given.threshold.score,
            given.least.pixels,
            given.limit.n,
        ),
        _region(spec, program.keypoint_count),
        loaded.crop,
        Scaling(
            tuple(normalize.mean or [0.0] * channels),
            tuple(normalize.std or [1.0] * channels),
            model.color,
            model.range,
        ),
        (batched or loaded.source).network(outputs),
        {output: shapes[output][1:] for output in outputs},
        takes_one_crop=batched is None,
        reads=reads.all(),
    )


def _region(spec: Spec, keypoints: int) -> AroundTheBox | Aligned:
    box, template = spec.settings.region.box, spec.settings.region.align.template
    has = f"the detector gives {keypoints or 'no'} keypoints"
    if isinstance(template, list):
        if len(template) != keypoints:
            message = f"this has {len(template)} points, and {has}"
            raise spec.at("region.align").error(message, "use `box`, or another detector")
        return Aligned(tuple((x, y) for x, y in template))
    if box.turn and max(box.turn) >= keypoints:
        raise spec.at("region.box.turn").error(has, "they count from 0")
    scale = box.scale if isinstance(box.scale, list) else [box.scale or 1.0] * 2
    right, down = box.shift or (0, 0)
    return AroundTheBox(
        turn=(box.turn[0], box.turn[1]) if box.turn else None,
        degrees=box.angle or 0,
        shift=(right, down),
        grows=box.aspect == "grow",
        scale=(scale[0], scale[1]),
        snap=box.snap,
        border=box.border,
    )
