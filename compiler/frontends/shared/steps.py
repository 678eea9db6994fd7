"""The steps that every kind of model shares. The spec has its defaults filled in."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from detc.compiler.frontends.shared.defaults import filled
from detc.compiler.frontends.shared.geometry import input_format, nominal, size_rule
from detc.compiler.program import Export, Geometry, Program, Step
from detc.compiler.program.described import ReadColumns, Select
from detc.compiler.program.limits import require_within_limits
from detc.compiler.program.networks import MaskHead
from detc.compiler.program.postprocess import (
    Limit,
    Masks,
    Nms,
    Only,
    Outputs,
    PrototypeMasks,
    Rank,
    Restore,
    Threshold,
    Top,
)
from detc.compiler.program.preprocess import Crop, Input, Normalize, Pad, Resize
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.finding import find_pictures
from detc.runtime.metadata import MaskFormat

_MOST_CALIBRATION_PICTURES = 256


def assemble(
    spec: Spec, geometry: Geometry, class_names: Sequence[str], model_steps: Iterable[Step]
) -> Program:
    """`model_steps` lead from the canvas to the detections on it."""
    middle = list(model_steps)
    steps = (*_to_the_canvas(spec, geometry), *middle, *_to_the_outputs(spec, geometry, middle))
    program = Program(steps, geometry, tuple(class_names), _export(spec), spec.at)
    require_within_limits(program)
    return program


def _to_the_canvas(spec: Spec, geometry: Geometry) -> Iterator[Step]:
    frame, given = input_format(spec), spec.settings.preprocess
    yield Input(spec.at("input"), frame)
    if spec.uses("preprocess.crop"):
        yield Crop(spec.at("preprocess.crop"), geometry.region)
    # Linear resizing commutes with `normalize`, and this way a large frame is never whole in float.
    yield Resize(
        spec.at("preprocess.resize"),
        size_rule(spec),
        geometry.extent,
        given.resize.filter or "linear",
    )
    normalize = Normalize(
        spec.at("preprocess.normalize"),
        mean=tuple(given.normalize.mean or [0.0] * frame.channels),
        std=tuple(given.normalize.std or [1.0] * frame.channels),
        color=spec.settings.model.color or "rgb",
        gain=spec.settings.model.range or 1,
    )
    pad = Pad(spec.at("preprocess.pad"), geometry.canvas, geometry.offset, given.pad.fill)
    yield from (normalize, pad) if pad.fill is None else (pad, normalize)


def _to_the_outputs(spec: Spec, geometry: Geometry, middle: list[Step]) -> Iterator[Step]:
    given = spec.settings.postprocess
    yield Restore(spec.at("postprocess.restore"), nominal(spec, geometry), bool(given.restore.clip))
    mask_format = MaskFormat(form=given.masks.form, threshold=given.masks.threshold)
    for step in middle:
        if isinstance(step, MaskHead):
            yield Masks(spec.at("postprocess.masks"), mask_format)
        elif isinstance(step, ReadColumns) and step.prototypes:
            yield PrototypeMasks(spec.at("postprocess.masks"), mask_format)
    yield Outputs(spec.at("export.outputs"), spec.settings.export.outputs)


def threshold(spec: Spec) -> Threshold:
    score = spec.settings.postprocess.threshold.score
    return Threshold(
        spec.at("postprocess.threshold"), tuple(score) if isinstance(score, list) else score
    )


def nms_and_limit(spec: Spec, *, clips: bool, smallest_side: float | None = None) -> Iterator[Step]:
    nms, limit = spec.settings.postprocess.nms, filled(spec.settings.postprocess.limit.n)
    if nms.off:
        yield Rank(spec.at("postprocess.nms"), limit)
    else:
        yield Nms(
            spec.at("postprocess.nms"),
            iou=filled(nms.iou),
            agnostic=nms.agnostic,
            candidates=filled(nms.candidates),
            rounds=filled(nms.rounds),
            keep=limit,
            smallest_side=smallest_side,
            clips=clips,
        )
    yield Limit(spec.at("postprocess.limit"), limit)


def selecting_rows(spec: Spec, only: list[int] | None, *, every_class: bool) -> Iterator[Step]:
    """From a whole network's scored rows to the detections."""
    yield Select(spec.at("head.select"), every_class)
    yield threshold(spec)
    if top := spec.settings.postprocess.top.n:
        yield Top(spec.at("postprocess.top"), top)
    if only is not None:
        yield Only(spec.at("postprocess.only"), tuple(only))
    yield from nms_and_limit(spec, clips=False)


def _export(spec: Spec) -> Export:
    given = spec.settings.export
    return Export(
        target=given.target,
        version=given.version,
        precision=given.precision,
        opset=given.opset,
        forbid=tuple(given.forbid),
        calibration=_calibration_pictures(spec),
    )


def _calibration_pictures(spec: Spec) -> tuple[Path, ...]:
    folder = resources.calibration(spec)
    if folder is None or spec.settings.export.precision != "int8":
        return ()
    try:
        paths = tuple(find_pictures([folder]))
    except DetcError as error:
        hint = "give a folder of readable pictures"
        raise spec.at("export.calibration").error(str(error), hint) from None
    return paths[:: math.ceil(len(paths) / _MOST_CALIBRATION_PICTURES)]
