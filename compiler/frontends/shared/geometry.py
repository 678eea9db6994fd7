"""The sizes that a picture goes through. The spec has its `resize` and `pad` resolved."""

import math

import numpy as np

from detc.compiler.common.maxima import MAX_CANVAS, MAX_SIDE
from detc.compiler.frontends.shared.defaults import filled
from detc.compiler.program import Geometry, Size
from detc.compiler.program.preprocess import Scale, SizeRule, Stretch
from detc.compiler.reference import Array
from detc.compiler.spec.schema import Crop
from detc.compiler.spec.spec import Spec
from detc.runtime.metadata import InputFormat, Region
from detc.runtime.pictures import Pixels


def input_format(spec: Spec) -> InputFormat:
    given = spec.settings.input
    return InputFormat(
        batch=given.batch,
        channels=given.channels,
        height=filled(given.height or given.max_height),
        width=filled(given.width or given.max_width),
        any_size=given.height is None,
        dtype=given.dtype,
        white=255 if given.dtype == "uint8" else given.range or 1,
        layout=given.layout,
        color=given.color,
    )


def size_rule(spec: Spec) -> SizeRule | None:
    resize = spec.settings.preprocess.resize
    if resize.height and resize.width:
        return Stretch((resize.height, resize.width))
    if resize.min and resize.max:
        return Scale(resize.min, resize.max)
    return None


def resolve_geometry(spec: Spec) -> Geometry:
    frame, rule = input_format(spec), size_rule(spec)
    region = _region(spec, frame)
    extent = _extent(spec, rule, (region.height, region.width), any_size=frame.any_size)
    resized = extent if isinstance(rule, Stretch) or not frame.any_size else None
    canvas = _canvas(spec, extent)
    if resized and (resized[0] > canvas[0] or resized[1] > canvas[1]):
        message = f"the resized picture is {resized[0]}x{resized[1]}, larger than this"
        raise spec.at("preprocess.pad").error(message, "pad to at least that size")
    return Geometry(region, resized, (min(extent[0], canvas[0]), min(extent[1], canvas[1])), canvas)


def _region(spec: Spec, frame: InputFormat) -> Region:
    crop = spec.settings.preprocess.crop
    top, left = crop.top or 0, crop.left or 0
    height, width = crop.height or frame.height - top, crop.width or frame.width - left
    return Region(top=top, left=left, height=height, width=width)


def _extent(spec: Spec, rule: SizeRule | None, source: Size, *, any_size: bool) -> Size:
    if rule is None:
        return source
    extent = rule.largest(source) if any_size else rule(source)
    if min(extent) < 1 or max(extent) > MAX_SIDE:
        message = f"a {source[0]}x{source[1]} picture would become {extent[0]}x{extent[1]}"
        raise spec.at("preprocess.resize").error(message, f"each side must be from 1 to {MAX_SIDE}")
    return extent


def _canvas(spec: Spec, extent: Size) -> Size:
    pad = spec.settings.preprocess.pad
    multiple = pad.multiple or 1
    height = pad.height or math.ceil(extent[0] / multiple) * multiple
    width = pad.width or math.ceil(extent[1] / multiple) * multiple
    if height * width > MAX_CANVAS:
        message = f"the model would see {height}x{width}, over {MAX_CANVAS:,} pixels"
        raise spec.at("preprocess").error(message, "resize or pad to less")
    return height, width


def cropped(pixels: Pixels, crop: Crop, zoom: tuple[float, float]) -> tuple[Pixels, Array]:
    """For a reference: the part that the model is given, and where it lies, as x, y."""
    rows = _zoomed(crop.top, crop.height, zoom[0], pixels.shape[0])
    columns = _zoomed(crop.left, crop.width, zoom[1], pixels.shape[1])
    return pixels[rows, columns], np.array([columns.start, rows.start], np.float32)


def _zoomed(start: int | None, length: int | None, zoom: float, size: int) -> slice:
    first = min(round((start or 0) * zoom), size - 1)
    return slice(first, first + math.ceil(length * zoom) if length else size)
