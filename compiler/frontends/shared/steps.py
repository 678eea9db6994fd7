"""The two ends of every program. The spec has its defaults filled in."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from detc.compiler.frontends.shared.geometry import input_format, size_rule
from detc.compiler.program import Export, Geometry, Program, Step
from detc.compiler.program.limits import require_within_limits
from detc.compiler.program.networks import MaskHead
from detc.compiler.program.postprocess import Masks, Outputs, Restore
from detc.compiler.program.preprocess import Crop, Input, Normalize, Pad, Resize
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.metadata import MaskFormat
from detc.runtime.pictures import find_pictures

_MOST_CALIBRATION_PICTURES = 256


def assemble(
    spec: Spec, geometry: Geometry, class_names: Sequence[str], model_steps: Iterable[Step]
) -> Program:
    """`model_steps` lead from the canvas to the detections on it."""
    middle = list(model_steps)
    has_masks = any(isinstance(step, MaskHead) for step in middle)
    steps = (*_to_the_canvas(spec, geometry), *middle, *_to_the_outputs(spec, masks=has_masks))
    program = Program(steps, geometry, tuple(class_names), _export(spec), spec.at)
    require_within_limits(program)
    return program


def _to_the_canvas(spec: Spec, geometry: Geometry) -> Iterator[Step]:
    frame, normalize = input_format(spec), spec.settings.preprocess.normalize
    yield Input(spec.at("input"), frame)
    if spec.uses("preprocess.crop"):
        yield Crop(spec.at("preprocess.crop"), geometry.region)
    # The two commute, and this way round a large frame is never whole in float.
    yield Resize(spec.at("preprocess.resize"), size_rule(spec), geometry.extent)
    yield Normalize(
        spec.at("preprocess.normalize"),
        mean=tuple(normalize.mean or [0.0] * frame.channels),
        std=tuple(normalize.std or [1.0] * frame.channels),
    )
    yield Pad(spec.at("preprocess.pad"), geometry.canvas)


def _to_the_outputs(spec: Spec, *, masks: bool) -> Iterator[Step]:
    yield Restore(spec.at("postprocess.restore"))
    if masks:
        wanted = spec.settings.postprocess.masks
        mask_format = MaskFormat(form=wanted.form, threshold=wanted.threshold)
        yield Masks(spec.at("postprocess.masks"), mask_format)
    yield Outputs(spec.at("export.outputs"), spec.settings.export.outputs)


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
